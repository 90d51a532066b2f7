//! Key agreement and signing for the lurkt Crypto Service.
//!
//! A [`Backend`] takes the operations of a whole batch at once. It is built from a rustls
//! [`CryptoProvider`], whose groups and signers do the arithmetic. With the feature
//! `multi-buffer`, the aws-lc-rs backend gives what it can of a batch to Intel's crypto_mb.

#![no_std]

extern crate alloc;

#[cfg(feature = "aws-lc-rs")]
mod aws_lc;
#[cfg(feature = "curve448")]
pub mod curve448;
pub mod envelope;
#[cfg(feature = "ring")]
mod hybrid;
mod key;
#[cfg(feature = "multi-buffer")]
mod multi_buffer;
pub mod parcel;
#[cfg(feature = "ring")]
mod ring_backend;
mod token;

use alloc::{sync::Arc, vec::Vec};

use lurkt_proto::{Buffer, Group, KeyKind, Refusal, Scheme};
pub use rustls::crypto::CompletedKeyExchange;
use rustls::crypto::{CryptoProvider, SupportedKxGroup};

pub use key::PrivateKey;
pub use token::Tokens;

/// A cryptographic library.
#[derive(Clone)]
pub struct Backend {
    provider: Arc<CryptoProvider>,
    generate: fn(KeyKind) -> Result<Buffer, Refusal>,
    tokens: Option<Arc<dyn Tokens>>,
    #[cfg(feature = "multi-buffer")]
    vector: Option<multi_buffer::Vector>,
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
            tokens: None,
            #[cfg(feature = "multi-buffer")]
            vector: None,
        }
    }

    /// Lets it use keys in these tokens.
    #[must_use]
    pub fn with_tokens(mut self, tokens: Arc<dyn Tokens>) -> Self {
        self.tokens = Some(tokens);
        self
    }

    /// The library as a rustls provider, with every group and key type of this backend.
    pub fn provider(&self) -> &Arc<CryptoProvider> {
        &self.provider
    }

    /// Whether batches run on crypto_mb, which takes a processor with AVX-512 IFMA.
    #[cfg(feature = "multi-buffer")]
    pub fn is_multi_buffer(&self) -> bool {
        self.vector.is_some()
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
        let key = PrivateKey::load(&self.provider, pkcs8)?;
        #[cfg(feature = "multi-buffer")]
        if self.vector.is_some() {
            return Ok(key.with_vector(pkcs8));
        }
        Ok(key)
    }

    /// Finds or makes a key in a token, as [`Tokens::key`] does.
    pub fn load_from_token(
        &self,
        tenant: &str,
        uri: &str,
        generate: Option<KeyKind>,
    ) -> Result<PrivateKey, Refusal> {
        let tokens = self.tokens.as_ref().ok_or(Refusal::NoToken)?;
        PrivateKey::new(tokens.key(tenant, uri, generate)?, Refusal::Token)
    }

    /// Answers each share with an ephemeral key of its own. One result for each, in order.
    pub fn agree(&self, batch: &[Agreement<'_>]) -> Vec<Result<CompletedKeyExchange, Refusal>> {
        let agree = |job: &Agreement<'_>| self.agree_one(job);
        #[cfg(feature = "multi-buffer")]
        if let Some(vector) = &self.vector {
            return vector.agree(batch).finish(agree);
        }
        batch.iter().map(agree).collect()
    }

    /// Signs each message. One result for each, in order.
    pub fn sign(&self, batch: &[Signing<'_>]) -> Vec<Result<Vec<u8>, Refusal>> {
        let sign = |job: &Signing<'_>| job.key.sign(job.scheme, job.message);
        #[cfg(feature = "multi-buffer")]
        if let Some(vector) = &self.vector {
            return vector.sign(batch).finish(sign);
        }
        batch.iter().map(sign).collect()
    }

    fn group(&self, group: Group) -> Result<&'static dyn SupportedKxGroup, Refusal> {
        let mut groups = self.provider.kx_groups.iter().copied();
        let found = groups.find(|own| u16::from(own.name()) == group.code());
        found.ok_or(Refusal::Unsupported)
    }

    fn agree_one(&self, job: &Agreement<'_>) -> Result<CompletedKeyExchange, Refusal> {
        self.group(job.group)?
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
