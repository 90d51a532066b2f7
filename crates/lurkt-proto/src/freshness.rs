//! The freshness function, which keeps a recorded handshake from being signed again.

use ring::digest;
use serde::{Deserialize, Serialize};
use zeroize::zeroize_bytes;

/// The Engine's secret nonce, `N_E`. The server random on the wire is its one-way image.
#[derive(Clone, Serialize, Deserialize)]
pub struct Nonce(#[serde(with = "serde_bytes")] pub [u8; 32]);

impl Nonce {
    /// `SHA-256(N_E || "tls13 pfs srv")`.
    pub fn server_random(&self) -> [u8; 32] {
        let mut hash = digest::Context::new(&digest::SHA256);
        hash.update(&self.0);
        hash.update(b"tls13 pfs srv");
        let mut random = [0; 32];
        random.copy_from_slice(hash.finish().as_ref());
        random
    }
}

impl Drop for Nonce {
    fn drop(&mut self) {
        zeroize_bytes(&mut self.0);
    }
}

/// A server random as TLS 1.2 uses it. The marker at its end stops an Engine from pushing a
/// TLS 1.3 client down to TLS 1.2 (RFC 8446, 4.1.3).
pub fn tls12_random(mut random: [u8; 32]) -> [u8; 32] {
    random[24..].copy_from_slice(b"DOWNGRD\x01");
    random
}

/// The `ticket_nonce` (RFC 8446, 4.6.1) that goes with a ticket: its random start, then zeros.
///
/// The Service picks it, so an Engine cannot put one PSK behind two tickets.
pub fn ticket_nonce(ticket: &[u8]) -> [u8; 32] {
    let mut nonce = [0; 32];
    for (to, from) in nonce.iter_mut().zip(ticket).take(16) {
        *to = *from;
    }
    nonce
}
