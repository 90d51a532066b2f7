//! Private keys, checked and brought into one form.

mod ec;
mod edwards;
mod oid;
mod rsa;

use std::fmt;

use der::asn1::{BitStringRef, OctetStringRef};
use der::{Decode, Encode, SecretDocument};
use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef, SubjectPublicKeyInfoRef};

use crate::Problem;

/// A checked private key. It is wiped on drop, and `Debug` shows only its kind.
pub struct PrivateKey {
    kind: KeyKind,
    pkcs8: SecretDocument,
    spki: Vec<u8>,
}

impl PrivateKey {
    /// The key as PKCS#8 DER that both ring and aws-lc-rs load, whatever form the file had.
    ///
    /// EC keys carry their uncompressed public point. Ed25519 keys are version 2, with the
    /// public key. Ed448 keys, which neither library has, are plain RFC 8410 version 1.
    pub fn pkcs8(&self) -> &[u8] {
        self.pkcs8.as_bytes()
    }

    /// The public half, as a DER `SubjectPublicKeyInfo`.
    pub fn spki(&self) -> &[u8] {
        &self.spki
    }

    /// The key's algorithm and size.
    pub fn kind(&self) -> KeyKind {
        self.kind
    }

    pub(crate) fn parse(format: Format, der: &[u8]) -> Result<Self, Problem> {
        match format {
            Format::Pkcs1 => rsa::parse(der),
            Format::Sec1 => ec::from_sec1(der),
            Format::Pkcs8 => Self::from_pkcs8(der),
            Format::Dsa => Err(Problem::UnsupportedKey("DSA".into())),
        }
    }

    fn from_pkcs8(der: &[u8]) -> Result<Self, Problem> {
        let Ok(info) = PrivateKeyInfoRef::from_der(der) else {
            return edwards::from_old_ring(der);
        };
        match info.algorithm.oid {
            oid::RSA => rsa::parse(info.private_key.as_bytes()),
            oid::RSA_PSS => Err(Problem::RsaPssOnly),
            oid::EC => ec::parse(info.algorithm.parameters, der),
            oid::ED25519 => edwards::ed25519(&info),
            oid::ED448 => edwards::ed448(&info),
            other => Err(oid::unsupported(other)),
        }
    }

    /// Encodes the canonical documents from the contents of their key fields.
    fn assemble(
        kind: KeyKind,
        algorithm: AlgorithmIdentifierRef<'_>,
        private: &[u8],
        public: &[u8],
    ) -> Result<Self, Problem> {
        let public = BitStringRef::from_bytes(public).map_err(damaged)?;
        let info = PrivateKeyInfoRef {
            algorithm,
            private_key: OctetStringRef::new(private).map_err(damaged)?,
            // ring's `Ed25519KeyPair::from_pkcs8` demands version 2; its other loaders refuse it.
            public_key: (kind == KeyKind::Ed25519).then_some(public),
        };
        let spki = SubjectPublicKeyInfoRef {
            algorithm,
            subject_public_key: public,
        };
        Ok(Self {
            kind,
            pkcs8: SecretDocument::encode_msg(&info).map_err(damaged)?,
            spki: spki.to_der().map_err(damaged)?,
        })
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrivateKey({:?})", self.kind)
    }
}

/// The algorithm and size of a supported key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyKind {
    /// RSA with a 2048-bit modulus.
    Rsa2048,
    /// RSA with a 3072-bit modulus.
    Rsa3072,
    /// RSA with a 4096-bit modulus.
    Rsa4096,
    /// ECDSA on P-256.
    P256,
    /// ECDSA on P-384.
    P384,
    /// Ed25519.
    Ed25519,
    /// Ed448, which needs the `curve448` feature.
    Ed448,
}

/// The structure that holds an unencrypted key.
#[derive(Clone, Copy)]
pub(crate) enum Format {
    Pkcs1,
    Sec1,
    Pkcs8,
    /// OpenSSL's own format for DSA, recognised only to be named.
    Dsa,
}

/// Drops a library's error, so that nothing about the key's bytes reaches a message.
fn damaged<E>(_: E) -> Problem {
    Problem::DamagedKey
}
