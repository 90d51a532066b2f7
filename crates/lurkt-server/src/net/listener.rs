//! Where links come from.

use std::{io, path::Path, time::Duration};

use lurkt::link::Address;
use tokio::net::TcpListener;

use super::{Origin, Socket, admin_socket, unix::Bound};
use crate::Error;

pub(crate) enum Listener {
    Tcp(TcpListener),
    Unix(Bound),
    /// The socket in the state folder.
    Admin(Bound),
}

impl Listener {
    /// Listens on `address`, and returns it with the port that it was given.
    pub(crate) async fn bind(address: &Address) -> Result<(Self, Address), Error> {
        let bind = async {
            match address {
                Address::Tcp(address) => {
                    let listener = TcpListener::bind(address).await?;
                    rustix::net::listen(&listener, BACKLOG)?;
                    let address = Address::Tcp(listener.local_addr()?.to_string());
                    Ok((Self::Tcp(listener), address))
                }
                // Every link authenticates, and the socket's folder says who may try.
                Address::Unix(path) => {
                    Ok((Self::Unix(Bound::new(path, 0o666).await?), address.clone()))
                }
            }
        };
        bind.await.map_err(|cause| Error::Listen {
            address: address.to_string(),
            cause,
        })
    }

    pub(crate) async fn bind_admin(dir: &Path) -> Result<Self, Error> {
        let path = admin_socket(dir);
        let bound = Bound::new(&path, 0o600).await;
        bound.map(Self::Admin).map_err(Error::file(&path))
    }

    pub(crate) async fn accept(&self) -> (Socket, Origin) {
        patiently(|| self.try_accept()).await
    }

    async fn try_accept(&self) -> io::Result<(Socket, Origin)> {
        match self {
            Self::Tcp(listener) => {
                let (stream, address) = listener.accept().await?;
                // It fails only for a connection that has already ended.
                let _ = stream.set_nodelay(true);
                Ok((Socket::Tcp(stream), Origin::Tcp(address)))
            }
            Self::Unix(bound) => Ok((Socket::Unix(bound.listener.accept().await?.0), Origin::Unix)),
            Self::Admin(bound) => Ok((
                Socket::Unix(bound.listener.accept().await?.0),
                Origin::Admin,
            )),
        }
    }
}

/// Accepts until it works. With no descriptor to spare it neither spins nor fills the log.
pub(crate) async fn patiently<T, F: Future<Output = io::Result<T>>>(accept: impl Fn() -> F) -> T {
    let mut reported = false;
    loop {
        match accept().await {
            Ok(accepted) => return accepted,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                if !std::mem::replace(&mut reported, true) {
                    tracing::warn!(%error, "cannot accept connections; trying again");
                }
                tokio::time::sleep(PAUSE).await;
            }
        }
    }
}

/// After a restart, all Engines connect at once.
const BACKLOG: i32 = 4096;
const PAUSE: Duration = Duration::from_millis(100);

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_failed_accept_pauses_unless_only_its_connection_failed() {
        use io::ErrorKind::{ConnectionAborted, OutOfMemory};
        let (start, times) = (Instant::now(), RefCell::new(Vec::new()));
        let errors = RefCell::new([OutOfMemory, ConnectionAborted, OutOfMemory].into_iter());
        patiently(|| async {
            times.borrow_mut().push(start.elapsed().as_millis());
            let error = errors.borrow_mut().next();
            error.map_or(Ok(()), |kind| Err(kind.into()))
        })
        .await;
        assert_eq!(times.take(), [0, 100, 100, 200]);
    }
}
