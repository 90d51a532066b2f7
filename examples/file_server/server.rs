//! Accepts connections until a signal arrives, then lets the open ones finish.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::sleep;

use crate::http::Http;
use crate::signals::Signals;
use crate::tls::Acceptor;

pub(crate) struct Server {
    acceptor: Acceptor,
    http: Http,
}

impl Server {
    pub(crate) fn new(acceptor: Acceptor, http: Http) -> Arc<Self> {
        Arc::new(Self { acceptor, http })
    }

    pub(crate) async fn run(self: Arc<Self>, listener: TcpListener, mut signals: Signals) {
        let connections = GracefulShutdown::new();
        tokio::select! {
            () = self.accept_forever(listener, &connections) => {}
            () = signals.next() => {}
        }

        eprintln!("Shutting down");
        tokio::select! {
            () = connections.shutdown() => return,
            () = sleep(GRACE_PERIOD) => {}
            () = signals.next() => {}
        }
        eprintln!("Closing the connections that are still open");
    }

    async fn accept_forever(self: Arc<Self>, listener: TcpListener, open: &GracefulShutdown) {
        loop {
            match listener.accept().await {
                Ok((tcp, peer)) => {
                    tokio::spawn(self.clone().serve(tcp, peer, open.watcher()));
                }
                Err(error) if peer_left(&error) => {}
                // Out of descriptors or memory: trying again at once would spin.
                Err(error) => {
                    eprintln!("cannot accept a connection: {error}");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn serve(self: Arc<Self>, tcp: TcpStream, peer: SocketAddr, shutdown: Watcher) {
        match self.acceptor.accept(tcp).await {
            Ok(stream) => self.http.serve(stream, shutdown).await,
            Err(error) if peer_left(&error) => {}
            Err(error) => eprintln!("{peer}: handshake failed: {error}"),
        }
    }
}

/// Like [`TcpListener::bind`], with room for a burst of new connections.
pub(crate) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    // On Windows this option would let two servers share the port.
    socket.set_reuseaddr(cfg!(unix))?;
    // Connections inherit it, which saves each a system call.
    socket.set_nodelay(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn peer_left(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    matches!(
        error.kind(),
        BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof
    )
}

const BACKLOG: u32 = 4096;
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

/// How long open connections get after the first signal. A second signal ends the wait.
const GRACE_PERIOD: Duration = Duration::from_secs(10);
