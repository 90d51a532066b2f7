//! Sealing keys for hosts that have no hardware to get them from.

use lurkt_proto::{Buffer, Refusal};
use lurkt_service::Sealing;
use ring::hmac;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

/// The secret under which a Service outside an enclave seals its state.
#[derive(Clone, Serialize, Deserialize)]
pub struct StateSecret(pub Zeroizing<[u8; 32]>);

impl Sealing for StateSecret {
    fn request(&self, id: [u8; 32]) -> Vec<u8> {
        id.to_vec()
    }

    fn key(&self, request: &[u8]) -> Result<Buffer, Refusal> {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, &*self.0);
        Ok(Buffer::from(&hmac::sign(&secret, request).as_ref()[..16]))
    }
}
