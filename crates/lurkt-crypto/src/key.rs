//! A loaded private key.

use alloc::{sync::Arc, vec::Vec};

use lurkt_proto::{KeyKind, Refusal, Scheme};
use rustls::{
    SignatureScheme,
    crypto::CryptoProvider,
    pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer},
    sign::SigningKey,
};

/// A private key, ready to sign.
pub struct PrivateKey {
    signer: Arc<dyn SigningKey>,
    kind: KeyKind,
    spki: Vec<u8>,
    /// What it means when the signer fails.
    failure: Refusal,
    #[cfg(feature = "multi-buffer")]
    pub(crate) vector: Option<crate::multi_buffer::Key>,
}

impl PrivateKey {
    pub(crate) fn load(provider: &CryptoProvider, pkcs8: &[u8]) -> Result<Self, Refusal> {
        let signer = match () {
            #[cfg(feature = "curve448")]
            () if crate::curve448::is_key(pkcs8) => crate::curve448::load(pkcs8),
            // The provider wipes this copy.
            () => {
                let copy = PrivateKeyDer::from(PrivatePkcs8KeyDer::from(pkcs8.to_vec()));
                provider.key_provider.load_private_key(copy)
            }
        };
        Self::new(signer.map_err(|_| Refusal::BadKey)?, Refusal::Internal)
    }

    pub(crate) fn new(signer: Arc<dyn SigningKey>, failure: Refusal) -> Result<Self, Refusal> {
        let spki = signer.public_key().ok_or(Refusal::BadKey)?.to_vec();
        // DER has one encoding for each key, so the length tells the kind. An RSA exponent
        // takes 3 to 5 bytes.
        let kind = match spki.len() {
            44 => KeyKind::Ed25519,
            69 => KeyKind::Ed448,
            91 => KeyKind::P256,
            120 => KeyKind::P384,
            294..=296 => KeyKind::Rsa2048,
            422..=424 => KeyKind::Rsa3072,
            550..=552 => KeyKind::Rsa4096,
            _ => return Err(Refusal::BadKey),
        };
        Ok(Self {
            signer,
            kind,
            spki,
            failure,
            #[cfg(feature = "multi-buffer")]
            vector: None,
        })
    }

    /// Adds the form that crypto_mb takes, if the key has one. `pkcs8` is what it was loaded from.
    #[cfg(feature = "multi-buffer")]
    pub(crate) fn with_vector(self, pkcs8: &[u8]) -> Self {
        Self {
            vector: crate::multi_buffer::Key::load(self.kind, pkcs8, &self.spki),
            ..self
        }
    }

    /// The key's type and size.
    pub fn kind(&self) -> KeyKind {
        self.kind
    }

    /// The public key, as a DER SubjectPublicKeyInfo.
    pub fn spki(&self) -> &[u8] {
        &self.spki
    }

    /// The key as rustls takes it.
    pub fn signer(&self) -> &Arc<dyn SigningKey> {
        &self.signer
    }

    /// Signs one message.
    pub fn sign(&self, scheme: Scheme, message: &[u8]) -> Result<Vec<u8>, Refusal> {
        let offered = [SignatureScheme::from(scheme.code())];
        let signer = self
            .signer
            .choose_scheme(&offered)
            .ok_or(Refusal::WrongScheme)?;
        signer.sign(message).map_err(|_| self.failure)
    }
}
