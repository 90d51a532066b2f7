//! An envelope key that is replaced after one lifetime, and wiped after two.

use alloc::vec::Vec;

use lurkt_crypto::envelope::{EnvelopeKey, Salt};
use lurkt_proto::{Buffer, Refusal};
use spin::RwLock;

use crate::Service;

/// The present key and the one before, each with the number of the period in which it seals.
/// Times are in milliseconds.
#[derive(Default)]
pub(crate) struct Rotating(RwLock<[Option<(u64, EnvelopeKey)>; 2]>);

impl Rotating {
    pub(crate) fn seal(
        &self,
        service: &Service,
        salt: Salt,
        content: Buffer,
        now: u64,
        lifetime: u64,
    ) -> Result<Vec<u8>, Refusal> {
        let period = now.checked_div(lifetime).unwrap_or(0);
        // Threads see the clock a little apart, so the period before still counts as the present.
        let current = |own: &u64| (period..=period.saturating_add(1)).contains(own);
        if let Some((_, key)) = self.0.read()[0].as_ref().filter(|(own, _)| current(own)) {
            return key.seal(salt, content);
        }
        let (key, mut keys) = (EnvelopeKey::generate(&service.crypto)?, self.0.write());
        if !keys[0].as_ref().is_some_and(|(own, _)| current(own)) {
            keys[1] = keys[0]
                .replace((period, key))
                .filter(|(own, _)| own.saturating_add(1) == period);
        }
        keys[0]
            .as_ref()
            .ok_or(Refusal::Internal)?
            .1
            .seal(salt, content)
    }

    pub(crate) fn open(&self, envelope: &[u8]) -> Option<Buffer> {
        let keys = self.0.read();
        Some(
            keys.iter()
                .flatten()
                .find_map(|(_, key)| key.open(envelope))?
                .1,
        )
    }

    /// Wipes the keys whose time is over. With a lifetime of zero, that is all of them.
    pub(crate) fn expire(&self, now: u64, lifetime: u64) {
        let period = now.checked_div(lifetime);
        for key in self.0.write().iter_mut() {
            key.take_if(|(own, _)| period.is_none_or(|period| own.abs_diff(period) > 1));
        }
    }
}
