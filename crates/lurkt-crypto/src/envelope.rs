//! Encryption under a long-lived key: `salt: [u8; 16] | ciphertext | tag`.
//!
//! Each envelope has an AES-256-GCM key of its own, `HMAC-SHA-256(key, salt)`, so there is no
//! limit on how many one key may make.

use alloc::vec::Vec;

use lurkt_proto::{Buffer, Refusal};
use ring::{
    aead::{self, Aad, LessSafeKey, Nonce, UnboundKey},
    hmac,
};

use crate::Backend;

/// A key for envelopes.
pub struct EnvelopeKey(Buffer);

/// What makes an envelope's key its own.
pub type Salt = [u8; 16];

impl From<&[u8]> for EnvelopeKey {
    fn from(key: &[u8]) -> Self {
        Self(key.into())
    }
}

impl EnvelopeKey {
    /// A random key.
    pub fn generate(crypto: &Backend) -> Result<Self, Refusal> {
        let mut key = Buffer::default();
        crypto.random(key.grow(32)).map(|()| Self(key))
    }

    /// A key for another use, from the [`mac`](Self::mac) of `parts`.
    #[must_use]
    pub fn derive(&self, parts: &[&[u8]]) -> Self {
        self.mac(parts).as_ref().into()
    }

    /// Encrypts `content`. No salt may be used twice.
    pub fn seal(&self, salt: Salt, mut content: Buffer) -> Result<Vec<u8>, Refusal> {
        let (cipher, nonce) = self.cipher(&salt).ok_or(Refusal::Internal)?;
        let tag = cipher.seal_in_place_separate_tag(nonce, Aad::empty(), &mut content);
        Ok([
            &salt,
            &*content,
            tag.map_err(|_| Refusal::Internal)?.as_ref(),
        ]
        .concat())
    }

    /// The salt and content of an envelope that is whole and under this key.
    pub fn open(&self, envelope: &[u8]) -> Option<(Salt, Buffer)> {
        let (salt, sealed) = envelope.split_first_chunk()?;
        let ((cipher, nonce), mut content) = (self.cipher(salt)?, Buffer::from(sealed));
        let len = cipher
            .open_in_place(nonce, Aad::empty(), &mut content)
            .ok()?
            .len();
        content.truncate(len);
        Some((*salt, content))
    }

    /// A keyed hash for other uses of the key. `parts` must not add up to the length of a salt.
    pub fn mac(&self, parts: &[&[u8]]) -> hmac::Tag {
        let mut mac = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, &self.0));
        parts.iter().for_each(|part| mac.update(part));
        mac.sign()
    }

    fn cipher(&self, salt: &Salt) -> Option<(LessSafeKey, Nonce)> {
        let key = UnboundKey::new(&aead::AES_256_GCM, self.mac(&[salt]).as_ref()).ok()?;
        Some((
            LessSafeKey::new(key),
            Nonce::assume_unique_for_key([0; aead::NONCE_LEN]),
        ))
    }
}
