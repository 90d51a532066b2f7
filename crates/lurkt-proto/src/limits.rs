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

/// The most bytes in a name.
pub const NAME: usize = 64;

/// The most bytes in a key's certificate chain. Clients take no more than 64 KiB in one message.
pub const CHAIN: usize = 60 * 1024;
