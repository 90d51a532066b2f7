//! Safe bindings to Intel's crypto_mb, which does eight public-key operations at once with
//! AVX-512 IFMA.
//!
//! Each operation takes any number of lanes and gives one result for each, in order. Eight lanes
//! cost about as much as one. Lanes may have different keys, and one that fails gives `None` and
//! leaves the others alone. Ephemeral keys and nonces are drawn, used and wiped within one call.
//!
//! Without the feature `multi-buffer` this crate is empty.

#![no_std]
#![cfg(feature = "multi-buffer")]
#![allow(unsafe_code, reason = "calls into C")]

extern crate alloc;

pub mod ed25519;
mod ffi;
mod lanes;
mod limbs;
pub mod nist;
mod pss;
pub mod rsa;
pub mod x25519;

use alloc::vec::Vec;

use zeroize::Zeroizing;

/// Proof that this processor and its operating system can run the library.
#[derive(Clone, Copy, Debug)]
pub struct Cpu(());

impl Cpu {
    /// Asks the processor. Call it before entering a sandbox, as it may open files.
    pub fn detect() -> Option<Self> {
        let usable = ffi::mbx_get_cpu_features() & ffi::AVX512_IFMA == ffi::AVX512_IFMA;
        usable.then(|| {
            pss::prepare();
            Self(())
        })
    }
}

/// A server's answer to a key share.
pub struct Agreed {
    /// The ephemeral public key, as TLS sends it.
    pub public: Vec<u8>,
    /// The shared secret.
    pub secret: Zeroizing<Vec<u8>>,
}

/// A cryptographic generator: fills the bytes, or gives `None`.
pub type Random<'a> = &'a dyn Fn(&mut [u8]) -> Option<()>;

/// How many operations one call of the library does.
pub const LANES: usize = 8;
