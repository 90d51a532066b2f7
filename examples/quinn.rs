//! A QUIC server on a plain config. It echoes each stream, under the ALPN name `echo`.
//!
//! ```text
//! cargo run --features frameworks --example quinn [ADDR]
//! ```
//!
//! Each handshake blocks a thread of the runtime while the Service works, so this needs a local
//! Service.

use std::env;
use std::sync::Arc;

use lurkt::{Key, KeyKind, Service};
use quinn::crypto::rustls::QuicServerConfig;
use quinn::{ConnectionError, Endpoint, Incoming, ServerConfig};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    // With a certificate of your own: `Service::load("chain.pem", "key.pem")?`.
    let key = Key::generate(KeyKind::P256, ["localhost", "127.0.0.1"]);
    let service = Service::builder().key(key).start()?;
    let mut config = service
        .config_builder()
        .with_no_client_auth()
        .with_cert_resolver(service.resolver());
    config.alpn_protocols = vec![b"echo".to_vec()];
    let crypto = QuicServerConfig::try_from(service.plain_config(config)?)?;

    let address = env::args().nth(1);
    let address = address.as_deref().unwrap_or("127.0.0.1:8443").parse()?;
    let endpoint = Endpoint::server(ServerConfig::with_crypto(Arc::new(crypto)), address)?;
    println!("URL: https://{}/", endpoint.local_addr()?);
    println!("Key protection: {}", service.protection());

    while let Some(incoming) = endpoint.accept().await {
        let peer = incoming.remote_address();
        tokio::spawn(async move {
            if let Err(error) = echo(incoming).await {
                eprintln!("{peer}: {error:#}");
            }
        });
    }
    Ok(())
}

async fn echo(incoming: Incoming) -> anyhow::Result<()> {
    let connection = incoming.await?;
    loop {
        let (mut send, mut receive) = match connection.accept_bi().await {
            Err(ConnectionError::ApplicationClosed(_)) => return Ok(()),
            stream => stream?,
        };
        tokio::io::copy(&mut receive, &mut send).await?;
        send.finish()?;
    }
}
