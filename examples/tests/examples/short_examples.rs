//! The `axum` and `plain_config` examples.

use std::io::ErrorKind;

use tokio::net::TcpStream;

use crate::support::{Client, Protocol, Server, example};

#[tokio::test]
async fn axum_serves_a_page_while_another_handshake_stalls() {
    let server = Server::start(example("axum").arg("127.0.0.1:0")).await;
    let stalled = TcpStream::connect(server.address()).await.unwrap();
    for protocol in Protocol::ALL {
        let reply = Client::new(&server, protocol).get("/").await;
        assert_eq!(reply.body(), "Hello from axum.\n");
    }
    let still_open = stalled.try_read(&mut [0]).unwrap_err();
    assert_eq!(still_open.kind(), ErrorKind::WouldBlock);
}

#[tokio::test]
async fn plain_config_serves_a_page() {
    let server = Server::start(example("plain_config").arg("127.0.0.1:0")).await;
    let reply = Client::new(&server, Protocol::Http1).get("/").await;
    assert_eq!(reply.body(), "Hello from a plain config.\n");
}
