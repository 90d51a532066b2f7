//! Keys, certificates and scratch files.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use aws_lc_rs::signature as lc;
use lurkt_keyfile::{Error, Identity, KeyKind, PrivateKey, Problem};
use rcgen::{BasicConstraints, Certificate, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use ring::signature as ring_signature;
use tempfile::TempDir;

/// An RSA-2048, a P-256, a P-384 and an Ed25519 key.
pub(crate) static KEYS: LazyLock<[KeyPair; 4]> = LazyLock::new(|| {
    [
        &rcgen::PKCS_RSA_SHA256,
        &rcgen::PKCS_ECDSA_P256_SHA256,
        &rcgen::PKCS_ECDSA_P384_SHA384,
        &rcgen::PKCS_ED25519,
    ]
    .map(|algorithm| KeyPair::generate_for(algorithm).unwrap())
});

pub(crate) struct Scratch(pub(crate) TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }
}

/// A name and a key, which can be certified and can certify.
pub(crate) struct Party {
    params: CertificateParams,
    pub(crate) key: KeyPair,
}

impl Party {
    pub(crate) fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.use_authority_key_identifier_extension = true;
        Self {
            params,
            key: KeyPair::generate().unwrap(),
        }
    }

    pub(crate) fn signed_by(&self, issuer: &Self) -> Certificate {
        let issuer = Issuer::from_params(&issuer.params, &issuer.key);
        self.params.signed_by(&self.key, &issuer).unwrap()
    }
}

pub(crate) fn self_signed(key: &KeyPair) -> Certificate {
    let params = CertificateParams::new(["localhost".to_owned()]).unwrap();
    params.self_signed(key).unwrap()
}

pub(crate) fn pem(label: &str, der: &[u8]) -> String {
    pem_rfc7468::encode_string(label, pem_rfc7468::LineEnding::LF, der).unwrap()
}

pub(crate) fn key(content: impl AsRef<[u8]>) -> Result<PrivateKey, Error> {
    lurkt_keyfile::load_key(&Scratch::new().write("key", content))
}

/// Loads a file that holds both key and chain.
pub(crate) fn identity(content: impl AsRef<[u8]>) -> Result<Identity, Error> {
    let scratch = Scratch::new();
    let path = scratch.write("both", content);
    lurkt_keyfile::load_identity(&path, &path)
}

#[track_caller]
pub(crate) fn problem<T: std::fmt::Debug>(result: Result<T, Error>) -> Problem {
    let error = result.unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with(error.path().to_str().unwrap())
    );
    error.problem().clone()
}

pub(crate) fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(bytes)
        .collect()
}

#[track_caller]
pub(crate) fn assert_loads_everywhere(key: &PrivateKey) {
    let der = key.pkcs8();
    let ecdsa = |in_ring, in_lc| {
        let random = ring::rand::SystemRandom::new();
        ring_signature::EcdsaKeyPair::from_pkcs8(in_ring, der, &random).unwrap();
        lc::EcdsaKeyPair::from_pkcs8(in_lc, der).unwrap();
    };
    match key.kind() {
        KeyKind::P256 => ecdsa(
            &ring_signature::ECDSA_P256_SHA256_ASN1_SIGNING,
            &lc::ECDSA_P256_SHA256_ASN1_SIGNING,
        ),
        KeyKind::P384 => ecdsa(
            &ring_signature::ECDSA_P384_SHA384_ASN1_SIGNING,
            &lc::ECDSA_P384_SHA384_ASN1_SIGNING,
        ),
        KeyKind::Ed25519 => {
            ring_signature::Ed25519KeyPair::from_pkcs8(der).unwrap();
            lc::Ed25519KeyPair::from_pkcs8(der).unwrap();
        }
        _ => {
            ring_signature::RsaKeyPair::from_pkcs8(der).unwrap();
            lc::RsaKeyPair::from_pkcs8(der).unwrap();
        }
    }
}
