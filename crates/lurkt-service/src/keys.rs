//! The private keys, by name.

use alloc::{sync::Arc, vec::Vec};

use lurkt_crypto::PrivateKey;
use lurkt_proto::{Block, KeyInfo, Mode, Refusal, limits};
use ring::digest;
use rustls::pki_types::CertificateDer;

use crate::{require, schedule::block, shards::Shards};

#[derive(Default)]
pub(crate) struct Keys(Shards<Key>);

impl Keys {
    pub(crate) fn get(&self, name: &str) -> Result<Arc<Key>, Refusal> {
        self.0.get(name).ok_or(Refusal::UnknownKey)
    }

    /// The public side of every key, by name.
    pub(crate) fn list(&self) -> Vec<KeyInfo> {
        let mut list: Vec<_> = self.0.values().iter().map(|key| key.info.clone()).collect();
        list.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        list
    }

    /// Adds `key`. It may take the place of one with the same name only if `replace` is set.
    pub(crate) fn insert(&self, key: Key, replace: bool) -> Result<KeyInfo, Refusal> {
        let info = key.info.clone();
        self.0.update(&info.name, |keys| {
            require(
                replace || !keys.contains_key(&info.name),
                Refusal::NameTaken,
            )?;
            keys.insert(info.name.clone(), Arc::new(key));
            Ok(())
        })?;
        Ok(info)
    }
}

pub(crate) struct Key {
    pub(crate) info: KeyInfo,
    pub(crate) private: Arc<PrivateKey>,
    /// Tells this key from any other, even a later one of the same name.
    pub(crate) fingerprint: Block,
}

impl Key {
    pub(crate) fn new(
        name: &str,
        mode: Mode,
        private: Arc<PrivateKey>,
        chain: Vec<Vec<u8>>,
    ) -> Result<Self, Refusal> {
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        require(
            (1..=limits::NAME).contains(&name.len()) && name.bytes().all(plain),
            Refusal::BadName,
        )?;
        require(
            chain.iter().map(|der| der.len() + 5).sum::<usize>() <= limits::CHAIN,
            Refusal::TooLarge,
        )?;
        if let Some(leaf) = chain.first() {
            certifies(leaf, private.spki())?;
        }
        let identity = [&[mode as u8], private.spki(), name.as_bytes()].concat();
        Ok(Self {
            info: KeyInfo {
                name: name.into(),
                kind: private.kind(),
                mode,
                spki: private.spki().to_vec(),
                chain,
            },
            private,
            fingerprint: block(digest::digest(&digest::SHA256, &identity)),
        })
    }

    /// Refuses a certificate for any other key.
    pub(crate) fn check_leaf(&self, leaf: &[u8]) -> Result<(), Refusal> {
        match self.info.chain.first() {
            Some(installed) if installed == leaf => Ok(()),
            _ => certifies(leaf, &self.info.spki),
        }
    }
}

fn certifies(leaf: &[u8], spki: &[u8]) -> Result<(), Refusal> {
    let leaf = CertificateDer::from(leaf);
    let parsed = webpki::EndEntityCert::try_from(&leaf);
    let matches = parsed.is_ok_and(|leaf| *leaf.subject_public_key_info() == *spki);
    require(matches, Refusal::WrongCertificate)
}
