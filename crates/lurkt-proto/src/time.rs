//! Signed time, from Roughtime servers.

use alloc::{string::String, vec::Vec};
use core::num::{NonZeroU8, NonZeroU32};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::link::PublicKey;

/// Whose time a Service takes, and how long one answer lasts. Records hold it, so its encoding is
/// part of their format.
///
/// A Service has no timer, so its host could withhold answers and stop the clock. An answer
/// therefore lasts for a number of handshakes too.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimePolicy {
    /// Up to [`TIME_SERVERS`](crate::limits::TIME_SERVERS), with different keys.
    #[serde(deserialize_with = "crate::list::bounded")]
    pub servers: Vec<TimeServer>,
    /// How many of them must agree.
    pub quorum: NonZeroU8,
    /// For how many of the host's seconds an answer lasts.
    pub max_age: NonZeroU32,
    /// For how many handshakes.
    pub handshakes: NonZeroU32,
}

/// A Roughtime server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimeServer {
    /// Its UDP address, as `HOST:PORT`.
    pub address: String,
    /// Its long-term key.
    pub key: PublicKey,
}

/// The datagrams that the host is to send.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Queries {
    /// To whom.
    pub policy: TimePolicy,
    /// One for each of its servers, in order.
    pub packets: Vec<ByteBuf>,
}

/// What a Service takes the time to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    /// Milliseconds since the Unix epoch.
    pub now: u64,
    /// False if the Service wants signed time and has none that is recent. `now` is then the
    /// host's word, and whatever could have expired counts as expired.
    pub trusted: bool,
}
