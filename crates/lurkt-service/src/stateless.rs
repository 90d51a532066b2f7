//! Stateless tickets: each carries its PSK, under a key that never leaves the Service.

use alloc::vec::Vec;

use lurkt_proto::{Block, Buffer, Refusal, frame};

use crate::{
    Service,
    envelope::Salt,
    rotating::Rotating,
    tickets::{Psk, Scope},
};

#[derive(Default)]
pub(crate) struct TicketKeys(Rotating);

impl TicketKeys {
    /// `lifetime` is in milliseconds.
    pub(crate) fn seal(
        &self,
        service: &Service,
        salt: Salt,
        psk: &Psk,
        now: u64,
        lifetime: u64,
    ) -> Result<Vec<u8>, Refusal> {
        let mut content = Buffer::default();
        frame::encode(
            &mut content,
            &(&psk.secret, psk.scope, now.saturating_add(lifetime)),
        );
        self.0.seal(service, salt, content, now, lifetime)
    }

    pub(crate) fn open(&self, ticket: &[u8], now: u64) -> Option<Psk> {
        let content = self.0.open(ticket)?;
        let (secret, scope, expires): (Block, Scope, u64) = frame::decode(&content).ok()?;
        (now < expires).then(|| Psk::complete(secret, scope))
    }
}
