//! Between a Service that serves links and its host, which moves bytes and stores records.
//!
//! The host can read neither. It makes one [`Operate::Init`] for a new state. At each start it
//! sends [`Operate::Unseal`], all records in [`Operate::Load`], and [`Operate::Serve`].

use alloc::{string::String, vec::Vec};

use lurkt_evidence::receipt::Signed;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{Refusal, fleet::Replicate, link::PublicKey};

/// A host's request.
#[derive(Clone, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "requests are not kept")]
pub enum Operate<'a> {
    /// Makes a new state whose first operator has this key: [`Reply::Created`](crate::Reply::Created).
    Init(PublicKey),
    /// Opens a state's root.
    Unseal(#[serde(with = "serde_bytes")] &'a [u8]),
    /// Adds stored records, in any order.
    Load(#[serde(deserialize_with = "crate::list::bounded")] Vec<ByteBuf>),
    /// Checks that the records are a whole state, and starts taking links:
    /// [`Reply::Serving`](crate::Reply::Serving).
    Serve {
        /// What protects the Service, for members to show.
        protection: &'a str,
    },
    /// Gives a link its next bytes, opening it if it is new: [`Reply::Turn`](crate::Reply::Turn).
    /// A link takes one turn at a time.
    Link {
        /// The host's number for the link.
        link: u64,
        /// At most [`LINK_INPUT`](crate::limits::LINK_INPUT) bytes; none after a turn with `more`.
        #[serde(with = "serde_bytes")]
        input: &'a [u8],
    },
    /// Says what became of a turn's record: [`Reply::Turn`](crate::Reply::Turn) for the same link.
    /// No other change can be made until the host has sent this.
    Stored(Stored),
    /// Forgets a link.
    Unlink(u64),
    /// The tenants' names: [`Reply::Names`](crate::Reply::Names).
    Tenants,
    /// A page of a tenant's keys, for watching certificates: [`Reply::Keys`](crate::Reply::Keys).
    Keys {
        /// The tenant.
        tenant: &'a str,
        /// The last name of the page before, or nothing.
        after: &'a str,
    },
    /// Lets the Service wipe what has expired. The host sends it about twice a second.
    Tick,
    /// Says whether the host is failing to store receipts. While it is, their keys are refused.
    HoldReceipts(bool),
    /// Something about a fleet.
    Replicate(#[serde(borrow)] Replicate<'a>),
    /// Adds an encoded [`Change`](crate::change::Change) from a backup to a new state:
    /// [`Reply::Records`](crate::Reply::Records).
    Restore(#[serde(with = "serde_bytes")] &'a [u8]),
    /// Ends that state, giving it this identity as PKCS#8: [`Reply::Root`](crate::Reply::Root).
    Restored(#[serde(with = "serde_bytes")] &'a [u8]),
    /// What to ask the Roughtime servers: [`Reply::Queries`](crate::Reply::Queries). There is
    /// nothing to ask until an answer is due. New queries replace those before.
    AskTime,
    /// One server's answer. The reply is [`Reply::Time`](crate::Reply::Time) once enough agree,
    /// and [`Reply::Done`](crate::Reply::Done) until then.
    TellTime {
        /// The place of its query in the list.
        server: u8,
        /// The datagram.
        #[serde(with = "serde_bytes")]
        packet: &'a [u8],
    },
}

/// A new state.
#[derive(Debug, Serialize, Deserialize)]
pub struct Created {
    /// The Service's identity and the key of its records, sealed.
    pub root: ByteBuf,
    /// The first operator.
    pub record: Record,
    /// The Service's public key.
    pub service: PublicKey,
}

/// An encrypted part of the state, which replaces any other with the same id.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    /// Its name in storage, which says nothing of its content.
    pub id: [u8; 16],
    /// Its content.
    pub bytes: ByteBuf,
    /// The state to which it is a change. A shared store must take it in that state only.
    pub before: Tag,
    /// The state that results.
    pub after: Tag,
}

/// Names one moment of a state, and says nothing of its content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tag(pub [u8; 16]);

/// What became of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stored {
    /// It will survive a crash.
    Durably,
    /// It is in place, but may not survive a crash.
    Unsynced,
    /// Storage is as it was.
    No,
    /// Another replica changed the shared store first.
    Overtaken,
    /// The shared store did not answer. If it took the record, that comes back as any other does.
    Unknown,
}

/// What the host is to do after a link's turn, in the order of these fields.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Turn {
    /// Who is on the link, in the turn in which that becomes known.
    pub peer: Option<Peer>,
    /// What happened, for logs and metrics.
    pub events: Vec<Event>,
    /// Close every link of the member with this id, which the Service no longer serves.
    pub cut: Option<u64>,
    /// Store this, and send [`Operate::Stored`] before the link's next turn.
    pub store: Option<Record>,
    /// Keep these. If that fails, close the link and send nothing.
    pub receipts: Vec<Signed>,
    /// Send these bytes to the peer.
    #[serde(with = "serde_bytes")]
    pub output: Vec<u8>,
    /// Take another turn without input.
    pub more: bool,
    /// Close the link. The Service has forgotten it.
    pub close: bool,
}

/// The member on a link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    /// A number that no other member has had.
    pub id: u64,
    /// Its tenant.
    pub tenant: String,
    /// Its name.
    pub name: String,
    /// Whether it is an administrator, whose requests may take many seconds.
    pub admin: bool,
}

/// Something that a link's peer did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// What it asked for.
    pub action: Action,
    /// The valid name of the key, member or tenant concerned, or nothing.
    pub subject: String,
    /// Why it was refused, if it was.
    pub refusal: Option<Refusal>,
}

named! {
    /// The kind of an [`Event`].
    #[derive(Hash, PartialOrd, Ord)]
    Action {
        /// Opening or keeping a link.
        Link = "link",
        /// A full handshake, or a refused one of any kind.
        Handshake = "handshake",
        /// A resumed handshake.
        Resume = "resume",
        /// Any other request that was refused.
        Request = "request",
        /// Importing a key.
        ImportKey = "key.import",
        /// Generating a key.
        GenerateKey = "key.generate",
        /// Removing a key.
        RemoveKey = "key.remove",
        /// Changing what a key allows or asks for.
        SetKey = "key.set",
        /// Signing a certificate or a request for one.
        SignX509 = "key.sign",
        /// Installing certificates.
        InstallChain = "cert.install",
        /// Adding an Engine.
        AddEngine = "engine.add",
        /// Changing an Engine's grant or policy.
        SetGrant = "engine.set",
        /// Adding an administrator.
        AddAdmin = "admin.add",
        /// Adding a tenant.
        AddTenant = "tenant.add",
        /// Revoking a member.
        Revoke = "revoke",
        /// Getting a recorded handshake's secrets.
        Recover = "key.recover",
        /// Setting or clearing a key's ACME challenges.
        Challenge = "cert.challenge",
        /// Setting a tenant's recovery key.
        SetRecovery = "backup.keygen",
        /// Getting a page of a backup.
        Backup = "backup.create",
        /// Restoring a key or member.
        Restore = "backup.restore",
        /// Admitting a replica.
        AdmitReplica = "replica.admit",
        /// Draining, resuming or removing a replica, or changing who may join.
        SetReplica = "replica.set",
        /// A tenant's consent to replicas.
        AllowReplicas = "replica.allow",
        /// Changing where the time comes from.
        SetTime = "time.set",
    }
}
