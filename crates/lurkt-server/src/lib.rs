//! Hosts a lurkt Crypto Service for remote Engines, on Linux.
//!
//! [`init`] makes a state folder and a [`Server`] serves it: it carries the bytes of each link to
//! and from the Service, stores the Service's records, and keeps an audit log and metrics. Links
//! and records are encrypted inside the Service, so this crate reads neither.
//!
//! ```no_run
//! use lurkt::link::{Connector, Identity, Session};
//! use lurkt_server::{Options, Protect, Server};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let operator = Identity::generate()?;
//! let service = lurkt_server::init("state", &Protect::Nothing, operator.public())?;
//! let options = Options {
//!     listen: vec!["127.0.0.1:7443".parse()?],
//!     ..Options::default()
//! };
//! let server = Server::start("state", options).await?;
//!
//! let socket = lurkt_server::connect_admin("state").await?;
//! let mut session = Session::over(Connector::new(service, &operator).over(socket).await?);
//! assert!(session.keys().await?.is_empty());
//! server.shutdown().await;
//! # Ok(())
//! # }
//! ```

#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]

mod audit;
pub mod backup;
mod clock;
mod endorser;
mod error;
mod keeper;
mod link;
mod metrics;
mod net;
mod options;
mod receipts;
mod server;
mod shared;
mod state;
mod store;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use lurkt_host::tokens::{Token, TokenError, Tokens};
use lurkt_proto::CallError;

pub use self::{
    error::Error,
    net::{admin_socket, connect_admin},
    options::{Host, Options, Protect},
    receipts::RECEIPTS,
    server::Server,
    state::{Joining, Meta, Sealing, init, join, reseal, restore},
    store::{Store, StoreUrl},
};

/// No lock in this crate guards an invariant that a panic could break.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on a thread that may block. It runs to its end even if the caller goes away.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, CallError> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|error| CallError::Unavailable(error.to_string()))
}
