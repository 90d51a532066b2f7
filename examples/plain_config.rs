//! lurkt as a plain `Arc<rustls::ServerConfig>`, here for the stock `TlsAcceptor`.
//!
//! ```text
//! cargo run --example plain_config [ADDR]
//! curl --insecure https://127.0.0.1:8443/
//! ```
//!
//! This suits frameworks that take a config and accept connections themselves. Each handshake
//! blocks its thread while the Service works, so prefer `Service::acceptor` where you can choose.

use std::convert::Infallible;
use std::env;
use std::time::Duration;

use hyper::Response;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use lurkt::{Key, KeyKind, Service};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    // With a certificate of your own: `Service::load("chain.pem", "key.pem")?`.
    let key = Key::generate(KeyKind::P256, ["localhost", "127.0.0.1"]);
    let service = Service::builder().key(key).start()?;
    let config = service
        .config_builder()
        .with_no_client_auth()
        .with_cert_resolver(service.resolver());
    let acceptor = TlsAcceptor::from(service.plain_config(config)?);

    let address = env::args().nth(1);
    let listener = TcpListener::bind(address.as_deref().unwrap_or("127.0.0.1:8443")).await?;
    println!("URL: https://{}/", listener.local_addr()?);
    println!("Key protection: {}", service.protection());

    loop {
        let (tcp, peer) = listener.accept().await?;
        let acceptor = acceptor.clone();
        tokio::spawn(async move {
            if let Err(error) = serve(acceptor, tcp).await {
                eprintln!("{peer}: {error:#}");
            }
        });
    }
}

async fn serve(acceptor: TlsAcceptor, tcp: TcpStream) -> anyhow::Result<()> {
    tcp.set_nodelay(true)?;
    let stream = timeout(Duration::from_secs(10), acceptor.accept(tcp)).await??;
    let hello = service_fn(|_| async {
        Ok::<_, Infallible>(Response::new("Hello from a plain config.\n".to_owned()))
    });
    http1::Builder::new()
        .timer(TokioTimer::new())
        .serve_connection(TokioIo::new(stream), hello)
        .await?;
    Ok(())
}
