//! A member's Ed25519 key, and the text form of keys: 64 hexadecimal digits.

use std::{fmt, str::FromStr, sync::Arc};

use lurkt_crypto::{Backend, PrivateKey};
use lurkt_proto::{Buffer, link::PublicKey};
use zeroize::Zeroizing;

/// The private key with which a member authenticates to the Service.
#[derive(Clone)]
pub struct Identity {
    seed: Arc<Buffer>,
    pub(super) key: Arc<PrivateKey>,
    public: PublicKey,
}

/// Text that is not a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a key is 64 hexadecimal digits")]
pub struct BadKey;

impl Identity {
    /// Makes a new key.
    pub fn generate() -> std::io::Result<Self> {
        let mut seed = Buffer::default();
        Backend::aws_lc_rs()
            .random(seed.grow(32))
            .map_err(std::io::Error::other)?;
        Self::from_seed(seed).map_err(std::io::Error::other)
    }

    /// The half that the Service is told.
    pub fn public(&self) -> PublicKey {
        self.public
    }

    /// The private key as text, which [`str::parse`] reads back.
    pub fn expose(&self) -> Zeroizing<String> {
        Zeroizing::new(hex::encode(&**self.seed))
    }

    fn from_seed(seed: Buffer) -> Result<Self, BadKey> {
        let mut pkcs8 = Buffer::from(PKCS8_PREFIX);
        pkcs8.extend(&seed);
        let key = Backend::aws_lc_rs().load(&pkcs8).map_err(|_| BadKey)?;
        Ok(Self {
            public: PublicKey::from_spki(key.spki()).ok_or(BadKey)?,
            seed: Arc::new(seed),
            key: Arc::new(key),
        })
    }
}

impl FromStr for Identity {
    type Err = BadKey;

    fn from_str(text: &str) -> Result<Self, BadKey> {
        let mut seed = Buffer::default();
        hex::decode_to_slice(text.trim(), seed.grow(32)).map_err(|_| BadKey)?;
        Self::from_seed(seed)
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Identity({})", format_key(self.public))
    }
}

/// Reads a public key.
pub fn parse_key(text: &str) -> Result<PublicKey, BadKey> {
    hex::FromHex::from_hex(text.trim())
        .map(PublicKey)
        .map_err(|_| BadKey)
}

/// Writes a public key.
pub fn format_key(key: PublicKey) -> String {
    hex::encode(key.0)
}

/// What comes before the seed in an Ed25519 key in PKCS#8 v1 (RFC 8410, 7).
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
