//! Encryption to a public key: `the sender's share | envelope`.
//!
//! The public key is a TLS client's key share for X25519MLKEM768, and the sender answers it as a
//! server would. The [envelope](crate::envelope)'s key is the HMAC-SHA-256, under the shared secret,
//! of both shares and a context.

use alloc::{boxed::Box, vec::Vec};

use lurkt_proto::{Buffer, Group, Refusal};
use rustls::crypto::ActiveKeyExchange;

use crate::{
    Agreement, Backend,
    envelope::{EnvelopeKey, Salt},
};

/// Encrypts `content` to the holder of `share`, who must know `context`.
pub fn seal(
    crypto: &Backend,
    share: &[u8],
    context: &[u8],
    content: Buffer,
) -> Result<Vec<u8>, Refusal> {
    let agreed = crypto.agree_one(&Agreement {
        group: GROUP,
        peer: share,
    })?;
    let key = key(
        agreed.secret.secret_bytes(),
        [share, &agreed.pub_key, context],
    );
    // The key is used once, so it needs no salt.
    let envelope = key.seal(Salt::default(), content)?;
    Ok([agreed.pub_key, envelope].concat())
}

/// Decrypts a parcel. `agree` gives the shared secret for the sender's share.
pub fn open(
    parcel: &[u8],
    share: &[u8],
    context: &[u8],
    agree: impl FnOnce(&[u8]) -> Option<Buffer>,
) -> Option<Buffer> {
    let (answer, envelope) = parcel.split_at_checked(GROUP.server_share_len())?;
    let (_, content) = key(&agree(answer)?, [share, answer, context]).open(envelope)?;
    Some(content)
}

/// A key pair that stays in memory and opens one parcel.
pub struct Recipient(Box<dyn ActiveKeyExchange>);

impl Recipient {
    /// Makes a key pair.
    pub fn new(crypto: &Backend) -> Result<Self, Refusal> {
        let started = crypto.group(GROUP)?.start();
        started.map(Self).map_err(|_| Refusal::Internal)
    }

    /// The public half.
    pub fn share(&self) -> &[u8] {
        self.0.pub_key()
    }

    /// Decrypts a parcel.
    pub fn open(self, parcel: &[u8], context: &[u8]) -> Option<Buffer> {
        let share = self.share().to_vec();
        open(parcel, &share, context, |answer| {
            Some(self.0.complete(answer).ok()?.secret_bytes().into())
        })
    }
}

/// Both shares have fixed lengths, so the parts cannot run into each other.
fn key(secret: &[u8], parts: [&[u8]; 3]) -> EnvelopeKey {
    EnvelopeKey::from(secret).derive(&parts)
}

const GROUP: Group = Group::X25519MlKem768;
