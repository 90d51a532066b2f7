//! Sealing keys for hosts that have no hardware to get them from.

use lurkt_crypto::Backend;
use lurkt_proto::{Buffer, Refusal, admin::Settings};
use lurkt_service::{Sealing, Service};
use ring::hmac;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

/// The secret under which a Service outside an enclave seals its state.
#[derive(Clone, Serialize, Deserialize)]
pub struct StateSecret(pub Zeroizing<[u8; 32]>);

impl StateSecret {
    /// A state's root that this secret opens, sealed under `new` instead.
    pub fn reseal(&self, crypto: &Backend, root: &[u8], new: &Self) -> Result<Vec<u8>, Refusal> {
        let [old, new] = [self, new].map(|secret| {
            Service::new(crypto.clone(), Settings::default()).with_sealing(Box::new(secret.clone()))
        });
        old.reseal_root(root, &new)
    }
}

impl Sealing for StateSecret {
    fn request(&self, id: [u8; 32]) -> Vec<u8> {
        id.to_vec()
    }

    fn key(&self, request: &[u8]) -> Result<Buffer, Refusal> {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, &*self.0);
        Ok(Buffer::from(&hmac::sign(&secret, request).as_ref()[..16]))
    }
}
