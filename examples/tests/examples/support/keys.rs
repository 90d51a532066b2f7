//! Keys and certificates, made afresh for each test.

use std::fs;
use std::path::PathBuf;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, RsaKeySize,
};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug)]
pub(crate) enum KeyType {
    Rsa2048,
    Rsa3072,
    Rsa4096,
    P256,
    P384,
    Ed25519,
}

impl KeyType {
    pub(crate) const ALL: [Self; 6] = [
        Self::Rsa2048,
        Self::Rsa3072,
        Self::Rsa4096,
        Self::P256,
        Self::P384,
        Self::Ed25519,
    ];

    fn generate(self) -> KeyPair {
        let rsa = |size| KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, size);
        let key = match self {
            Self::Rsa2048 => rsa(RsaKeySize::_2048),
            Self::Rsa3072 => rsa(RsaKeySize::_3072),
            Self::Rsa4096 => rsa(RsaKeySize::_4096),
            Self::P256 => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256),
            Self::P384 => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P384_SHA384),
            Self::Ed25519 => KeyPair::generate_for(&rcgen::PKCS_ED25519),
        };
        key.unwrap()
    }
}

/// A PKCS#8 key, its certificate and the issuer's certificate, as PEM files.
pub(crate) struct KeyFiles(TempDir);

impl KeyFiles {
    pub(crate) fn new(key_type: KeyType) -> Self {
        Self::for_names(key_type, &["127.0.0.1"])
    }

    /// `names` are the alternative names. The common name is always `common.test`.
    pub(crate) fn for_names(key_type: KeyType, names: &[&str]) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(authority, KeyType::P256.generate()).unwrap();

        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        let mut leaf = CertificateParams::new(names).unwrap();
        leaf.distinguished_name
            .push(DnType::CommonName, "common.test");
        let key = key_type.generate();
        let leaf = leaf.signed_by(&key, &authority).unwrap();

        let files = Self(TempDir::new().unwrap());
        fs::write(files.authority(), authority.pem()).unwrap();
        fs::write(files.cert(), leaf.pem()).unwrap();
        fs::write(files.key(), key.serialize_pem()).unwrap();
        files
    }

    /// The file server's flags for this key.
    pub(crate) fn flags(&self) -> [PathBuf; 4] {
        ["--cert".into(), self.cert(), "--key".into(), self.key()]
    }

    pub(crate) fn authority(&self) -> PathBuf {
        self.0.path().join("authority.pem")
    }

    pub(crate) fn cert(&self) -> PathBuf {
        self.0.path().join("cert.pem")
    }

    pub(crate) fn key(&self) -> PathBuf {
        self.0.path().join("key.pem")
    }
}
