//! Changes to the keys.

use alloc::sync::Arc;
use core::sync::atomic::Ordering;

use lurkt_proto::{
    Buffer, Mode, Refusal, Reply,
    admin::{Admin, KeySource},
    frame,
};

use crate::{Service, keys::Key, require, seal::Purpose};

impl Service {
    pub(crate) fn administer(&self, request: Admin<'_>) -> Result<Reply, Refusal> {
        require(!self.locked.load(Ordering::SeqCst), Refusal::Forbidden)?;
        match request {
            Admin::AddKey {
                name,
                mode,
                source,
                chain,
            } => {
                let private = match source {
                    KeySource::Generate(kind) => self.crypto.load(&self.crypto.generate(kind)?)?,
                    KeySource::Pkcs8(pkcs8) => self.crypto.load(pkcs8)?,
                    KeySource::Sealed(blob) => {
                        let secret = self.unseal(Purpose::Key, blob)?;
                        let (sealed_mode, pkcs8): (Mode, &[u8]) = frame::decode(&secret)?;
                        require(sealed_mode == mode, Refusal::WrongMode)?;
                        self.crypto.load(pkcs8)?
                    }
                };
                let key = Key::new(name, mode, Arc::new(private), chain)?;
                self.keys.insert(key, false).map(Reply::Key)
            }
            Admin::InstallChain { name, chain } => {
                let old = self.keys.get(name)?;
                let key = Key::new(name, old.info.mode, old.private.clone(), chain)?;
                self.keys.insert(key, true).map(Reply::Key)
            }
            Admin::SignX509 { name, body } => {
                // What TLS 1.3 signs starts with spaces, so this is no way round the checks.
                require(
                    body.first() == Some(&DER_SEQUENCE),
                    Refusal::MalformedRequest,
                )?;
                let key = self.keys.get(name)?;
                let signature = key.private.sign(key.info.kind.x509_scheme(), body)?;
                Ok(Reply::Bytes(signature.into()))
            }
            Admin::Seal { name } => {
                let key = self.keys.get(name)?;
                let mut secret = Buffer::default();
                frame::encode(&mut secret, &(key.info.mode, key.private.pkcs8()));
                Ok(Reply::Bytes(self.seal(Purpose::Key, &secret)?.into()))
            }
            Admin::Lock => {
                self.locked.store(true, Ordering::SeqCst);
                Ok(Reply::Done)
            }
        }
    }
}

const DER_SEQUENCE: u8 = 0x30;
