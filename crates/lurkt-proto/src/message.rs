//! Requests and replies. Handshake messages travel as in TLS, with their four-byte headers.
//!
//! Requests have no `Debug`, because they carry secrets as plain slices.

use alloc::{boxed::Box, string::String, vec::Vec};

use lurkt_evidence::{Evidence, Presentation, Proof, Subject, receipt::Position};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{
    Block, Group, KeyKind, Mode, Nonce, Refusal, Scheme, Suite,
    admin::{Admin, KeyChallenges, Overview, Rules, Secrets, Terms},
    attest::Attest,
    backup::{Page, Restored},
    fleet::{Application, Fleet, Progress},
    link::{Member, PublicKey, Status},
    operate::{Created, Operate, Record, Turn},
    time::{Queries, Reading},
};

/// What an Engine asks of the Service.
#[derive(Clone, Serialize, Deserialize)]
pub enum Request<'a> {
    /// A whole handshake in one call: [`Reply::Handshake`], or [`Reply::Signed`] for a keyless key.
    Handshake(#[serde(borrow)] Handshake<'a>),
    /// Activates the tickets of a handshake that asked for a client certificate. Nobody waits
    /// for its [`Reply::Done`].
    Complete {
        /// The tickets that the handshake issued.
        tickets: Vec<TicketId>,
        /// The transcript hash through the client's Finished.
        hash: Block,
    },
    /// A page of the keys that the caller may use: [`Reply::Keys`]. An empty page is the last.
    Keys {
        /// The last name of the page before, or nothing.
        after: &'a str,
    },
    /// A member's keep-alive: [`Reply::Status`].
    Status,
    /// A TLS 1.2 handshake, for a key that allows it: [`Reply::Signed`].
    Tls12(Tls12<'a>),
    /// The first half of a handshake, for an Engine that cannot know its flight yet:
    /// [`Reply::Opened`]. Local Engines only.
    Open {
        /// The client's side.
        hello: Hello<'a>,
        /// Who makes the ephemeral key.
        exchange: Exchange<'a>,
        /// A PSK identity's index in the ClientHello, and the claim on its ticket.
        resume: Option<(u16, TicketId)>,
    },
    /// The second half: [`Reply::Closed`]. Local Engines only.
    Close {
        /// What [`Reply::Opened`] gave. It works once.
        handle: TicketId,
        /// The same ClientHello again.
        #[serde(with = "serde_bytes")]
        hello: &'a [u8],
        /// The server's flight.
        flight: Flight<'a>,
        /// How many tickets to issue.
        tickets: u8,
    },
    /// Spends a ticket ahead of [`Request::Open`]: [`Reply::Claimed`]. Local Engines only.
    Claim(#[serde(with = "serde_bytes")] &'a [u8]),
    /// The binder that a claimed ticket should have: [`Reply::Binder`]. Local Engines only.
    Binder {
        /// What [`Reply::Claimed`] gave.
        claim: TicketId,
        /// The handshake's suite.
        suite: Suite,
        /// The transcript hash through the truncated ClientHello.
        hash: Block,
    },
    /// A change that only a key's owner may make.
    Admin(Admin<'a>),
    /// What the host of a Service that serves links asks of it.
    Operate(Operate<'a>),
    /// As [`Request::Handshake`], for a client that asks for evidence: [`Reply::Attested`] if the
    /// Service has evidence and the key is in active mode.
    Attested(Handshake<'a>),
    /// A request about evidence.
    Attest(Attest<'a>),
    /// A page of the ACME challenges of the caller's keys: [`Reply::Challenges`].
    Challenges {
        /// The last key of the page before, or nothing.
        after: &'a str,
    },
}

/// What the Service needs to sign a TLS 1.2 ServerKeyExchange.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tls12<'a> {
    /// The name of the key.
    pub key: &'a str,
    /// The pre-image of the server random.
    pub nonce: Nonce,
    /// The ClientHello.
    #[serde(with = "serde_bytes")]
    pub hello: &'a [u8],
    /// The chosen group.
    pub group: Group,
    /// The Engine's key share.
    #[serde(with = "serde_bytes")]
    pub share: &'a [u8],
    /// The chosen signature scheme.
    pub scheme: Scheme,
}

/// Everything that the Service needs to answer a ClientHello.
#[derive(Clone, Serialize, Deserialize)]
pub struct Handshake<'a> {
    /// The client's side.
    #[serde(borrow)]
    pub hello: Hello<'a>,
    /// Who makes the ephemeral key.
    pub exchange: Exchange<'a>,
    /// The server's flight in a full handshake.
    pub full: Flight<'a>,
    /// A ticket to try first. If it is no good, the handshake is a full one.
    pub resumption: Option<Resumption<'a>>,
    /// How many tickets to issue.
    pub tickets: u8,
}

/// The client's hellos and the Engine's choices. The Service writes the ServerHello, and any
/// HelloRetryRequest, from these.
#[derive(Clone, Serialize, Deserialize)]
pub struct Hello<'a> {
    /// The name of the key.
    pub key: &'a str,
    /// The pre-image of the server random.
    pub nonce: Nonce,
    /// The ClientHello that was answered with a HelloRetryRequest, if one was.
    #[serde(with = "serde_bytes")]
    pub retried: Option<&'a [u8]>,
    /// The ClientHello to answer.
    #[serde(with = "serde_bytes")]
    pub message: &'a [u8],
    /// The chosen suite.
    pub suite: Suite,
    /// The chosen group.
    pub group: Group,
}

/// The Engine's part in the key exchange. It must be the one that the key's [`Mode`] names.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Exchange<'a> {
    /// None.
    Active,
    /// The Engine made the ephemeral key and hands over the result.
    Passive {
        /// The server's key share.
        #[serde(with = "serde_bytes")]
        share: &'a [u8],
        /// The shared secret.
        #[serde(with = "serde_bytes")]
        secret: &'a [u8],
    },
    /// The Engine made the ephemeral key and runs the key schedule.
    Keyless {
        /// The server's key share.
        #[serde(with = "serde_bytes")]
        share: &'a [u8],
    },
}

impl Exchange<'_> {
    /// The mode in which an Engine plays this part.
    pub fn mode(&self) -> Mode {
        match self {
            Self::Active => Mode::Active,
            Self::Passive { .. } => Mode::Passive,
            Self::Keyless { .. } => Mode::Keyless,
        }
    }
}

/// What the server sends between ServerHello and CertificateVerify or Finished.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Flight<'a> {
    /// EncryptedExtensions; in a full handshake also any CertificateRequest, and Certificate.
    #[serde(with = "serde_bytes")]
    pub messages: &'a [u8],
    /// The signature scheme of a full handshake.
    pub scheme: Option<Scheme>,
}

/// A ticket that the client offered.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Resumption<'a> {
    /// The index of its PSK identity in the ClientHello.
    pub index: u16,
    /// The Service's part of that identity.
    #[serde(with = "serde_bytes")]
    pub ticket: &'a [u8],
    /// The server's flight if the ticket is accepted.
    pub flight: Flight<'a>,
}

/// The random name of something that the Service stores for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TicketId(#[serde(with = "serde_bytes")] pub [u8; 16]);

/// The Service's part of a PSK identity.
pub type Ticket = ByteBuf;

/// The Service's answer to one [`Request`].
pub type Answer = Result<Reply, Refusal>;

/// A request's result.
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// A whole handshake.
    Handshake(Opening, Closing),
    /// All that a keyless Engine gets.
    Signed(Signature),
    /// The request has no result to give.
    Done,
    /// The caller's keys.
    Keys(Vec<KeyInfo>),
    /// The first half of a handshake, and the handle for the second.
    Opened(Opening, TicketId),
    /// The second half of a handshake.
    Closed(Closing),
    /// The claim on a ticket, if the ticket was good.
    Claimed(Option<TicketId>),
    /// A PSK binder.
    Binder(Block),
    /// The key that was added or changed.
    Key(KeyInfo),
    /// The bytes that an administrator asked for.
    Bytes(ByteBuf),
    /// The answer to a keep-alive.
    Status(Status),
    /// A page of members. An empty page is the last.
    Members(Vec<Member>),
    /// The tenants.
    Names(Vec<String>),
    /// A new state.
    Created(Created),
    /// The Service takes links, under this key.
    Serving(PublicKey),
    /// What a link's turn came to.
    Turn(Turn),
    /// A whole handshake, and the Service's proof for it.
    Attested(Opening, Closing, Box<Proof>),
    /// The evidence for a key, if the Service has it.
    Evidence(Option<Evidence>),
    /// The Service's proof for a link, if it has evidence.
    Presentation(Option<Presentation>),
    /// The attestation key, if there is one.
    Subject(Option<Subject>),
    /// The next attestation key, and an enclave's report of it.
    Prepared(Subject, Option<ByteBuf>),
    /// A key's rules, the position of its next receipt if it has given any in this run, and its URI
    /// if it is in a token.
    Rules(Rules, Option<Position>, Option<String>),
    /// An Engine's terms.
    Terms(Terms),
    /// A recorded handshake's secrets.
    Secrets(Box<Secrets>),
    /// A page of the keys that have ACME challenges. The last page is empty.
    Challenges(Vec<KeyChallenges>),
    /// What the caller's tenant and the operators have decided.
    Overview(Box<Overview>),
    /// A page of a backup.
    Backup(Box<Page>),
    /// What became of a part of a backup.
    Restored(Restored),
    /// Records of a new state.
    Records(Vec<Record>),
    /// The sealed root of a new state or replica, and the Service's public key.
    Root(ByteBuf, PublicKey),
    /// The fleet, if the Service is a replica.
    Fleet(Option<Fleet>),
    /// A request to join a fleet.
    Application(Box<Application>),
    /// How far this replica has come.
    Progress(Progress),
    /// What to send to Roughtime servers.
    Queries(Option<Queries>),
    /// The time that the Service has taken.
    Time(Reading),
}

/// What the Engine needs to send the ServerHello and protect the handshake.
#[derive(Debug, Serialize, Deserialize)]
pub struct Opening {
    /// Whether the ticket was accepted.
    pub resumed: bool,
    /// The server's key share.
    #[serde(with = "serde_bytes")]
    pub share: Vec<u8>,
    /// The handshake traffic secrets, for the transcript through ServerHello.
    pub handshake: Traffic,
}

/// What the Engine needs to finish the handshake.
#[derive(Debug, Serialize, Deserialize)]
pub struct Closing {
    /// The CertificateVerify signature of a full handshake.
    pub signature: Option<Signature>,
    /// The application traffic secrets, for the transcript through the server's Finished.
    pub application: Traffic,
    /// The exporter master secret, for the same transcript.
    pub exporter: Box<Block>,
    /// The tickets to give the client.
    pub tickets: Tickets,
}

/// A pair of traffic secrets. They are boxed, so that moving a reply leaves no copy of them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Traffic {
    /// The transcript hash that they belong to.
    pub hash: Block,
    /// The client's secret.
    pub client: Box<Block>,
    /// The server's secret.
    pub server: Box<Block>,
}

/// A CertificateVerify signature.
#[derive(Debug, Serialize, Deserialize)]
pub struct Signature {
    /// The transcript hash that it covers; in TLS 1.2, the SHA-256 of the signed bytes.
    pub hash: Block,
    /// The signature.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// The tickets of one handshake.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tickets {
    /// The tickets.
    pub issued: Vec<Ticket>,
    /// Their life in seconds.
    pub lifetime: u32,
    /// Whether they need a [`Request::Complete`] before they work.
    pub incomplete: bool,
}

/// The public side of a key. Stored records hold it, so its encoding is part of their format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyInfo {
    /// The name by which requests choose it.
    pub name: String,
    /// Its type and size.
    pub kind: KeyKind,
    /// How much of a handshake the Service keeps from the Engine.
    pub mode: Mode,
    /// Whether it also serves TLS 1.2, for which the Service only signs.
    pub tls12: bool,
    /// Its public key, as a DER SubjectPublicKeyInfo.
    pub spki: Vec<u8>,
    /// Its DER certificates, leaf first. Empty until some are installed.
    pub chain: Vec<Vec<u8>>,
}
