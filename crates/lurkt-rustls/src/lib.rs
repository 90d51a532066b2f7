//! The lurkt Engine: stock rustls, with hooks that take every long-lived secret from a Service.
//!
//! This crate does no I/O, and is the only one that knows in what order rustls calls its hooks:
//!
//! | Step | Hooks |
//! |---|---|
//! | 1 | `resolve`, `usable_for_version`, `hash.start`, `fill(32)` for the server random |
//! | 2, with a ticket | `decrypt`, extract from the PSK, "res binder", `hmac_sign` |
//! | 3 | `update(ClientHello)`, `start_and_complete`, `update(ServerHello)` |
//! | 4 | extract, "derived", extract, "c hs traffic", "s hs traffic" |
//! | 5 | `update` with each message of the flight, `sign`, `hmac_sign` |
//! | 6 | "derived", extract, "c ap traffic", "s ap traffic", "exp master" |
//! | 7, the client's flight | `hmac_sign`, "res master" |
//! | 8, for each ticket | `fill(32)` for its nonce, "resumption", `encrypt` |
//!
//! Steps 1 to 6 run in one call stack, and so do 7 and 8, so the hooks share their state through
//! the thread. With a HelloRetryRequest, step 3 stops after `update`, rustls starts a second
//! hash, and step 1 repeats without `hash.start`.
//!
//! The hooks cannot wait, so [`Accepting`] shows a ClientHello to rustls twice: to a throw-away
//! *scout* that records what rustls would send, and after one Service call to the real
//! connection. A [plain config](Engine::plain_config) blocks in its hooks instead.

#![forbid(unsafe_code)]

mod accept;
mod certificates;
mod challenge;
mod engine;
mod error;
mod hooks;
mod pass;
mod session;

pub use accept::{Accepting, Failure, Step};
pub use certificates::Certificates;
pub use engine::{Channel, Engine};
pub use error::{AcceptError, ConfigError};
pub use hooks::provider;
