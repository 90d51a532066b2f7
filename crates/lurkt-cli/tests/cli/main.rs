//! Runs the built binary as an operator would.

#[cfg(feature = "acme")]
mod acme;
mod attest;
mod audit;
mod backup;
mod check;
mod config;
mod durability;
#[cfg(feature = "etcd")]
mod fleet;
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
