//! A member's end of the link to a remote Service.
//!
//! A server needs only [`Service::remote`](crate::Service::remote). This module is for programs
//! that write credentials or administer a Service.

mod address;
mod credential;
mod identity;
mod session;
mod tls;

pub use lurkt_proto::link::PublicKey;

pub use self::{
    address::{Address, BadAddress},
    credential::{Credential, CredentialError, PrivateHalf},
    identity::{BadKey, Identity, format_key, parse_key},
    session::Session,
    tls::{Connector, Socket, Stream},
};
