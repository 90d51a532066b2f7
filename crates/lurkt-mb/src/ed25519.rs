//! Ed25519 (RFC 8032).

use alloc::{boxed::Box, vec::Vec};

use zeroize::Zeroizing;

use crate::{
    Cpu, LANES, ffi,
    lanes::{self, outputs, spread},
};

/// A private key.
pub struct Key {
    seed: Box<Zeroizing<[u8; 32]>>,
    public: [u8; 32],
}

impl Key {
    /// `public` must have been computed from `seed`: signing with any other gives the key away.
    pub fn from_parts_unchecked(seed: &[u8; 32], public: &[u8; 32]) -> Self {
        Self {
            seed: Box::new(Zeroizing::new(*seed)),
            public: *public,
        }
    }
}

/// Signs each message with its key.
pub fn sign(_: Cpu, jobs: &[(&Key, &[u8])]) -> Vec<Option<Vec<u8>>> {
    lanes::run(jobs, |jobs, results| {
        // The library's hash counts in an `int`. A longer message is not read, and fails.
        let lens = spread(jobs, |(_, message)| i32::try_from(message.len()).ok());
        let (mut r, mut s) = ([[0; 32]; LANES], [[0; 32]; LANES]);
        // SAFETY: each message has at least its given length, every other pointer is to 32 live
        // bytes, and no output overlaps anything.
        let status = unsafe {
            ffi::mbx_ed25519_sign_mb8(
                &outputs(&mut r),
                &outputs(&mut s),
                &spread(jobs, |(_, message)| message.as_ptr()),
                &lens.map(|len| len.unwrap_or(0).cast_unsigned()),
                &spread(jobs, |(key, _)| key.seed.as_ptr()),
                &spread(jobs, |(key, _)| key.public.as_ptr()),
            )
        };
        for (lane, result) in results.iter_mut().enumerate() {
            *result =
                (status.ok(lane) && lens[lane].is_some()).then(|| [r[lane], s[lane]].concat());
        }
        Some(())
    })
}
