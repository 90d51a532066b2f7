//! Changes to the keys.

use alloc::sync::Arc;
use core::sync::atomic::Ordering;

use lurkt_proto::{
    Buffer, Mode, Refusal, Reply,
    admin::{Admin, KeySource},
    frame,
    reader::Reader,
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
                x509_body(body)?;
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

/// Takes one DER sequence that starts with the version of a certificate or of a request for one.
///
/// What TLS 1.3 signs starts with spaces. What TLS 1.2 signs starts with the client's random,
/// which passes for this less than once in 2^39 times.
fn x509_body(body: &[u8]) -> Result<(), Refusal> {
    let malformed = Refusal::MalformedRequest;
    let (width, rest) = match body {
        [0x30, 0..=0x7f, ..] => (1, &body[1..]),
        [0x30, form @ (0x81 | 0x82), rest @ ..] => (form - 0x80, rest),
        _ => return Err(malformed),
    };
    let fields = Reader::new(rest, malformed).last_vector(width.into())?;
    let versioned = matches!(fields.rest(), [0xa0, 3, 2, 1, 2, ..] | [2, 1, 0, ..]);
    require(versioned, malformed)
}
