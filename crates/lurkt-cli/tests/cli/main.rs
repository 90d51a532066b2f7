//! Runs the built binary as an operator would.

mod attest;
mod audit;
mod backup;
mod check;
mod config;
mod durability;
mod guide;
mod keys;
mod members;
mod reseal;
mod serve;
mod state;
mod support;
mod time;
#[cfg(feature = "pkcs11")]
mod tokens;
