//! The parts of a state. Records and backups hold them, so their encoding is a stored format.

use alloc::vec::Vec;

use lurkt_evidence::Policy;
use serde::{Deserialize, Serialize};

use crate::{
    Buffer, KeyInfo,
    admin::{Challenge, Rules, Terms},
    backup::Recovery,
    fleet::Replica,
    frame,
    link::{Member, OPERATOR_TENANT},
    time::TimePolicy,
};

/// The new content of one part of a state. It has no `Debug`, because it may hold a private key.
#[derive(Serialize, Deserialize)]
pub enum Change<'a> {
    /// A key.
    Key(#[serde(borrow)] StoredKey<'a>),
    /// A key that has been removed.
    NoKey {
        /// Its tenant.
        tenant: &'a str,
        /// Its name.
        name: &'a str,
    },
    /// A member, revoked or not.
    Member {
        /// A number that no other member has had.
        id: u64,
        /// The member.
        member: Member,
        /// On what terms it is served.
        terms: Terms,
    },
    /// What a tenant has decided.
    Tenant {
        /// The tenant.
        tenant: &'a str,
        /// Its decisions.
        settings: TenantSettings,
    },
    /// What the operators have decided.
    Service(ServiceSettings),
    /// A replica that has been admitted.
    Replica(Replica),
}

impl Change<'_> {
    /// The version of this encoding.
    pub const VERSION: u8 = 2;

    /// The change in the present encoding.
    pub fn encode(&self) -> Buffer {
        let mut encoded = Buffer::default();
        frame::encode(&mut encoded, self);
        encoded
    }

    /// A change that was encoded in `version`, in the present encoding. A false version leaves it
    /// too long or too short to decode.
    pub fn upgrade(version: u8, encoded: &[u8]) -> Option<Buffer> {
        let mut change = Buffer::from(encoded);
        match (version, encoded.first()) {
            // Version 1 lacks the fields after `secret` and after `member`.
            (1, Some(0)) => frame::encode(&mut change, &Particulars::default()),
            (1, Some(2)) => frame::encode(&mut change, &Terms::default()),
            (1, Some(1)) | (Self::VERSION, _) => {}
            _ => return None,
        }
        Some(change)
    }

    /// The tenant, kind and name of the part.
    pub fn subject(&self) -> [&str; 3] {
        match self {
            Self::Key(key) => [key.tenant, "key", &key.info.name],
            Self::NoKey { tenant, name } => [tenant, "key", name],
            Self::Member { member, .. } => [&member.tenant, "member", &member.name],
            Self::Tenant { tenant, .. } => [tenant, "settings", "tenant"],
            Self::Service(_) => [OPERATOR_TENANT, "settings", "service"],
            Self::Replica(replica) => [OPERATOR_TENANT, "replica", &replica.id],
        }
    }
}

/// A key with all that is known of it.
#[derive(Serialize, Deserialize)]
pub struct StoredKey<'a> {
    /// Its tenant.
    pub tenant: &'a str,
    /// What Engines see of it.
    pub info: KeyInfo,
    /// The key as PKCS#8, or its URI if it is [in a token](Particulars::in_token).
    #[serde(with = "serde_bytes")]
    pub secret: &'a [u8],
    /// The rest.
    pub particulars: Particulars,
}

/// What a state knows of a key besides its [`KeyInfo`] and its secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Particulars {
    /// What its owner has asked of its use.
    pub rules: Rules,
    /// Whether it is in a PKCS#11 token.
    pub in_token: bool,
    /// The tenant's [`TenantSettings::epoch`] when the key was added.
    pub epoch: u32,
    /// The ACME challenges that Engines are to answer with it.
    #[serde(deserialize_with = "crate::list::bounded")]
    pub challenges: Vec<Challenge>,
}

/// What a tenant has decided about where its keys may go.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TenantSettings {
    /// To whom its backups are encrypted.
    pub recovery: Option<Recovery>,
    /// How often a recovery key has been replaced without the one before. Backups have only the
    /// keys of the present epoch, so that a stolen credential cannot export the others.
    pub epoch: u32,
    /// Whether it trusts the replicas that the operators admit. That cannot be taken back.
    pub replicas: bool,
}

/// What the operators have decided.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServiceSettings {
    /// Where the time comes from, if not from the host.
    pub time: Option<TimePolicy>,
    /// The evidence with which a replica joins without approval.
    pub admission: Option<Policy>,
}
