//! Why a config cannot be used, or a handshake failed.

use std::{io, sync::Arc};

use lurkt_proto::{CallError, Refusal};
use rustls::{AlertDescription, OtherError};

/// Why a `ServerConfig` cannot become an Engine.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The config was built on another provider.
    #[error(
        "the config does not use lurkt's provider; start it with `service.config_builder()`, or give `service.provider()` to `ServerConfig::builder_with_provider`"
    )]
    Provider,
    /// The config resolves to raw public keys.
    #[error("raw public keys are not supported; use X.509 certificates")]
    RawPublicKeys,
    /// rustls rejects the config.
    #[error("rustls rejects the config: {0}")]
    Tls(#[from] rustls::Error),
}

/// Why a handshake failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AcceptError {
    /// The connection broke or closed.
    #[error("the connection failed during the handshake: {0}")]
    Io(io::Error),
    /// The client broke TLS's rules, or has nothing in common with this server.
    #[error("the TLS handshake failed: {0}")]
    Tls(#[from] rustls::Error),
    /// The Service refused the handshake or could not be asked.
    #[error(transparent)]
    Service(#[from] CallError),
    /// The handshake missed its deadline.
    #[error("the handshake missed its deadline")]
    Timeout,
    /// The client sent more than any hellos need.
    #[error("the client sent too much before finishing its ClientHello")]
    TooMuchData,
    /// The client can only do TLS 1.2, and the key of this name does not allow that.
    #[error(
        "a TLS 1.2 client was refused; to serve such clients, run `lurkt key set {0} --tls12 true`, or use `Key::tls12` for a local key"
    )]
    Tls12(String),
    /// The certificate resolver chose a key that the Service does not hold.
    #[error(
        "the resolver chose a key that the Service does not hold; take keys from `service.resolver()` or `service.certified_key(name)`"
    )]
    ForeignKey,
    /// rustls and the Service hashed different transcripts.
    #[error(
        "rustls and the Service disagree on the transcript; the config must give the same answers each time that it is asked"
    )]
    Mismatch,
    /// The client had to attest, and its evidence was missing or was not accepted.
    #[error("the client is refused: {0}")]
    Evidence(#[from] lurkt_evidence::Refused),
    /// Nothing went wrong: the client was sent the answer to an ACME challenge, and that is all
    /// that such a connection is for. As an `io::Error` it is a client that left.
    #[error("an ACME challenge was answered, and its connection closed as usual")]
    Challenge,
    /// The server has no site of the name that the client asked for.
    #[error("the client asked for a name that no site has")]
    UnknownName,
}

impl AcceptError {
    /// The alert for a failure about which rustls has sent nothing that the client can read.
    pub(crate) fn alert(&self) -> AlertDescription {
        match self {
            Self::Service(CallError::Refused(refusal)) => match refusal {
                Refusal::BadBinder => AlertDescription::DecryptError,
                Refusal::BadShare | Refusal::RepeatedShare => AlertDescription::IllegalParameter,
                Refusal::MalformedHello => AlertDescription::DecodeError,
                _ => AlertDescription::InternalError,
            },
            Self::Tls(rustls::Error::NoApplicationProtocol) => {
                AlertDescription::NoApplicationProtocol
            }
            Self::Tls(rustls::Error::PeerIncompatible(_)) => AlertDescription::HandshakeFailure,
            Self::Tls12(_) => AlertDescription::ProtocolVersion,
            Self::Evidence(_) => AlertDescription::AccessDenied,
            Self::TooMuchData => AlertDescription::UnexpectedMessage,
            _ => AlertDescription::InternalError,
        }
    }

    /// This error as a hook returns it. A plain config's caller can downcast it again.
    pub(crate) fn into_tls(self) -> rustls::Error {
        match self {
            Self::Tls(error) => error,
            other => OtherError(Arc::new(other)).into(),
        }
    }
}

impl From<io::Error> for AcceptError {
    /// Unwraps the `rustls::Error` that tokio-rustls reports as an I/O error.
    fn from(error: io::Error) -> Self {
        error.downcast().map_or_else(Self::Io, Self::Tls)
    }
}

impl From<AcceptError> for io::Error {
    fn from(error: AcceptError) -> Self {
        match error {
            AcceptError::Io(error) => error,
            AcceptError::Tls(error) => Self::new(io::ErrorKind::InvalidData, error),
            AcceptError::Timeout => Self::new(io::ErrorKind::TimedOut, error),
            AcceptError::Challenge => Self::new(io::ErrorKind::UnexpectedEof, error),
            other => Self::other(other),
        }
    }
}
