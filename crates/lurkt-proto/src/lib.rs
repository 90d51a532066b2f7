//! The protocol between a lurkt Engine and its Crypto Service.
//!
//! The Engine sends [`Request`]s and the Service sends an [`Answer`] to each, in the
//! [frames](frame) of a batch. This crate is all that the two sides share.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

#[macro_use]
mod algorithm;

pub mod admin;
pub mod attest;
pub mod backup;
pub mod change;
pub mod enclave;
mod error;
pub mod fleet;
pub mod frame;
mod freshness;
pub mod hello;
pub mod limits;
pub mod link;
mod list;
mod message;
pub mod operate;
pub mod reader;
mod secret;
pub mod time;

pub use algorithm::{Group, KeyKind, Mode, Scheme, Suite, UnknownName};
pub use error::{CallError, Refusal};
pub use freshness::{Nonce, ticket_nonce, tls12_random};
pub use message::{
    Answer, Closing, Exchange, Flight, Handshake, Hello, KeyInfo, Opening, Reply, Request,
    Resumption, Signature, Ticket, TicketId, Tickets, Tls12, Traffic,
};
pub use secret::{Block, Buffer};
