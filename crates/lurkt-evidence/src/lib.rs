//! Attestation evidence: its formats, its verification, and policies over what it says.
//!
//! A root of trust quotes an attestation key, which makes [`Evidence`]. That key then signs a
//! [`Proof`] for each connection. A verifier takes three steps, and needs all of them:
//!
//! 1. [`Evidence::verify`] checks the quote and gives its [`Claims`].
//! 2. [`Proof::check`] ties those claims to one connection.
//! 3. [`Policy::check`] says whether they are the expected ones.
//!
//! Times are in seconds since the Unix epoch. This crate has no clock and no I/O, so that the
//! Service can verify its Engines with it.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod claims;
#[cfg(feature = "dcap")]
mod dcap;
mod evidence;
mod policy;
mod proof;
pub mod receipt;
mod refused;
#[cfg(feature = "snp")]
mod snp;
pub mod tpm;
#[cfg(all(test, feature = "dcap", feature = "snp"))]
#[path = "../tests/vendors/mod.rs"]
mod vendors;

#[cfg(feature = "dcap")]
pub use self::dcap::Collateral;
pub use self::{
    claims::{Claims, Measured, Tcb},
    evidence::{AttestationKey, Evidence, Kind, Quote, Subject},
    policy::{BadPolicy, Expectation, Policy},
    proof::{Binding, Presentation, Proof, Role},
    refused::{Claim, Refused},
};

/// Decodes postcard that fills `bytes` exactly.
fn decode<'a, T: serde::Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => Some(value),
        _ => None,
    }
}

fn encode(value: &impl serde::Serialize) -> alloc::vec::Vec<u8> {
    postcard::to_allocvec(value).expect("postcard encodes our types")
}

/// The hash that names keys and receipts.
pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    let mut hash = [0; 32];
    hash.copy_from_slice(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref());
    hash
}
