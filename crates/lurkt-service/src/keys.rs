//! The private keys, by name.

use alloc::{sync::Arc, vec::Vec};

use lurkt_crypto::{Backend, PrivateKey};
use lurkt_proto::{
    Block, Buffer, KeyInfo, Mode, Refusal,
    admin::{Receipts, Rules},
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
    pub(crate) pkcs8: Buffer,
    pub(crate) rules: Rules,
    /// Tells this key from any other, even a later one of the same name.
    pub(crate) fingerprint: Block,
    /// Loaded on first use, because loading thousands of RSA keys takes seconds.
    private: Once<Arc<PrivateKey>>,
}

impl Key {
    pub(crate) fn new(tenant: &str, info: KeyInfo, pkcs8: &[u8], rules: Rules) -> Self {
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
            pkcs8: pkcs8.into(),
            rules,
            private: Once::new(),
        }
    }

    pub(crate) fn private(&self, crypto: &Backend) -> Result<Arc<PrivateKey>, Refusal> {
        self.private
            .try_call_once(|| crypto.load(&self.pkcs8).map(Arc::new))
            .cloned()
    }

    /// Refuses a certificate for any other key.
    pub(crate) fn check_leaf(&self, leaf: &[u8]) -> Result<(), Refusal> {
        match self.info.chain.first() {
            Some(installed) if installed == leaf => Ok(()),
            _ => certifies(leaf, &self.info.spki),
        }
    }
}

/// Refuses a chain that is too long or for another key, and rules that could not be kept.
pub(crate) fn check(info: &KeyInfo, rules: &Rules) -> Result<(), Refusal> {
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
