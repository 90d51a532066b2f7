//! Keys that stay in a PKCS#11 token.

use alloc::sync::Arc;

use lurkt_proto::{KeyKind, Refusal};
use rustls::sign::SigningKey;

/// The tokens that a host has given to its Service's tenants.
pub trait Tokens: Send + Sync {
    /// The key at `uri`, if that is in one of `tenant`'s tokens. With `generate`, the token makes
    /// it first, and an existing one is an error.
    fn key(
        &self,
        tenant: &str,
        uri: &str,
        generate: Option<KeyKind>,
    ) -> Result<Arc<dyn SigningKey>, Refusal>;
}
