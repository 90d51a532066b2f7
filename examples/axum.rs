//! An axum application behind lurkt's acceptor.
//!
//! ```text
//! cargo run --example axum [ADDR]
//! curl --insecure https://127.0.0.1:8443/
//! ```

use std::net::SocketAddr;
use std::{env, io};

use axum::Router;
use axum::routing::get;
use axum::serve::Listener;
use lurkt::{AcceptError, Acceptor, Key, KeyKind, Service};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::server::TlsStream;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    // With a certificate of your own: `Service::load("chain.pem", "key.pem")?`.
    let key = Key::generate(KeyKind::P256, ["localhost", "127.0.0.1"]);
    let service = Service::builder().key(key).start()?;
    let mut config = service
        .config_builder()
        .with_no_client_auth()
        .with_cert_resolver(service.resolver());
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];

    let address = env::args().nth(1);
    let listener = TlsListener {
        tcp: TcpListener::bind(address.as_deref().unwrap_or("127.0.0.1:8443")).await?,
        acceptor: service.acceptor(config)?,
        handshakes: JoinSet::new(),
    };
    println!("URL: https://{}/", listener.local_addr()?);
    println!("Key protection: {}", service.protection());

    let app = Router::new().route("/", get(async || "Hello from axum.\n"));
    Ok(axum::serve(listener, app).await?)
}

/// Runs each handshake in a task of its own, so that a slow client holds up no other.
struct TlsListener {
    tcp: TcpListener,
    acceptor: Acceptor,
    handshakes: JoinSet<(Result<TlsStream<TcpStream>, AcceptError>, SocketAddr)>,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            tokio::select! {
                // axum's own `accept` pauses and tries again after an error.
                (tcp, peer) = Listener::accept(&mut self.tcp) => {
                    let _ = tcp.set_nodelay(true);
                    let acceptor = self.acceptor.clone();
                    self.handshakes.spawn(async move { (acceptor.accept(tcp).await, peer) });
                }
                Some(finished) = self.handshakes.join_next() => match finished {
                    Ok((Ok(stream), peer)) => return (stream, peer),
                    Ok((Err(error), peer)) => eprintln!("{peer}: {error}"),
                    Err(error) => eprintln!("{error}"),
                },
            }
        }
    }

    fn local_addr(&self) -> io::Result<Self::Addr> {
        self.tcp.local_addr()
    }
}
