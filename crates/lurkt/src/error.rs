//! Why a Service or an acceptor could not be set up.

use std::time::Duration;

use lurkt_rustls::ConfigError;

/// Why a Service or an acceptor could not be set up.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A key is unusable, or the host did not start.
    #[error(transparent)]
    Start(#[from] lurkt_host::Error),
    /// The rustls config cannot be used.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The credential file is unusable.
    #[cfg(feature = "remote")]
    #[error(transparent)]
    Credential(#[from] crate::link::CredentialError),
    /// No address of a remote Service would serve this Engine.
    #[error("cannot use the remote Service: {0}")]
    Connect(lurkt_proto::CallError),
    /// A plain config was asked of a remote Service.
    #[error(
        "a plain config would block threads on the network, so it needs a local Service; use `service.acceptor`"
    )]
    PlainNeedsLocal,
    /// The builder was given no key.
    #[error("the Service has no key; add one with `.key(Key::files(cert, key))`")]
    NoKeys,
    /// No key with a certificate has that name.
    #[error("the Service has no key named {0:?}")]
    UnknownKey(String),
    /// The ticket lifetime is out of range.
    #[error("a ticket lifetime of {0:?} is out of range; TLS allows 1 second to 7 days")]
    TicketLifetime(Duration),
    /// The PSK store would be too large.
    #[error("a ticket capacity of {0} is over the limit of {max}", max = crate::builder::MAX_TICKET_CAPACITY)]
    TicketCapacity(usize),
    /// The root of trust gave no quote.
    #[error("cannot attest: {0}")]
    Attest(#[from] crate::attest::RootError),
    /// This version of rustls does not call its hooks as lurkt expects.
    #[error(
        "lurkt's start-up handshake failed ({0}), so it does not work with this rustls; update lurkt, or run `cargo update rustls --precise 0.23.49`"
    )]
    SelfTest(String),
}

/// The message, because that is what `main` prints when it returns an error.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
