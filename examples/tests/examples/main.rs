//! Runs the built examples as a user would.
//!
//! `cargo test` builds them unless it is told to build less. To run a part, name the module after
//! `--`, as in `cargo test -p lurkt-examples -- memory`: `--test` leaves the examples as they were.
#![cfg(unix)]

mod command_line;
mod http;
mod interop;
mod lifecycle;
#[cfg(target_os = "linux")]
mod memory;
#[cfg(target_os = "linux")]
mod remote;
mod short_examples;
mod support;
mod tls12;
