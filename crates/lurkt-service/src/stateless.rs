//! Stateless tickets: each carries its PSK, under a key that only the Service and its replicas have.

use alloc::vec::Vec;

use lurkt_crypto::envelope::{EnvelopeKey, Salt};
use lurkt_proto::{Block, Buffer, Refusal, frame};

use crate::{
    Context, Service,
    rotating::Rotating,
    tickets::{Psk, Scope},
};

/// The keys of a Service that is no replica.
#[derive(Default)]
pub(crate) struct TicketKeys(Rotating);

impl TicketKeys {
    /// `lifetime` is in milliseconds.
    pub(crate) fn seal(
        &self,
        service: &Service,
        context: Context<'_>,
        salt: Salt,
        psk: &Psk,
        lifetime: u64,
    ) -> Result<Vec<u8>, Refusal> {
        let (expires, mut content) = (context.now.saturating_add(lifetime), Buffer::default());
        frame::encode(&mut content, &(&psk.secret, psk.scope, expires));
        match shared(service, context) {
            Some(key) => key.seal(salt, content),
            None => self.0.seal(service, salt, content, context.now, lifetime),
        }
    }

    pub(crate) fn open(
        &self,
        service: &Service,
        context: Context<'_>,
        ticket: &[u8],
    ) -> Option<Psk> {
        let content = match shared(service, context) {
            Some(key) => key.open(ticket)?.1,
            None => self.0.open(ticket)?,
        };
        let (secret, scope, expires): (Block, Scope, u64) = frame::decode(&content).ok()?;
        (context.now < expires).then(|| Psk::complete(secret, scope))
    }
}

/// The fleet's key, for a replica's links.
fn shared<'a>(service: &'a Service, context: Context<'_>) -> Option<&'a EnvelopeKey> {
    let state = context.account.and(service.state().ok())?;
    state.fleet.as_ref().map(|fleet| &fleet.tickets)
}
