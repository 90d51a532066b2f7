//! A signing key whose private half is in the Service.

use std::{cell::Cell, sync::Arc};

use lurkt_proto::{KeyInfo, KeyKind, Scheme};
use rustls::{
    Error, SignatureAlgorithm, SignatureScheme,
    pki_types::SubjectPublicKeyInfoDer,
    sign::{Signer, SigningKey},
};

use crate::{AcceptError, pass};

#[derive(Debug)]
pub(crate) struct HeldKey(pub(crate) Arc<KeyInfo>);

/// The Service's key behind `key`, if it is a [`HeldKey`].
///
/// rustls's trait has no downcast, so the key names itself when it is asked for no scheme.
pub(crate) fn held(key: &dyn SigningKey) -> Option<Arc<KeyInfo>> {
    ASKED.take();
    key.choose_scheme(&[]);
    ASKED.take()
}

thread_local! {
    static ASKED: Cell<Option<Arc<KeyInfo>>> = const { Cell::new(None) };
}

impl SigningKey for HeldKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        if offered.is_empty() {
            ASKED.set(Some(self.0.clone()));
        }
        // rustls offers PKCS#1 signatures only in TLS 1.2.
        let older = self.0.kind.x509_scheme();
        let mut schemes = self.0.kind.schemes().iter().chain([&older]);
        let scheme = schemes.find(|scheme| offered.contains(&scheme.code().into()))?;
        Some(Box::new(SignerHook(*scheme)))
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(self.0.spki[..].into())
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        match self.0.kind {
            KeyKind::P256 | KeyKind::P384 => SignatureAlgorithm::ECDSA,
            KeyKind::Ed25519 => SignatureAlgorithm::ED25519,
            KeyKind::Ed448 => SignatureAlgorithm::ED448,
            KeyKind::Rsa2048 | KeyKind::Rsa3072 | KeyKind::Rsa4096 => SignatureAlgorithm::RSA,
        }
    }
}

#[derive(Debug)]
struct SignerHook(Scheme);

impl Signer for SignerHook {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signature = pass::with(|pass| pass.sign(self.0, message)).ok_or_else(super::unbound)?;
        signature.map_err(AcceptError::into_tls)
    }

    fn scheme(&self) -> SignatureScheme {
        self.0.code().into()
    }
}
