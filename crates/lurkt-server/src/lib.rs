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

mod error;
mod net;
mod options;
mod server;
mod state;

pub use self::{
    error::Error,
    net::{admin_socket, connect_admin},
    options::{Host, Options, Protect},
    server::Server,
    state::{Meta, Sealing, init},
};
