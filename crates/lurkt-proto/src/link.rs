//! The link: TLS 1.3 with raw Ed25519 keys on both sides, which ends inside the Service.
//!
//! It carries request frames one way and answer frames the other. A peer that the Service does
//! not know gets one answer with id 0 that says so, and then the link closes.

use alloc::{string::String, vec::Vec};

use serde::{Deserialize, Serialize};

/// The link's ALPN protocol.
pub const PROTOCOL: &[u8] = b"lurkt/1";

/// The tenant of the Service's operators.
pub const OPERATOR_TENANT: &str = "default";

/// An Ed25519 public key, by which the Service and its members know each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PublicKey(#[serde(with = "serde_bytes")] pub [u8; 32]);

impl PublicKey {
    /// The key in a DER SubjectPublicKeyInfo, if it is an Ed25519 key.
    pub fn from_spki(spki: &[u8]) -> Option<Self> {
        Some(Self(spki.strip_prefix(SPKI_PREFIX)?.try_into().ok()?))
    }
}

/// What comes before the key in an Ed25519 SubjectPublicKeyInfo (RFC 8410, 4).
const SPKI_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

/// An Engine or administrator of one tenant. Stored records hold it, so its encoding is part of
/// their format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Its tenant.
    pub tenant: String,
    /// Its name, which is unique in the tenant.
    pub name: String,
    /// The key with which it authenticates.
    pub key: PublicKey,
    /// What it may do.
    pub role: Role,
    /// Whether it has been revoked, after which it may do nothing.
    pub revoked: bool,
}

/// What a member may do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// Manage its tenant's keys and members. In [`OPERATOR_TENANT`], also create tenants and
    /// revoke their members, but never reach their keys.
    Admin,
    /// Make handshakes.
    Engine(Grant),
}

/// What an Engine may use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// The names of its keys, or `None` for all of its tenant's, now and later.
    #[serde(deserialize_with = "crate::list::optional")]
    pub keys: Option<Vec<String>>,
    /// The most handshakes a second, in bursts of up to one second's worth, or `None` for no limit.
    pub rate: Option<core::num::NonZeroU32>,
}

/// The answer to a keep-alive.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// The caller's tenant.
    pub tenant: String,
    /// The caller's name.
    pub name: String,
    /// Whether the caller is an administrator.
    pub admin: bool,
    /// Changes whenever the tenant's keys or the caller's grant do.
    pub generation: u64,
    /// What protects the Service's keys, by its host's word.
    pub protection: String,
}
