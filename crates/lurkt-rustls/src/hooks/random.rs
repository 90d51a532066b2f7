//! Supplies the server random and the tickets' nonces. All other randomness is the base's.

use rustls::crypto::{GetRandomFailed, SecureRandom};

use super::tickets;
use crate::pass;

#[derive(Debug)]
pub(super) struct RandomHook(pub(super) &'static dyn SecureRandom);

impl SecureRandom for RandomHook {
    fn fill(&self, bytes: &mut [u8]) -> Result<(), GetRandomFailed> {
        if let Ok(bytes) = <&mut [u8; 32]>::try_from(&mut *bytes) {
            if let Some(nonce) = tickets::next_nonce() {
                *bytes = nonce;
                return Ok(());
            }
            let wanted = |pass: &mut pass::Pass| {
                std::mem::take(&mut pass.wants_random).then(|| pass.server_random(self.0))
            };
            if let Some(random) = pass::with(wanted).flatten() {
                *bytes = random.ok_or(GetRandomFailed)?;
                return Ok(());
            }
        }
        self.0.fill(bytes)
    }
}
