//! Key agreement and signing for the lurkt Crypto Service.
//!
//! A [`Backend`] takes the operations of a whole batch at once. It is built from a rustls
//! [`CryptoProvider`], whose groups and signers do the arithmetic.

#![no_std]

extern crate alloc;

#[cfg(feature = "aws-lc-rs")]
mod aws_lc;
#[cfg(feature = "curve448")]
pub mod curve448;
#[cfg(feature = "ring")]
mod hybrid;
mod key;
#[cfg(feature = "ring")]
mod ring_backend;

use alloc::{sync::Arc, vec::Vec};

use lurkt_proto::{Buffer, Group, KeyKind, Refusal, Scheme};
pub use rustls::crypto::CompletedKeyExchange;
use rustls::crypto::CryptoProvider;

pub use key::PrivateKey;

/// A cryptographic library.
#[derive(Clone)]
pub struct Backend {
    provider: Arc<CryptoProvider>,
    generate: fn(KeyKind) -> Result<Buffer, Refusal>,
}

/// A client's key share, to be answered with a new ephemeral key.
#[derive(Clone, Copy)]
pub struct Agreement<'a> {
    /// The group.
    pub group: Group,
    /// The client's share, not yet validated.
    pub peer: &'a [u8],
}

/// A message to sign.
#[derive(Clone, Copy)]
pub struct Signing<'a> {
    /// The key.
    pub key: &'a PrivateKey,
    /// A scheme that fits the key.
    pub scheme: Scheme,
    /// The message, not yet hashed.
    pub message: &'a [u8],
}

impl Backend {
    #[cfg(any(feature = "aws-lc-rs", feature = "ring"))]
    fn new(provider: CryptoProvider, generate: fn(KeyKind) -> Result<Buffer, Refusal>) -> Self {
        #[cfg(feature = "curve448")]
        let provider = curve448::extend(provider);
        Self {
            provider: Arc::new(provider),
            generate,
        }
    }

    /// The library as a rustls provider, with every group and key type of this backend.
    pub fn provider(&self) -> &Arc<CryptoProvider> {
        &self.provider
    }

    /// Fills `bytes` from the library's generator.
    pub fn random(&self, bytes: &mut [u8]) -> Result<(), Refusal> {
        let random = self.provider.secure_random;
        random.fill(bytes).map_err(|_| Refusal::Internal)
    }

    /// Makes a key, as PKCS#8.
    pub fn generate(&self, kind: KeyKind) -> Result<Buffer, Refusal> {
        match kind {
            #[cfg(feature = "curve448")]
            KeyKind::Ed448 => curve448::generate(),
            _ => (self.generate)(kind),
        }
    }

    /// Loads a PKCS#8 key.
    pub fn load(&self, pkcs8: &[u8]) -> Result<PrivateKey, Refusal> {
        PrivateKey::load(&self.provider, pkcs8)
    }

    /// Answers each share with an ephemeral key of its own. One result for each, in order.
    pub fn agree(&self, batch: &[Agreement<'_>]) -> Vec<Result<CompletedKeyExchange, Refusal>> {
        batch.iter().map(|job| self.agree_one(job)).collect()
    }

    /// Signs each message. One result for each, in order.
    pub fn sign(&self, batch: &[Signing<'_>]) -> Vec<Result<Vec<u8>, Refusal>> {
        let sign = |job: &Signing<'_>| job.key.sign(job.scheme, job.message);
        batch.iter().map(sign).collect()
    }

    fn agree_one(&self, job: &Agreement<'_>) -> Result<CompletedKeyExchange, Refusal> {
        let mut groups = self.provider.kx_groups.iter();
        let group = groups
            .find(|group| u16::from(group.name()) == job.group.code())
            .ok_or(Refusal::Unsupported)?;
        group
            .start_and_complete(job.peer)
            .map_err(|error| match error {
                rustls::Error::PeerMisbehaved(_) => Refusal::BadShare,
                _ => Refusal::Internal,
            })
    }
}

/// Makes an elliptic-curve key with `$library`, which has ring's interface.
#[cfg(any(feature = "aws-lc-rs", feature = "ring"))]
macro_rules! generate_elliptic {
    ($library:ident, $kind:expr) => {{
        use $library::signature::{self, EcdsaKeyPair, Ed25519KeyPair};
        let random = $library::rand::SystemRandom::new();
        let ecdsa = |algorithm| EcdsaKeyPair::generate_pkcs8(algorithm, &random);
        match $kind {
            KeyKind::P256 => ecdsa(&signature::ECDSA_P256_SHA256_ASN1_SIGNING),
            KeyKind::P384 => ecdsa(&signature::ECDSA_P384_SHA384_ASN1_SIGNING),
            KeyKind::Ed25519 => Ed25519KeyPair::generate_pkcs8(&random),
            _ => return Err(Refusal::Unsupported),
        }
        .map(|pkcs8| Buffer::from(pkcs8.as_ref()))
        .map_err(|_| Refusal::Internal)
    }};
}
#[cfg(any(feature = "aws-lc-rs", feature = "ring"))]
use generate_elliptic;
