//! Keeps placeholders, and so the whole scout, out of the user's key log.

use std::sync::Arc;

use rustls::KeyLog;

use super::PLACEHOLDER;

#[derive(Debug)]
pub(crate) struct KeyLogHook(pub(crate) Arc<dyn KeyLog>);

impl KeyLog for KeyLogHook {
    fn log(&self, label: &str, client_random: &[u8], secret: &[u8]) {
        // rustls derives the early secret on every resumption, though 0-RTT is never accepted.
        if secret.len() != PLACEHOLDER.len() && label != "CLIENT_EARLY_TRAFFIC_SECRET" {
            self.0.log(label, client_random, secret);
        }
    }

    fn will_log(&self, label: &str) -> bool {
        self.0.will_log(label)
    }
}
