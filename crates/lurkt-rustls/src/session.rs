//! What a client holds as its ticket: `length: u8 | the Service's ticket | sealed session`.
//!
//! The session is what rustls remembers of a connection, such as the client's certificate, with
//! a placeholder for the PSK. Only the Engine that sealed it can open it, so no Engine ever
//! believes another about a client.

use lurkt_proto::{KeyInfo, Suite};
use ring::{aead, hmac};
use rustls::crypto::{GetRandomFailed, SecureRandom};

use crate::hooks::PLACEHOLDER;

/// Seals sessions under a key that lives as long as the Engine.
pub(crate) struct Sealer(hmac::Key);

impl Sealer {
    pub(crate) fn new(random: &dyn SecureRandom) -> Result<Self, rustls::Error> {
        let mut key = lurkt_proto::Buffer::default();
        random
            .fill(key.grow(32))
            .map_err(|error: GetRandomFailed| rustls::Error::from(error))?;
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, &key)))
    }

    /// The PSK identity for `ticket` and `session`.
    pub(crate) fn seal(&self, key: &KeyInfo, ticket: &[u8], session: &[u8]) -> Option<Vec<u8>> {
        let mut identity = Vec::with_capacity(1 + ticket.len() + session.len() + aead::MAX_TAG_LEN);
        identity.push(u8::try_from(ticket.len()).ok()?);
        identity.extend(ticket);
        identity.extend(session);
        let (cipher, nonce) = self.cipher(key, ticket)?;
        let session = &mut identity[1 + ticket.len()..];
        let tag = cipher.seal_in_place_separate_tag(nonce, aead::Aad::empty(), session);
        identity.extend(tag.ok()?.as_ref());
        (identity.len() <= MAX_IDENTITY).then_some(identity)
    }

    /// The session in `sealed`, if this Engine sealed it for this key and ticket.
    pub(crate) fn open(&self, key: &KeyInfo, ticket: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let (cipher, nonce) = self.cipher(key, ticket)?;
        let mut session = sealed.to_vec();
        let len = cipher
            .open_in_place(nonce, aead::Aad::empty(), &mut session)
            .ok()?
            .len();
        session.truncate(len);
        Some(session)
    }

    /// Each ticket is random and has a cipher key of its own, so the nonce can be fixed.
    fn cipher(&self, key: &KeyInfo, ticket: &[u8]) -> Option<(aead::LessSafeKey, aead::Nonce)> {
        let mut mac = hmac::Context::with_key(&self.0);
        mac.update(&[ticket.len() as u8, key.mode as u8]);
        mac.update(ticket);
        mac.update(&key.spki);
        mac.update(key.name.as_bytes());
        let cipher = aead::UnboundKey::new(&aead::CHACHA20_POLY1305, mac.sign().as_ref()).ok()?;
        Some((
            aead::LessSafeKey::new(cipher),
            aead::Nonce::assume_unique_for_key([0; 12]),
        ))
    }
}

/// The Service's ticket and the sealed session in a PSK identity.
pub(crate) fn split(identity: &[u8]) -> Option<(&[u8], &[u8])> {
    let (len, rest) = identity.split_first()?;
    rest.split_at_checked(usize::from(*len))
}

/// A session that knows nothing of the client, for a ticket from another Engine.
///
/// This is rustls's private encoding. Were it to change, the check at start-up would fail.
pub(crate) fn anonymous(server_name: Option<&str>, suite: Suite) -> Vec<u8> {
    let mut session = vec![u8::from(server_name.is_some())];
    if let Some(name) = server_name {
        session.push(name.len() as u8); // A DNS name has at most 253 bytes.
        session.extend(name.as_bytes());
    }
    session.extend([3, 4]);
    session.extend(suite.code().to_be_bytes());
    session.push(PLACEHOLDER.len() as u8);
    session.extend(PLACEHOLDER);
    // No extended master secret, certificate, protocol or application data; no time or age offset.
    session.extend([0; 1 + 1 + 1 + 2 + 8 + 4]);
    session
}

/// A longer identity would crowd the client's next ClientHello, so no ticket is issued.
const MAX_IDENTITY: usize = 16 * 1024;
