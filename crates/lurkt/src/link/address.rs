//! Where a Service listens.

use std::{fmt, path::PathBuf, str::FromStr};

/// `HOST:PORT`, or `unix:PATH` for a Unix socket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// A host and port. A name is looked up again for each connection.
    Tcp(String),
    /// The absolute path of a Unix socket.
    Unix(PathBuf),
}

/// Text that is no [`Address`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an address; write HOST:PORT, [IPV6]:PORT or unix:/PATH")]
pub struct BadAddress(String);

impl FromStr for Address {
    type Err = BadAddress;

    fn from_str(text: &str) -> Result<Self, BadAddress> {
        let bad = || BadAddress(text.to_owned());
        if let Some(path) = text
            .strip_prefix("unix:")
            .or(text.starts_with('/').then_some(text))
        {
            return std::path::absolute(path).map(Self::Unix).map_err(|_| bad());
        }
        let (host, port) = text.rsplit_once(':').ok_or_else(bad)?;
        let named =
            port.parse::<u16>().is_ok() && rustls::pki_types::DnsName::try_from(host).is_ok();
        let valid = named || text.parse::<std::net::SocketAddr>().is_ok();
        valid.then(|| Self::Tcp(text.to_owned())).ok_or_else(bad)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => f.write_str(address),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}
