//! The root of a state: the key of its records and the Service's identity, sealed.

use lurkt_crypto::envelope::EnvelopeKey;
use lurkt_proto::{Buffer, Refusal, Reply, frame, link::PublicKey};

use crate::{Service, seal::Purpose};

#[derive(Clone, Copy)]
pub(crate) struct Root<'a> {
    pub(crate) key: &'a [u8],
    /// As PKCS#8.
    pub(crate) identity: &'a [u8],
    /// This Service's id, if the key is a fleet's. It is here, and in no record, so that going back
    /// to earlier records cannot hide that others have the key.
    pub(crate) replica: Option<&'a str>,
}

impl<'a> Root<'a> {
    pub(crate) fn decode(bytes: &'a [u8]) -> Result<Self, Refusal> {
        let (key, identity, replica) = match frame::decode(bytes) {
            Ok((key, identity)) => (key, identity, None),
            Err(_) => frame::decode(bytes)?,
        };
        Ok(Self {
            key,
            identity,
            replica,
        })
    }

    pub(crate) fn encode(self) -> Buffer {
        let mut bytes = Buffer::default();
        frame::encode(&mut bytes, &(self.key, self.identity));
        if self.replica.is_some() {
            frame::encode(&mut bytes, &self.replica);
        }
        bytes
    }

    pub(crate) fn records_key(self) -> EnvelopeKey {
        self.key.into()
    }

    pub(crate) fn public_key(self, service: &Service) -> Result<PublicKey, Refusal> {
        PublicKey::from_spki(service.crypto.load(self.identity)?.spki()).ok_or(Refusal::BadKey)
    }

    /// The reply that gives it to the host.
    pub(crate) fn seal(self, service: &Service) -> Result<Reply, Refusal> {
        let sealed = service.seal(Purpose::Root, &self.encode())?;
        Ok(Reply::Root(sealed.into(), self.public_key(service)?))
    }
}
