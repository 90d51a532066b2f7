//! An actix-web application on a plain config.
//!
//! ```text
//! cargo run --features frameworks --example actix_web [ADDR]
//! curl --insecure https://127.0.0.1:8443/
//! ```

use std::env;
use std::sync::Arc;

use actix_web::{App, HttpServer, web};
use lurkt::{Key, KeyKind, Service};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    // With a certificate of your own: `Service::load("chain.pem", "key.pem")?`.
    let key = Key::generate(KeyKind::P256, ["localhost", "127.0.0.1"]);
    let service = Service::builder().key(key).start()?;
    let config = service
        .config_builder()
        .with_no_client_auth()
        .with_cert_resolver(service.resolver());
    // actix-web takes the config by value, and sets ALPN itself.
    let config = Arc::unwrap_or_clone(service.plain_config(config)?);

    let app = || App::new().route("/", web::get().to(async || "Hello from actix-web.\n"));
    let address = env::args().nth(1);
    let server = HttpServer::new(app)
        .bind_rustls_0_23(address.as_deref().unwrap_or("127.0.0.1:8443"), config)?;
    println!("URL: https://{}/", server.addrs()[0]);
    println!("Key protection: {}", service.protection());

    Ok(server.run().await?)
}
