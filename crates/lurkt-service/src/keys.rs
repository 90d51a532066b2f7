//! The private keys, by name.

use alloc::{string::String, sync::Arc, vec::Vec};

use lurkt_crypto::{Backend, PrivateKey};
use lurkt_proto::{
    Block, Buffer, KeyInfo, Mode, Refusal,
    admin::{Challenge, Receipts},
    change::{Particulars, StoredKey},
    limits,
};
use ring::digest;
use rustls::pki_types::CertificateDer;
use spin::Once;

use crate::{require, schedule::block, shards::Shards};

/// One tenant's keys.
pub(crate) type Keys = Shards<Key>;

impl Keys {
    pub(crate) fn get(&self, name: &str) -> Result<Arc<Key>, Refusal> {
        self.find(name).ok_or(Refusal::UnknownKey)
    }
}

pub(crate) struct Key {
    pub(crate) info: KeyInfo,
    pub(crate) particulars: Particulars,
    tenant: String,
    /// As [`StoredKey::secret`].
    secret: Buffer,
    /// Tells this key from any other, even a later one of the same name.
    pub(crate) fingerprint: Block,
    /// Loaded on first use, because loading thousands of RSA keys takes seconds.
    private: Once<Arc<PrivateKey>>,
}

impl Key {
    pub(crate) fn new(key: StoredKey<'_>) -> Self {
        let (tenant, info) = (key.tenant, key.info);
        let identity = [
            &[info.mode as u8],
            &*info.spki,
            tenant.as_bytes(),
            b"/",
            info.name.as_bytes(),
        ];
        Self {
            fingerprint: block(digest::digest(&digest::SHA256, &identity.concat())),
            info,
            particulars: key.particulars,
            tenant: tenant.into(),
            secret: key.secret.into(),
            private: Once::new(),
        }
    }

    pub(crate) fn stored(&self) -> StoredKey<'_> {
        StoredKey {
            tenant: &self.tenant,
            info: self.info.clone(),
            secret: &self.secret,
            particulars: self.particulars.clone(),
        }
    }

    /// Where it is, if that is a token.
    pub(crate) fn uri(&self) -> Option<String> {
        (self.particulars.in_token).then(|| String::from_utf8_lossy(&self.secret).into())
    }

    pub(crate) fn private(&self, crypto: &Backend) -> Result<Arc<PrivateKey>, Refusal> {
        let load = || load(crypto, &self.stored()).map(Arc::new);
        self.private.try_call_once(load).cloned()
    }

    /// Refuses a certificate for any other key.
    pub(crate) fn check_leaf(&self, leaf: &[u8]) -> Result<(), Refusal> {
        let challenges = self.particulars.challenges.iter().map(|it| &it.certificate);
        let mut installed = self.info.chain.first().into_iter().chain(challenges);
        match installed.any(|installed| installed == leaf) {
            true => Ok(()),
            false => certifies(leaf, &self.info.spki),
        }
    }
}

/// Refuses a secret, or a token's object, that is not the key that `info` describes.
pub(crate) fn load(crypto: &Backend, key: &StoredKey<'_>) -> Result<PrivateKey, Refusal> {
    let (private, refusal) = match key.particulars.in_token {
        true => {
            let uri = str::from_utf8(key.secret).map_err(|_| Refusal::BadKey)?;
            (
                crypto.load_from_token(key.tenant, uri, None)?,
                Refusal::Token,
            )
        }
        false => (crypto.load(key.secret)?, Refusal::BadKey),
    };
    let same = (private.kind(), private.spki()) == (key.info.kind, &key.info.spki);
    require(same, refusal).map(|()| private)
}

/// Refuses certificates that are too long or for another key, and rules that could not be kept.
pub(crate) fn check(key: &StoredKey<'_>) -> Result<(), Refusal> {
    let (
        info,
        Particulars {
            rules, challenges, ..
        },
    ) = (&key.info, &key.particulars);
    require(
        challenges.len() <= limits::CHALLENGES && challenges_len(challenges) <= 2 * limits::CHAIN,
        Refusal::TooLarge,
    )?;
    // webpki parses no certificate with the challenge's critical extension. Only the key's owner
    // gets here, so this guards against a mistake.
    let names_key = |it: &Challenge| {
        let mut parts = it.certificate.windows(info.spki.len().max(1));
        parts.any(|part| part == info.spki)
    };
    require(challenges.iter().all(names_key), Refusal::WrongCertificate)?;
    if let Receipts::Accountable { window } = rules.receipts {
        require(window.get() <= limits::WINDOW, Refusal::TooLarge)?;
        require(
            info.mode == Mode::Active && !info.tls12,
            Refusal::NotAccountable,
        )?;
    }
    require(chain_len(info) <= limits::CHAIN, Refusal::TooLarge)?;
    info.chain
        .first()
        .map_or(Ok(()), |leaf| certifies(leaf, &info.spki))
}

/// The public sides of as many of `keys` as fill a page.
pub(crate) fn page(keys: impl Iterator<Item = Arc<Key>>) -> Vec<KeyInfo> {
    let infos = keys.map(|key| key.info.clone());
    crate::page(infos, |info| {
        chain_len(info) + info.spki.len() + info.name.len()
    })
}

/// No less than they take in memory or in a frame.
pub(crate) fn challenges_len(challenges: &[Challenge]) -> usize {
    let len = |it: &Challenge| it.name.len() + it.certificate.len() + 128;
    challenges.iter().map(len).sum()
}

/// The chain's length in a Certificate message.
fn chain_len(info: &KeyInfo) -> usize {
    info.chain.iter().map(|der| der.len() + 5).sum()
}

fn certifies(leaf: &[u8], spki: &[u8]) -> Result<(), Refusal> {
    let leaf = CertificateDer::from(leaf);
    let parsed = webpki::EndEntityCert::try_from(&leaf);
    let matches = parsed.is_ok_and(|leaf| *leaf.subject_public_key_info() == *spki);
    require(matches, Refusal::WrongCertificate)
}
