//! Faults and limits leave no leak, hang or panic. docs/limits.md says which test holds which limit.

#![cfg(target_os = "linux")]

mod cancel;
mod clock;
mod fake;
mod limits;
mod meter;
mod mismatch;
mod process;
mod stall;
#[allow(dead_code, reason = "the Engine's tests use the rest")]
#[path = "../engine/support.rs"]
mod support;
