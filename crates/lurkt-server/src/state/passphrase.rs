//! From a passphrase to the secret that seals a state.

use argon2::{Algorithm, Argon2, Block, Params, Version};
use lurkt_crypto::Backend;
use lurkt_host::StateSecret;
use lurkt_proto::CallError;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

/// The salt and costs of Argon2id, version 0x13.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Argon2id {
    #[serde(with = "hex")]
    salt: [u8; 16],
    memory_kib: u32,
    passes: u32,
    lanes: u32,
}

impl Argon2id {
    /// A new salt, with the second recommended costs of RFC 9106, 4.
    pub(super) fn generate() -> Result<Self, CallError> {
        let mut salt = [0; 16];
        Backend::aws_lc_rs().random(&mut salt)?;
        Ok(Self {
            salt,
            memory_kib: 64 * 1024,
            passes: 3,
            lanes: 4,
        })
    }

    /// `None` if the costs are out of range.
    pub(super) fn derive(&self, passphrase: &[u8]) -> Option<StateSecret> {
        if self.memory_kib > MAX_MEMORY_KIB || self.passes > MAX_PASSES || self.lanes > MAX_LANES {
            return None;
        }
        let params = Params::new(self.memory_kib, self.passes, self.lanes, None).ok()?;
        let mut memory = Zeroizing::new(vec![Block::default(); params.block_count()]);
        let mut secret = Zeroizing::new([0; 32]);
        Argon2::new(Algorithm::Argon2id, Version::V0x13, params)
            .hash_password_into_with_memory(passphrase, &self.salt, &mut *secret, &mut *memory)
            .ok()?;
        Some(StateSecret(secret))
    }
}

// A damaged file must not be able to ask for all of the machine's memory or time.
const MAX_MEMORY_KIB: u32 = 2 * 1024 * 1024;
const MAX_PASSES: u32 = 64;
const MAX_LANES: u32 = 64;
