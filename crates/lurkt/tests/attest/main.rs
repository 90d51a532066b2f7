//! Attested connections, through the public API.

mod binding;
mod clients;
mod connections;
mod policy;
mod rig;
#[allow(dead_code)]
#[path = "../engine/support.rs"]
mod support;
#[cfg(all(feature = "tpm", target_os = "linux"))]
mod tpm;
