//! Secrets in a form that the host can store but neither read nor change.
//!
//! A blob is `"lurkt-sealed" | version: u8 | length: u16 | key request | ciphertext | tag`, under
//! AES-128-GCM with everything before the ciphertext as associated data.

use alloc::vec::Vec;

use lurkt_proto::{Buffer, Refusal, reader::Reader};
use ring::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};

use crate::{Service, require};

/// A platform's sealing keys.
pub trait Sealing: Send + Sync {
    /// A request for the key of the platform's present version with this random `id`.
    fn request(&self, id: [u8; 32]) -> Vec<u8>;

    /// The 16-byte key for a request, which comes from the host and may be anything.
    fn key(&self, request: &[u8]) -> Result<Buffer, Refusal>;

    /// An enclave's report of `data` to `target`, which comes from the host and may be anything.
    fn report(&self, _target: &[u8], _data: &[u8; 64]) -> Result<Vec<u8>, Refusal> {
        Err(Refusal::NoReport)
    }
}

/// What a blob holds. It is authenticated, so that one kind cannot be passed off as another.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Key = 1,
    Root = 2,
}

impl Service {
    /// A state's root, sealed as `other` seals. No request leads here, so a host that can call it
    /// has both sealing keys already.
    pub fn reseal_root(&self, root: &[u8], other: &Self) -> Result<Vec<u8>, Refusal> {
        other.seal(Purpose::Root, &self.unseal(Purpose::Root, root)?)
    }

    pub(crate) fn seal(&self, purpose: Purpose, secret: &[u8]) -> Result<Vec<u8>, Refusal> {
        let mut id = [0; 32];
        self.crypto.random(&mut id)?;
        let request = self.sealing()?.request(id);
        let header = [
            MAGIC,
            &[VERSION],
            &(request.len() as u16).to_be_bytes(),
            &request,
        ]
        .concat();
        let (cipher, nonce) = self.cipher(purpose, &request)?;
        let mut body = Buffer::from(secret);
        let tag = cipher.seal_in_place_separate_tag(nonce, Aad::from(&header), &mut body);
        Ok([
            &header,
            &*body,
            tag.map_err(|_| Refusal::Internal)?.as_ref(),
        ]
        .concat())
    }

    pub(crate) fn unseal(&self, purpose: Purpose, blob: &[u8]) -> Result<Buffer, Refusal> {
        let mut reader = Reader::new(blob, Refusal::BadSeal);
        require(reader.take(MAGIC.len())? == MAGIC, Refusal::BadSeal)?;
        match reader.take(1)? {
            [VERSION] => {}
            [version] if *version > VERSION => return Err(Refusal::SealedByNewer),
            _ => return Err(Refusal::BadSeal),
        }
        let (cipher, nonce) = self.cipher(purpose, reader.vector(2)?.rest())?;
        let mut body = Buffer::from(reader.rest());
        let header = Aad::from(&blob[..blob.len() - body.len()]);
        let len = cipher
            .open_in_place(nonce, header, &mut body)
            .map_err(|_| Refusal::BadSeal)?
            .len();
        body.truncate(len);
        Ok(body)
    }

    /// Each blob has a key of its own, so the nonce is free to name its purpose.
    fn cipher(&self, purpose: Purpose, request: &[u8]) -> Result<(LessSafeKey, Nonce), Refusal> {
        let key = UnboundKey::new(&aead::AES_128_GCM, &self.sealing()?.key(request)?);
        let key = LessSafeKey::new(key.map_err(|_| Refusal::Internal)?);
        Ok((
            key,
            Nonce::assume_unique_for_key([purpose as u8; aead::NONCE_LEN]),
        ))
    }

    fn sealing(&self) -> Result<&dyn Sealing, Refusal> {
        self.sealing.as_deref().ok_or(Refusal::NoSealing)
    }
}

const MAGIC: &[u8] = b"lurkt-sealed";
const VERSION: u8 = 1;
