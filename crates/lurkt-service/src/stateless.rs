//! Stateless tickets: each carries its PSK, under a key that never leaves the Service.
//!
//! The key is replaced after one ticket lifetime, and wiped after two.

use alloc::vec::Vec;

use lurkt_proto::{Block, Buffer, Refusal, frame};
use spin::RwLock;

use crate::{
    Service,
    envelope::{EnvelopeKey, Salt},
    tickets::{Psk, Scope},
};

/// The present key and the one before, each with the number of the period in which it seals.
#[derive(Default)]
pub(crate) struct TicketKeys(RwLock<[Option<(u64, EnvelopeKey)>; 2]>);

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
        let period = now.checked_div(lifetime).unwrap_or(0);
        // Threads see the clock a little apart, so the period before still counts as the present.
        let current = |keys: &[Option<(u64, _)>; 2]| {
            keys[0]
                .as_ref()
                .is_some_and(|(own, _)| (period..=period.saturating_add(1)).contains(own))
        };
        if !current(&self.0.read()) {
            let (key, mut keys) = (EnvelopeKey::generate(service)?, self.0.write());
            if !current(&keys) {
                keys[1] = keys[0]
                    .replace((period, key))
                    .filter(|(own, _)| own.saturating_add(1) == period);
            }
        }
        let mut content = Buffer::default();
        frame::encode(
            &mut content,
            &(&psk.secret, psk.scope, now.saturating_add(lifetime)),
        );
        self.0.read()[0]
            .as_ref()
            .ok_or(Refusal::Internal)?
            .1
            .seal(salt, content)
    }

    pub(crate) fn open(&self, ticket: &[u8], now: u64) -> Option<Psk> {
        let (_, content) = self
            .0
            .read()
            .iter()
            .flatten()
            .find_map(|(_, key)| key.open(ticket))?;
        let (secret, scope, expires): (Block, Scope, u64) = frame::decode(&content).ok()?;
        (now < expires).then(|| Psk::complete(secret, scope))
    }
}
