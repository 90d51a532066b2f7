//! Requests that only a key's owner may make. None gives a private key back, but for a backup,
//! which is encrypted to the owner's recovery key.

use alloc::{string::String, vec::Vec};
use core::num::NonZeroU32;

use lurkt_evidence::Policy;
use serde::{Deserialize, Serialize};

use crate::{
    Block, KeyKind, Mode,
    backup::{Cursor, Previous, Recovery},
    change::ServiceSettings,
    fleet::Standing,
    link::{Grant, PublicKey, Role},
    time::{Reading, TimePolicy},
};

/// A request of a tenant's administrator, or of the host about its own keys.
#[derive(Clone, Serialize, Deserialize)]
pub enum Admin<'a> {
    /// Adds a key: [`Reply::Key`](crate::Reply::Key).
    AddKey {
        /// A name that no key has yet.
        name: &'a str,
        /// The key's mode, for as long as it exists.
        mode: Mode,
        /// Whether the key also serves TLS 1.2.
        tls12: bool,
        /// Where the key comes from.
        source: KeySource<'a>,
        /// Its DER certificates, leaf first, or none yet.
        #[serde(deserialize_with = "crate::list::bounded")]
        chain: Vec<Vec<u8>>,
    },
    /// Replaces a key's certificates: [`Reply::Key`](crate::Reply::Key).
    InstallChain {
        /// The key.
        name: &'a str,
        /// DER certificates, leaf first.
        #[serde(deserialize_with = "crate::list::bounded")]
        chain: Vec<Vec<u8>>,
    },
    /// Signs the body of a certificate or certificate request:
    /// [`Reply::Bytes`](crate::Reply::Bytes).
    SignX509 {
        /// The key.
        name: &'a str,
        /// A DER `TBSCertificate` (version 3) or `CertificationRequestInfo`.
        #[serde(with = "serde_bytes")]
        body: &'a [u8],
    },
    /// One key: [`Reply::Key`](crate::Reply::Key).
    Key {
        /// The key.
        name: &'a str,
    },
    /// Allows or forbids TLS 1.2: [`Reply::Key`](crate::Reply::Key). On a link only, as are the
    /// requests down to [`Self::Tenants`].
    AllowTls12 {
        /// The key.
        name: &'a str,
        /// Whether it serves TLS 1.2 from now on.
        tls12: bool,
    },
    /// Destroys a key.
    RemoveKey {
        /// The key.
        name: &'a str,
    },
    /// Adds an Engine or administrator to the caller's tenant.
    AddMember {
        /// A name that is new, or a revoked member's.
        name: &'a str,
        /// A key that no other member has.
        key: PublicKey,
        /// What it may do.
        role: Role,
    },
    /// Changes what an Engine may use, on its open links too.
    SetGrant {
        /// The Engine.
        name: &'a str,
        /// Its new grant.
        grant: Grant,
    },
    /// Revokes a member. That holds from this moment, even if it then cannot be stored.
    Revoke {
        /// Another tenant than the caller's, for an operator. That tenant can then add no member
        /// until the Service restarts.
        tenant: Option<&'a str>,
        /// The member.
        name: &'a str,
    },
    /// A page of members: [`Reply::Members`](crate::Reply::Members).
    Members {
        /// Another tenant than the caller's, for an operator.
        tenant: Option<&'a str>,
        /// The last name of the page before, or nothing.
        after: &'a str,
    },
    /// Creates a tenant with its first administrator. Operators only.
    AddTenant {
        /// A name that no tenant has had.
        tenant: &'a str,
        /// The administrator's name.
        admin: &'a str,
        /// The administrator's key.
        key: PublicKey,
    },
    /// The tenants: [`Reply::Names`](crate::Reply::Names). Operators only.
    Tenants,
    /// Seals a key, its mode and its TLS 1.2 setting for the host to store:
    /// [`Reply::Bytes`](crate::Reply::Bytes).
    Seal {
        /// The key.
        name: &'a str,
    },
    /// Ends the host's right to make these requests, for the life of the Service.
    Lock,
    /// As [`Self::AddKey`], for a key that has rules from its first moment. On a link only, as are
    /// all requests below.
    AddKeyWith(NewKey<'a>, Rules),
    /// Changes one of a key's rules, for open links too.
    SetRule {
        /// The key.
        name: &'a str,
        /// The rule's new value.
        rule: Rule,
    },
    /// A key's rules: [`Reply::Rules`](crate::Reply::Rules).
    Rules {
        /// The key.
        name: &'a str,
    },
    /// As [`Self::AddMember`], for an Engine that is served only on terms.
    AddEngine {
        /// A name that is new, or a revoked member's.
        name: &'a str,
        /// A key that no other member has.
        key: PublicKey,
        /// What it may use.
        grant: Grant,
        /// Its terms.
        terms: Terms,
    },
    /// Changes what an Engine must prove, on its open links too.
    SetPolicy {
        /// The Engine.
        name: &'a str,
        /// What it must prove, if anything.
        policy: Option<Policy>,
    },
    /// Changes when an Engine's grant ends, on its open links too.
    SetExpiry {
        /// The Engine.
        name: &'a str,
        /// As [`Terms::expires`].
        expires: Option<u64>,
    },
    /// An Engine's terms: [`Reply::Terms`](crate::Reply::Terms).
    Terms {
        /// The Engine.
        name: &'a str,
    },
    /// The secrets of a handshake of an accountable key: [`Reply::Secrets`](crate::Reply::Secrets).
    Recover {
        /// The key.
        name: &'a str,
        /// The `escrow` of the handshake's receipt.
        #[serde(with = "serde_bytes")]
        escrow: &'a [u8],
    },
    /// Replaces the ACME challenges that Engines answer with a key.
    SetChallenges {
        /// The key.
        name: &'a str,
        /// Up to [`CHALLENGES`](crate::limits::CHALLENGES), or none.
        #[serde(deserialize_with = "crate::list::bounded")]
        challenges: Vec<Challenge>,
    },
    /// What the tenant and the operators have decided: [`Reply::Overview`](crate::Reply::Overview).
    Overview,
    /// Sets the key to which the tenant's backups are encrypted.
    SetRecovery(Recovery, #[serde(borrow)] Previous<'a>),
    /// The first page of a backup, or a later one: [`Reply::Backup`](crate::Reply::Backup).
    Backup(Option<Cursor>),
    /// Brings back one of the tenant's keys or members, but replaces nothing and undoes no
    /// revocation: [`Reply::Restored`](crate::Reply::Restored). An operator may also give any
    /// tenant's revoked member.
    Restore {
        /// An encoded [`Change`](crate::change::Change).
        #[serde(with = "serde_bytes")]
        change: &'a [u8],
        /// Whether to bring a key back even if it has been removed.
        removed: bool,
    },
    /// Lets the tenant's keys be in a fleet, whose operators choose the replicas. This is for good.
    AllowReplicas,
    /// The fleet: [`Reply::Fleet`](crate::Reply::Fleet).
    Fleet,
    /// A waiting application: [`Reply::Application`](crate::Reply::Application). Operators only, as
    /// are all requests below.
    Applicant {
        /// Its id.
        id: &'a str,
    },
    /// Admits an applicant, which then gets every key.
    Admit {
        /// Its id.
        id: &'a str,
    },
    /// Drains, resumes or removes a replica.
    SetStanding {
        /// Its id.
        id: &'a str,
        /// What it is to do.
        standing: Standing,
    },
    /// Sets the evidence with which a replica joins without approval.
    SetAdmission(Option<Policy>),
    /// Sets where the time comes from.
    SetTime(Option<TimePolicy>),
    /// For any administrator, a page of the keys that [never leave](Rules::never_leaves):
    /// [`Reply::Names`](crate::Reply::Names).
    NeverLeaving {
        /// The last name of the page before, or nothing.
        after: &'a str,
    },
}

/// On what terms an Engine is served. Stored records hold it, so its encoding is part of their format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// What it must prove.
    pub policy: Option<Policy>,
    /// When its grant ends, in seconds since the Unix epoch.
    pub expires: Option<u64>,
}

/// The answer to one TLS-ALPN-01 challenge (RFC 8737). Stored records hold it, so its encoding is
/// part of their format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Challenge {
    /// The server name for which it is the answer.
    pub name: String,
    /// A DER certificate of the key.
    #[serde(with = "serde_bytes")]
    pub certificate: Vec<u8>,
}

/// The challenges of one key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyChallenges {
    /// The key.
    pub key: String,
    /// Its challenges.
    pub challenges: Vec<Challenge>,
}

/// What a tenant and the operators have decided.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overview {
    /// The [fingerprint](Recovery::fingerprint) of the tenant's recovery key.
    pub recovery: Option<[u8; 32]>,
    /// Whether the tenant's keys may be in a fleet.
    pub replicas: bool,
    /// The operators' settings.
    pub service: ServiceSettings,
    /// The Service's time.
    pub time: Reading,
}

/// A key to add.
#[derive(Clone, Serialize, Deserialize)]
pub struct NewKey<'a> {
    /// A name that no key has yet.
    pub name: &'a str,
    /// The key's mode, for as long as it exists.
    pub mode: Mode,
    /// Whether the key also serves TLS 1.2.
    pub tls12: bool,
    /// Where the key comes from.
    pub source: KeySource<'a>,
    /// Its DER certificates, leaf first, or none yet.
    #[serde(deserialize_with = "crate::list::bounded")]
    pub chain: Vec<Vec<u8>>,
}

/// What a key's owner has asked of its use. Stored records hold it, so its encoding is part of
/// their format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    /// What record is made of each handshake.
    pub receipts: Receipts,
    /// What any Engine must prove to use the key, besides its own policy.
    pub engines: Option<Policy>,
    /// Whether it stays out of backups and fleets.
    pub never_leaves: bool,
}

/// One of [`Rules`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rule {
    /// [`Rules::receipts`].
    Receipts(Receipts),
    /// [`Rules::engines`].
    Engines(Option<Policy>),
    /// [`Rules::never_leaves`], which cannot be turned off again.
    NeverLeaves,
}

/// What record is made of each handshake of a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Receipts {
    /// None.
    #[default]
    Off,
    /// A chained receipt, signed with the attestation key. Without one, handshakes are refused.
    On,
    /// That, and the key's owner can get the connection's secrets from it. Forward secrecy then
    /// starts up to two windows after the handshake.
    Accountable {
        /// For how many seconds, up to [`WINDOW`](crate::limits::WINDOW).
        window: NonZeroU32,
    },
}

/// The secrets of one connection, as a key log has them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Secrets {
    /// The ClientHello's random.
    pub client_random: [u8; 32],
    /// `client_handshake_traffic_secret`
    pub client_handshake: Block,
    /// `server_handshake_traffic_secret`
    pub server_handshake: Block,
    /// `client_application_traffic_secret_0`
    pub client_traffic: Block,
    /// `server_application_traffic_secret_0`
    pub server_traffic: Block,
    /// `exporter_master_secret`
    pub exporter: Block,
}

/// Where a new key comes from.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum KeySource<'a> {
    /// The Service makes it.
    Generate(KeyKind),
    /// A DER PKCS#8 key that includes its public half.
    Pkcs8(#[serde(with = "serde_bytes")] &'a [u8]),
    /// What [`Admin::Seal`] gave for a key of the same mode.
    Sealed(#[serde(with = "serde_bytes")] &'a [u8]),
    /// A PKCS#11 token that the host has given to the tenant, where the key stays.
    Token {
        /// The key's URI (RFC 7512).
        uri: &'a str,
        /// The kind of key that the token is to make, unless it has the key already.
        generate: Option<KeyKind>,
    },
}

/// What is fixed when a Service starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// How many PSKs the store holds. Zero turns off the Service's tickets.
    pub ticket_capacity: u32,
    /// A ticket's life in seconds, up to [`TICKET_LIFETIME`](crate::limits::TICKET_LIFETIME).
    pub ticket_lifetime: u32,
    /// Whether tickets carry their own PSK, encrypted. Such a ticket takes no room, and works
    /// until it expires, not only once.
    pub stateless_tickets: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            ticket_capacity: 1 << 16,
            ticket_lifetime: 6 * 60 * 60,
            stateless_tickets: false,
        }
    }
}
