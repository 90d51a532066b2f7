//! Run a rustls server without holding its keys.
//!
//! A [`Service`] holds the private keys, the ephemeral keys and the resumption PSKs, by default
//! in a confined child process. The server gets the traffic secrets of its own connections and
//! nothing else.
//!
//! ```no_run
//! # async fn serve(listener: tokio::net::TcpListener) -> Result<(), Box<dyn std::error::Error>> {
//! let service = lurkt::Service::load("cert.pem", "key.pem")?;
//! let mut config = service
//!     .config_builder()
//!     .with_no_client_auth()
//!     .with_cert_resolver(service.resolver());
//! config.alpn_protocols = vec![b"h2".to_vec()];
//! let acceptor = service.acceptor(config)?;
//!
//! let (socket, _) = listener.accept().await?;
//! let stream: tokio_rustls::server::TlsStream<_> = acceptor.accept(socket).await?;
//! # Ok(())
//! # }
//! ```
//!
//! For a framework that takes a `ServerConfig`, see [`Service::plain_config`].

#![forbid(unsafe_code)]

mod acceptor;
pub mod attest;
mod builder;
mod directory;
mod error;
mod greeting;
#[cfg(feature = "remote")]
pub mod link;
#[cfg(feature = "remote")]
mod remote;
mod self_test;
mod service;

#[cfg(all(feature = "sgx", target_os = "linux", target_arch = "x86_64"))]
pub use lurkt_host::sgx::Enclave;
pub use lurkt_host::{Key, Protection};
pub use lurkt_proto::{CallError, KeyInfo, KeyKind, Mode, Refusal};
pub use lurkt_rustls::{AcceptError, ConfigError};
#[doc(no_inline)]
pub use tokio_rustls::server::TlsStream;

#[cfg(feature = "remote")]
pub use self::remote::Remote;
pub use self::{
    acceptor::Acceptor,
    builder::{Builder, Host},
    error::Error,
    greeting::Greeting,
    service::Service,
};
