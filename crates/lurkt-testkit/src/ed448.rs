//! Ed448, for which rcgen makes no certificates and rustls's providers have no verifier.

use std::sync::LazyLock;

use ed448_goldilocks::{Signature, SigningKey, VerifyingKey};
use rcgen::{CertificateParams, Issuer, KeyPair, PublicKeyData, SignatureAlgorithm};
use rustls::{
    SignatureScheme,
    crypto::{WebPkiSupportedAlgorithms, aws_lc_rs},
    pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id},
};

/// A DER certificate for the Ed448 key in `pkcs8`.
///
/// rcgen writes the key as Ed25519, whose OID is one byte away, and that byte is then corrected.
pub(crate) fn certify(
    pkcs8: &[u8],
    leaf: &CertificateParams,
    issuer: &CertificateParams,
    issuer_key: &KeyPair,
) -> Vec<u8> {
    let seed = &pkcs8[pkcs8.len() - 57..];
    let key = PublicKey(SigningKey::try_from(seed).unwrap().verifying_key());
    let issuer = Issuer::from_params(issuer, Relabelling(issuer_key));
    relabel(leaf.signed_by(&key, &issuer).unwrap().der())
}

/// aws-lc-rs's signature algorithms, and Ed448.
pub(crate) fn algorithms() -> WebPkiSupportedAlgorithms {
    static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> = LazyLock::new(|| {
        const ED448: &[&dyn SignatureVerificationAlgorithm] = &[&Verifier];
        let base = aws_lc_rs::default_provider().signature_verification_algorithms;
        WebPkiSupportedAlgorithms {
            all: [base.all, ED448].concat().leak(),
            mapping: [base.mapping, &[(SignatureScheme::ED448, ED448)]]
                .concat()
                .leak(),
        }
    });
    *ALGORITHMS
}

struct PublicKey(VerifyingKey);

impl PublicKeyData for PublicKey {
    fn der_bytes(&self) -> &[u8] {
        self.0.as_ref()
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &rcgen::PKCS_ED25519
    }
}

/// An issuer's key that signs a certificate as it will be once corrected.
struct Relabelling<'a>(&'a KeyPair);

impl PublicKeyData for Relabelling<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.0.der_bytes()
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.0.algorithm()
    }
}

impl rcgen::SigningKey for Relabelling<'_> {
    fn sign(&self, body: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.0.sign(&relabel(body))
    }
}

fn relabel(der: &[u8]) -> Vec<u8> {
    let (from, to) = (&*alg_id::ED25519, &*alg_id::ED448);
    let start = der.windows(from.len()).position(|oid| oid == from).unwrap();
    [&der[..start], to, &der[start + from.len()..]].concat()
}

#[derive(Debug)]
struct Verifier;

impl SignatureVerificationAlgorithm for Verifier {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let verify = || {
            let key = VerifyingKey::from_bytes(key.try_into().ok()?).ok()?;
            key.verify_raw(&Signature::try_from(signature).ok()?, message)
                .ok()
        };
        verify().ok_or(InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ED448
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ED448
    }
}
