//! A running server.

use std::{net::SocketAddr, path::Path};

use lurkt::{Protection, link::Address};

use crate::{Error, Options};

/// A Service with its state, taking links. Dropping it starts a shutdown but does not wait.
#[derive(Debug)]
pub struct Server(());

impl Server {
    /// Locks `dir`, loads its state and listens. It needs a tokio runtime with I/O and time.
    pub async fn start(_dir: impl AsRef<Path>, _options: Options) -> Result<Self, Error> {
        Err(Error::Options("this build cannot serve links"))
    }

    /// The addresses of [`Options::listen`], in order, with the ports that they were given.
    pub fn addresses(&self) -> &[Address] {
        &[]
    }

    /// Where `/metrics` and `/health` are served.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        None
    }

    /// What keeps the keys from this process.
    pub fn protection(&self) -> Protection {
        Protection::Nothing
    }

    /// Closes every link, finishes any change that is being stored, and unlocks the folder.
    pub async fn shutdown(self) {}
}
