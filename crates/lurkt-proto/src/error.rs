//! Why a call failed.

use alloc::string::String;

use lurkt_evidence::{Claim, Refused};
use serde::{Deserialize, Serialize};

/// Why the Service turned a request down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The frame is of another protocol version.
    #[error("the Engine and the Service speak different protocol versions; upgrade the older one")]
    Version,
    /// The request does not decode.
    #[error("the request is malformed")]
    MalformedRequest,
    /// The request is past one of the [limits](crate::limits).
    #[error("the request is over a size limit")]
    TooLarge,
    /// The caller may not make this kind of request.
    #[error("the caller may not make this request")]
    Forbidden,
    /// The caller has no key of that name.
    #[error("there is no key of that name")]
    UnknownKey,
    /// The request's part in the key exchange is not the key's mode.
    #[error("the request is not in the key's mode")]
    WrongMode,
    /// A ClientHello does not parse strictly.
    #[error("the ClientHello is malformed")]
    MalformedHello,
    /// The server's messages are malformed, missing, extra or out of order.
    #[error("the server's flight is malformed")]
    MalformedFlight,
    /// A message has the same extension twice.
    #[error("an extension is repeated")]
    RepeatedExtension,
    /// The ClientHello has two shares for one group, or was retried though it had the share.
    #[error("the client sent a second key share for the group")]
    RepeatedShare,
    /// The server's flight has an extension that does not belong there.
    #[error("the server's flight has a forbidden extension")]
    ForbiddenExtension,
    /// The server's flight accepts 0-RTT data, which freshness does not cover.
    #[error("0-RTT is not allowed")]
    EarlyData,
    /// The client did not offer to resume with a fresh key exchange.
    #[error("resumption without a key exchange is not allowed")]
    PskOnly,
    /// The version, suite, group, scheme, protocol, PSK or extension is not one that the client offered.
    #[error("the Engine chose something that the client did not offer")]
    NotOffered,
    /// The key cannot sign with that scheme.
    #[error("the signature scheme does not fit the key")]
    WrongScheme,
    /// The leaf certificate is for another key.
    #[error("the certificate is not the key's")]
    WrongCertificate,
    /// A key share is not valid in its group.
    #[error("the key share is invalid")]
    BadShare,
    /// The client does not know the ticket's PSK.
    #[error("the PSK binder is wrong")]
    BadBinder,
    /// The handle or claim is spent, expired or for another handshake.
    #[error("the handle is not valid for this handshake")]
    BadHandle,
    /// This build of the Service lacks the algorithm.
    #[error(
        "this Service lacks the algorithm (Ed448 and X448 need the `curve448` feature; generating RSA keys needs the isolated host)"
    )]
    Unsupported,
    /// The private key does not load.
    #[error("the private key is damaged or of an unsupported type")]
    BadKey,
    /// This host has no sealing key.
    #[error("only an enclave can seal keys")]
    NoSealing,
    /// A sealed blob does not open.
    #[error(
        "the sealed data is damaged, or was sealed on another processor, by another signer, or by an enclave with another debug setting"
    )]
    BadSeal,
    /// A sealed blob is from a later version.
    #[error("the data was sealed by a newer enclave or microcode; upgrade to that version again")]
    SealedByNewer,
    /// The key does not serve TLS 1.2.
    #[error("the key does not serve TLS 1.2; allow it with `lurkt key set NAME --tls12 true`")]
    Tls12,
    /// The link's peer is not a member, or has been revoked.
    #[error("this credential is unknown to the Service or has been revoked")]
    Unauthorised,
    /// The link's TLS failed.
    #[error("the peer does not speak the link's TLS")]
    BadLink,
    /// The Engine is over its rate.
    #[error("the Engine is over its rate; raise it with `lurkt engine set`")]
    RateLimited,
    /// Another change is being stored, or links have used up their share of memory.
    #[error("the Service is busy; try again")]
    Busy,
    /// There are too many keys, members, tenants or links of one member.
    #[error("the limit on keys, members, tenants or one member's links is reached")]
    Quota,
    /// The tenant has used up its share of the Service's memory.
    #[error(
        "the tenant's share of the Service's memory is full; remove keys, or build the enclave with a larger --heap"
    )]
    NoRoom,
    /// The tenant has no such member.
    #[error("there is no such Engine or administrator")]
    UnknownMember,
    /// There is no such tenant.
    #[error("there is no such tenant")]
    UnknownTenant,
    /// Another member has that public key.
    #[error("another member has that public key; make a new one")]
    KeyTaken,
    /// An administrator tried to revoke itself.
    #[error("an administrator cannot revoke itself; add another, and revoke with that one")]
    RevokesSelf,
    /// The host could not store a change.
    #[error(
        "the change could not be stored; see the Service's log, free some disk space, and repeat it"
    )]
    NotStored,
    /// The Service has not been given its state.
    #[error("the Service has not loaded its state")]
    NoState,
    /// A stored record does not open.
    #[error("a record is damaged, repeated, from another state or from a newer version")]
    BadRecord,
    /// The stored records are not one whole state.
    #[error("a record is missing or out of date; restore the whole state folder from one moment")]
    IncompleteState,
    /// The name is empty, too long or has other characters.
    #[error("a name takes 1 to 64 letters, digits, `.`, `_` or `-`")]
    BadName,
    /// Something of that name exists.
    #[error("that name is taken; choose another")]
    NameTaken,
    /// The source of randomness or the signer failed.
    #[error("a cryptographic operation failed inside the Service")]
    Internal,
    /// The host wrote a change, but could not make it durable.
    #[error("the change is in effect, but may not survive a crash; see the Service's log")]
    NotSynced,
    /// The Engine's evidence does not meet its policy or the key's.
    #[error("this Engine's evidence is not accepted: {0}")]
    Evidence(Claim),
    /// Receipts need an attestation key.
    #[error("the Service has no evidence with which to sign receipts; serve with --attest")]
    NoEvidence,
    /// The root of trust wants an enclave's report.
    #[error(
        "only an enclave can be quoted by this root of trust; use the SGX host, or another root"
    )]
    NoReport,
    /// The Service does not see the secrets of all of this key's connections.
    #[error("only a key in active mode, without TLS 1.2, can be accountable")]
    NotAccountable,
    /// The escrow does not open.
    #[error(
        "the secrets are gone: the window has passed or changed, the Service has restarted, or the receipt is not this key's"
    )]
    NotRecoverable,
    /// The key gives receipts, and the host cannot store them.
    #[error("the Service cannot store this key's receipts; make room in its receipts folder")]
    NotRecorded,
    /// The tenant has no recovery key.
    #[error("the tenant has no recovery key; make one with `lurkt backup keygen`")]
    NoRecoveryKey,
    /// A recovery key is replaced only with the one before, or by giving that up.
    #[error("the tenant has another recovery key; give that one too, or say that it is lost")]
    OtherRecoveryKey,
    /// The Service is no replica.
    #[error("this Service is not a replica; serve it with --store")]
    NoFleet,
    /// There is no such replica or applicant.
    #[error("there is no such replica or applicant; see `lurkt replica list`")]
    UnknownReplica,
    /// A fleet copies every key.
    #[error(
        "a key that never leaves cannot be in a fleet, whose replicas have every key; keep it in a Service without --store"
    )]
    WouldLeave,
    /// A tenant's keys go into a fleet only with its consent.
    #[error(
        "a tenant's keys go to replicas only once its administrator has run `lurkt replica allow`"
    )]
    NoConsent,
    /// The replica has been drained or removed.
    #[error("this replica has been drained")]
    Drained,
    /// The replica may have missed a revocation.
    #[error("this replica has been cut off from its store for too long")]
    Stale,
    /// The shared store did not answer.
    #[error(
        "the replicas' store did not answer, so the change may not have been made; repeat it when the store is back"
    )]
    NoStore,
    /// The Engine's grant has run out.
    #[error("this Engine's grant has expired; renew it with `lurkt engine set NAME --expires`")]
    Expired,
    /// The Service wants signed time.
    #[error("the Service has no recent answer from its Roughtime servers; see `lurkt time show`")]
    NoTime,
    /// A Roughtime answer does not verify, or a policy for them cannot be met.
    #[error("the Roughtime answer or the list of servers is not valid")]
    BadTime,
    /// The token did not give the key or the signature.
    #[error(
        "the PKCS#11 token did not give the key or its signature; check the URI, and see the Service's log"
    )]
    Token,
    /// The host has given the tenant no such token.
    #[error("the Service has no such PKCS#11 token for this tenant; add it to its configuration")]
    NoToken,
}

/// Why a call to the Service brought no [`Reply`](crate::Reply).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// The Service answered no.
    #[error("the Service refused: {0}")]
    Refused(#[from] Refusal),
    /// Too many calls are waiting.
    #[error("the Service is busy: its queue is full")]
    Busy,
    /// No answer came in time.
    #[error("the Service did not answer in time")]
    Timeout,
    /// The Service is not running or cannot be reached.
    #[error("the Service is unavailable: {0}")]
    Unavailable(String),
    /// The answer does not decode, or is not for this request.
    #[error("the Service's answer does not fit the request")]
    BadReply,
    /// The Service's evidence does not meet the caller's policy.
    #[error("the Service is not the expected one: {0}")]
    Unattested(#[from] Refused),
}
