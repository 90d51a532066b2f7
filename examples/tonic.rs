//! tonic's gRPC health service behind lurkt's acceptor.
//!
//! ```text
//! cargo run --features frameworks --example tonic [ADDR]
//! ```
//!
//! tonic builds its own rustls config from a key, so give it finished TLS streams instead. Its
//! feature `tls-connect-info` lets it take them, and keeps `Request::peer_certs` working.

use std::convert::Infallible;
use std::env;
use std::time::Duration;

use lurkt::{Acceptor, Key, KeyKind, Service};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_rustls::server::TlsStream;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Server;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    // With a certificate of your own: `Service::load("chain.pem", "key.pem")?`.
    let key = Key::generate(KeyKind::P256, ["localhost", "127.0.0.1"]);
    let service = Service::builder().key(key).start()?;
    let mut config = service
        .config_builder()
        .with_no_client_auth()
        .with_cert_resolver(service.resolver());
    config.alpn_protocols = vec![b"h2".to_vec()];
    let acceptor = service.acceptor(config)?;

    let address = env::args().nth(1);
    let listener = TcpListener::bind(address.as_deref().unwrap_or("127.0.0.1:8443")).await?;
    println!("URL: https://{}/", listener.local_addr()?);
    println!("Key protection: {}", service.protection());

    let (streams, incoming) = mpsc::channel(64);
    tokio::spawn(accept(listener, acceptor, streams));
    let incoming = ReceiverStream::new(incoming).map(Ok::<_, Infallible>);

    let (_reporter, health) = tonic_health::server::health_reporter();
    let router = Server::builder().add_service(health);
    Ok(router.serve_with_incoming(incoming).await?)
}

/// Runs each handshake in a task of its own, so that a slow client holds up no other.
async fn accept(
    listener: TcpListener,
    acceptor: Acceptor,
    streams: mpsc::Sender<TlsStream<TcpStream>>,
) {
    loop {
        let (tcp, peer) = match listener.accept().await {
            Ok(connection) => connection,
            // Out of descriptors, most likely: trying again at once would spin.
            Err(error) => {
                eprintln!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(250)).await;
                continue;
            }
        };
        let _ = tcp.set_nodelay(true);
        let (acceptor, streams) = (acceptor.clone(), streams.clone());
        tokio::spawn(async move {
            match acceptor.accept(tcp).await {
                Ok(stream) => drop(streams.send(stream).await),
                Err(error) => eprintln!("{peer}: {error}"),
            }
        });
    }
}
