//! Sizes past which the Service refuses a request.

/// The most bytes in one frame: two ClientHellos and a server flight of TLS's largest size.
pub const FRAME: usize = 256 * 1024;

/// The most requests in one batch. This bounds how long the first of them waits for the last.
pub const BATCH_REQUESTS: usize = 64;

/// The most bytes in one batch of requests.
pub const BATCH_BYTES: usize = 2 * FRAME;

/// The most tickets that one handshake may issue.
pub const TICKETS: u8 = 8;

/// The longest life of a ticket, in seconds (RFC 8446, 4.6.1).
pub const TICKET_LIFETIME: u32 = 7 * 24 * 60 * 60;

/// The most items in a request's list. A request with more does not decode.
pub const LIST: usize = 8 * 1024;

/// The most bytes in a name.
pub const NAME: usize = 64;

/// The most bytes in a key's certificate chain. Clients take no more than 64 KiB in one message.
pub const CHAIN: usize = 60 * 1024;

/// The most bytes that a link takes in one turn.
pub const LINK_INPUT: usize = 32 * 1024;

/// The most bytes that a peer may send without completing a link's handshake, which takes 2 KiB.
pub const LINK_HANDSHAKE: usize = 4 * 1024;

/// The most links that may be open at once. A small heap allows fewer, as it does keys and members.
pub const LINKS: usize = 8 * 1024;

/// The most links that one member may have open at once.
pub const MEMBER_LINKS: usize = 64;

/// The most tenants.
pub const TENANTS: usize = 4 * 1024;

/// The most keys of one tenant.
pub const TENANT_KEYS: usize = 16 * 1024;

/// The most members of one tenant, revoked ones included.
pub const TENANT_MEMBERS: usize = 4 * 1024;

/// The most keys that a grant may name. A grant of all keys has no limit.
pub const GRANT_KEYS: usize = 1024;

/// A page of a list ends with the item that takes it past this many bytes.
pub const PAGE: usize = 128 * 1024;

/// The most bytes in one answer frame.
pub const ANSWER: usize = 2 * FRAME;

/// The longest window of an accountable key, in seconds.
pub const WINDOW: u32 = 24 * 60 * 60;

/// The most ACME challenges of one key. Together they may take twice the bytes of a chain.
pub const CHALLENGES: usize = 100;

/// The most bytes in the URI of a key in a token.
pub const TOKEN_URI: usize = 1024;

/// The most replicas that have not been removed.
pub const REPLICAS: usize = 1024;

/// The most applicants that a replica shows to the operators at once.
pub const APPLICANTS: usize = 16;

/// The most Roughtime servers.
pub const TIME_SERVERS: usize = 8;
