//! The lurkt Crypto Service: it holds private keys, ephemeral keys and PSKs, and signs only
//! fresh handshakes that it has parsed and hashed itself.
//!
//! It has no I/O, thread or clock. A host passes the time and a batch of requests to
//! [`Service::call`], from as many threads as it likes, and gets a batch of answers.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod account;
mod admin;
mod attest;
mod batch;
mod fleet;
mod flight;
mod handshake;
mod keys;
mod link;
mod memory;
mod rotating;
mod schedule;
mod seal;
mod shards;
mod staged;
mod state;
mod stateless;
mod store;
mod tenant;
mod tickets;
mod time;
mod tls12;
mod transcript;
mod witness;

use alloc::{boxed::Box, sync::Arc, vec::Vec};

use lurkt_crypto::Backend;
use lurkt_proto::{Buffer, Refusal, admin::Settings, frame, limits, operate::Turn, time::Reading};
use spin::{Mutex, Once};

pub use crate::seal::Sealing;
use crate::{
    account::Account,
    attest::Attestation,
    batch::Batch,
    fleet::{Founding, Joining},
    keys::Key,
    link::Channel,
    staged::Staged,
    state::{Draft, State},
    tenant::Tenant,
    tickets::TicketStore,
};

/// The Crypto Service.
pub struct Service {
    crypto: Backend,
    /// The host's own keys.
    local: Tenant,
    /// Whether the host has given up changing them.
    locked: Mutex<bool>,
    /// The tenants that are reached over links. The host cannot use their keys.
    state: Once<State>,
    tickets: TicketStore,
    staged: Staged,
    sealing: Option<Box<dyn Sealing>>,
    attestation: Attestation,
    /// The state that the host is making from a backup.
    restoring: Mutex<Option<Draft>>,
    founding: Mutex<Option<Founding>>,
    joining: Mutex<Option<Joining>>,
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
struct Context<'a> {
    caller: Caller,
    /// Milliseconds since the Unix epoch.
    now: u64,
    /// As [`Reading::trusted`].
    timely: bool,
    tenant: &'a Tenant,
    /// The member on the link, if the request came over one.
    account: Option<&'a Account>,
    /// That link.
    channel: Option<&'a Channel>,
}

impl Context<'_> {
    fn time(&self) -> Reading {
        Reading {
            now: self.now,
            trusted: self.timely,
        }
    }

    /// The key for a handshake. This is the only way from a handshake to a key.
    fn key(&self, name: &str) -> Result<Arc<Key>, Refusal> {
        let key = self.tenant.keys.get(name)?;
        if let Some((account, channel)) = self.account.zip(self.channel) {
            account.meets_terms(channel, self.time())?;
            account.charge(name, self.now)?;
            channel.meets(key.particulars.rules.engines.as_ref(), self.time())?;
        }
        Ok(key)
    }
}

impl Service {
    /// A Service with no keys.
    pub fn new(crypto: Backend, settings: Settings) -> Self {
        Self {
            crypto,
            local: Tenant::default(),
            locked: Mutex::new(false),
            state: Once::new(),
            tickets: TicketStore::new(settings),
            staged: Staged::new(),
            sealing: None,
            attestation: Attestation::default(),
            restoring: Mutex::default(),
            founding: Mutex::default(),
            joining: Mutex::default(),
        }
    }

    /// Lets the Service seal secrets with the platform's keys, and so keep a state and serve links.
    #[must_use]
    pub fn with_sealing(mut self, sealing: Box<dyn Sealing>) -> Self {
        self.sealing = Some(sealing);
        self
    }

    /// Answers the request frames in `input`, appending one answer frame for each to `output`.
    ///
    /// `now` is in milliseconds since the Unix epoch. A batch that is not whole frames, or is
    /// past the [limits], is an error and has no effect.
    pub fn call(
        &self,
        caller: Caller,
        now: u64,
        input: &[u8],
        output: &mut Buffer,
    ) -> Result<(), Refusal> {
        let (count, len) = measure(input, usize::MAX)?;
        require(
            count <= limits::BATCH_REQUESTS && input.len() <= limits::BATCH_BYTES,
            Refusal::TooLarge,
        )?;
        require(len == input.len(), Refusal::MalformedRequest)?;
        let context = Context {
            caller,
            now,
            timely: true,
            tenant: &self.local,
            account: None,
            channel: None,
        };
        self.answer(context, input, count, output, None);
        Ok(())
    }

    /// Answers the `count` whole frames of `input`.
    fn answer(
        &self,
        context: Context<'_>,
        input: &[u8],
        count: usize,
        output: &mut Buffer,
        turn: Option<&mut Turn>,
    ) {
        Batch::run(self, context, input, count, output, turn);
        zeroize::zeroize_stack::<WIPED_STACK>();
    }
}

/// How many whole frames `input` starts with, up to `most`, and how many bytes they take.
fn measure(input: &[u8], most: usize) -> Result<(usize, usize), Refusal> {
    let mut frames = frame::split(input, limits::FRAME).take(most);
    frames.try_fold((0, 0), |(count, len), frame| {
        Ok((count + 1, len + frame?.bytes.len()))
    })
}

/// As many of `items` as fill a page of a list.
fn page<T>(items: impl Iterator<Item = T>, size: impl Fn(&T) -> usize) -> Vec<T> {
    let mut used = 0;
    items
        .take_while(|item| {
            let room = used < limits::PAGE;
            used += size(item);
            room
        })
        .collect()
}

/// Fails with `refusal` unless `condition` holds.
fn require(condition: bool, refusal: Refusal) -> Result<(), Refusal> {
    condition.then_some(()).ok_or(refusal)
}

/// How much stack a call wipes: moves and ring's HMAC leave copies of secrets there.
/// Unoptimised frames are larger.
const WIPED_STACK: usize = if cfg!(debug_assertions) { 96 } else { 32 } * 1024;
