//! Backups: pages of a state, encrypted inside the Service to its tenants' recovery keys.
//!
//! A tenant's backup has its own keys and members. An operator's also has the Service's identity
//! and settings, every tenant's members, and each other tenant's own backup, which only that
//! tenant can open.

use alloc::{string::String, vec::Vec};

use lurkt_evidence::sha256;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{link::PublicKey, operate::Tag};

/// The public half of a recovery key. The Service shows it to nobody, so a page that opens was
/// made by the Service or by the key's holder.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recovery {
    /// A client's key share for X25519MLKEM768.
    #[serde(with = "serde_bytes")]
    pub share: Vec<u8>,
    /// The SHA-256 of a secret in the private half, which it takes to replace this key.
    pub lock: [u8; 32],
}

impl Recovery {
    /// What names the key in public.
    pub fn fingerprint(&self) -> [u8; 32] {
        sha256(&[b"lurkt recovery key 1\0", &self.share[..]].concat())
    }

    /// The context of the parcels that are sealed to this key.
    pub fn context(&self) -> Vec<u8> {
        [b"lurkt backup 1\0", &self.lock[..]].concat()
    }
}

/// What a new recovery key says about the one before.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Previous<'a> {
    /// There is none.
    None,
    /// This is the secret behind its [`lock`](Recovery::lock).
    Unlocked(#[serde(with = "serde_bytes")] &'a [u8]),
    /// It is lost. The keys that exist now are left out of all later backups.
    Lost,
}

/// Where a page starts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    /// The tenant. A page is about one only.
    pub tenant: String,
    /// The section and name of the last part before the page, unless it is the tenant's first.
    pub after: Option<(Section, String)>,
}

/// A kind of part of a tenant, in the order of a backup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Section {
    /// Settings, which come first.
    Settings,
    /// Engines and administrators.
    Members,
    /// Keys.
    Keys,
    /// The names of removed keys.
    Removed,
}

/// A page, as the administrator who asked for it gets it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Page {
    /// A parcel of [`Contents`] for that administrator's recovery key.
    pub own: ByteBuf,
    /// On a page about another tenant that has a recovery key, a parcel for that key.
    pub tenants: Option<ByteBuf>,
    /// The state that it is from. A backup whose pages differ in this must be made again.
    pub state: Tag,
    /// Where the next page starts.
    pub next: Option<Cursor>,
    /// The keys that are in neither parcel.
    pub omitted: Vec<Omission>,
}

/// What a parcel of a backup holds. It has no `Debug`, because it holds private keys.
#[derive(Serialize, Deserialize)]
pub struct Contents<'a> {
    /// The [version](crate::change::Change::VERSION) of `changes`.
    pub version: u8,
    /// The Service.
    pub service: PublicKey,
    /// Its private key as PKCS#8, on the first page of an operator's backup.
    #[serde(borrow)]
    pub identity: Option<&'a [u8]>,
    /// The tenant whose recovery key opens this.
    pub owner: &'a str,
    /// As [`Page::state`].
    pub state: Tag,
    /// When the page was made, in milliseconds since the Unix epoch.
    pub time: u64,
    /// Whether it is the first page for its owner.
    pub first: bool,
    /// Where it starts.
    pub from: Cursor,
    /// Where its owner's next page starts.
    pub next: Option<Cursor>,
    /// The SHA-256 of [`Page::tenants`], in [`Page::own`].
    pub enclosed: Option<[u8; 32]>,
    /// The keys that were left out.
    pub omitted: Vec<Omission>,
    /// Encoded [`Change`](crate::change::Change)s.
    #[serde(borrow)]
    pub changes: Vec<&'a [u8]>,
}

/// A key that a backup does not have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Omission {
    /// Its tenant.
    pub tenant: String,
    /// Its name, which only that tenant is told.
    pub key: Option<String>,
    /// Why.
    pub reason: Reason,
}

/// Why a backup does not have a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    /// It is marked as never leaving.
    NeverLeaves,
    /// It is older than the loss of a recovery key.
    LostRecoveryKey,
    /// Its tenant has no recovery key.
    NoRecoveryKey,
}

/// What became of one part of a backup in a running Service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Restored {
    /// It was missing, and is back.
    Added,
    /// The backup has the member as revoked, and now the Service has too.
    Revoked,
    /// The Service has it. The Service's certificates, rules and grants stand.
    Present,
    /// The Service has another key or member of that name, or has the member's public key under
    /// another name. That stands.
    Differs,
    /// The Service has removed the key or revoked the member. That stands.
    Gone,
}
