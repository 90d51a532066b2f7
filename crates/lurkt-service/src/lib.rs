//! The lurkt Crypto Service: it holds private keys, ephemeral keys and PSKs, and signs only
//! fresh handshakes that it has parsed and hashed itself.
//!
//! It has no I/O, thread or clock. A host passes the time and a batch of requests to
//! [`Service::call`], from as many threads as it likes, and gets a batch of answers.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod admin;
mod batch;
mod flight;
mod handshake;
mod keys;
mod schedule;
mod seal;
mod shards;
mod staged;
mod store;
mod tickets;
mod transcript;

use alloc::boxed::Box;
use core::sync::atomic::AtomicBool;

use lurkt_crypto::Backend;
use lurkt_proto::{Buffer, Refusal, admin::Settings, frame, limits};

pub use crate::seal::Sealing;
use crate::{batch::Batch, keys::Keys, staged::Staged, tickets::TicketStore};

/// The Crypto Service.
pub struct Service {
    crypto: Backend,
    keys: Keys,
    tickets: TicketStore,
    staged: Staged,
    sealing: Option<Box<dyn Sealing>>,
    locked: AtomicBool,
}

/// Who is calling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    /// The process that runs the Service: its administrator until it locks it, then its Engine.
    Local,
    /// Another Engine.
    Engine(u64),
}

/// The circumstances of one request.
#[derive(Clone, Copy)]
struct Context {
    caller: Caller,
    /// Milliseconds since the Unix epoch, by the host's word.
    now: u64,
}

impl Service {
    /// A Service with no keys.
    pub fn new(crypto: Backend, settings: Settings) -> Self {
        Self {
            crypto,
            keys: Keys::default(),
            tickets: TicketStore::new(settings),
            staged: Staged::new(),
            sealing: None,
            locked: AtomicBool::new(false),
        }
    }

    /// Lets the Service seal secrets with the platform's keys.
    #[must_use]
    pub fn with_sealing(mut self, sealing: Box<dyn Sealing>) -> Self {
        self.sealing = Some(sealing);
        self
    }

    /// Answers the request frames in `input`, appending one answer frame for each to `output`.
    ///
    /// `now` is in milliseconds since the Unix epoch. A batch that is not whole frames, or is
    /// past the [limits], is an error and has no effect. The thread needs at least 64 KiB of stack.
    pub fn call(
        &self,
        caller: Caller,
        now: u64,
        input: &[u8],
        output: &mut Buffer,
    ) -> Result<(), Refusal> {
        let (mut count, mut len) = (0, 0);
        for frame in frame::split(input, limits::FRAME) {
            count += 1;
            len += frame?.bytes.len();
        }
        if count > limits::BATCH_REQUESTS || input.len() > limits::BATCH_BYTES {
            return Err(Refusal::TooLarge);
        }
        if len != input.len() {
            return Err(Refusal::MalformedRequest);
        }
        Batch::run(self, Context { caller, now }, input, count, output);
        zeroize::zeroize_stack::<WIPED_STACK>();
        Ok(())
    }
}

/// Fails with `refusal` unless `condition` holds.
fn require(condition: bool, refusal: Refusal) -> Result<(), Refusal> {
    condition.then_some(()).ok_or(refusal)
}

/// How much stack a call wipes: moves and ring's HMAC leave copies of secrets there.
const WIPED_STACK: usize = 64 * 1024;
