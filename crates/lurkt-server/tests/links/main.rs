//! Links: what the Service lets each peer and its own host do, and how an Engine copes.
//!
//! Tests of policy play the host themselves, in `rig`. Tests of the Engine use a real server, in
//! `live`.

#![cfg(target_os = "linux")]

mod attestation;
mod backup;
mod credentials;
mod engine;
mod evidence;
mod failover;
#[cfg(feature = "etcd")]
mod fleet;
mod grants;
mod host;
mod limits;
mod live;
#[cfg(target_arch = "x86_64")]
mod memory;
mod mutation;
mod peer;
mod proxy;
mod receipts;
mod records;
mod replicas;
mod revocation;
mod rig;
mod strangers;
mod tenants;
mod tickets;
mod time;
mod timekeeping;
mod tls12;
