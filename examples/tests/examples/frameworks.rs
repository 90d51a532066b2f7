//! The examples behind the feature `frameworks`.

use std::io::ErrorKind;
use std::sync::Arc;

use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use quinn::Endpoint;
use quinn::crypto::rustls::QuicClientConfig;
use rustls::crypto::aws_lc_rs;
use rustls::{ClientConfig, HandshakeKind};
use tokio::net::TcpStream;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::support::{Client, Credulous, Protocol, Server, eventually, example};

#[tokio::test]
async fn actix_web_serves_a_page_and_resumes() {
    let server = Server::start(example("actix_web").arg("127.0.0.1:0")).await;
    for protocol in Protocol::ALL {
        let client = Client::new(&server, protocol);
        for kind in [HandshakeKind::Full, HandshakeKind::Resumed] {
            let reply = client.get("/").await;
            assert_eq!(reply.body(), "Hello from actix-web.\n");
            assert_eq!(reply.extensions().get(), Some(&kind));
        }
    }
}

#[tokio::test]
async fn tonic_answers_and_resumes_while_another_handshake_stalls() {
    let server = Server::start(example("tonic").arg("127.0.0.1:0")).await;
    let stalled = TcpStream::connect(server.address()).await.unwrap();
    let client = Client::new(&server, Protocol::Http2);
    for kind in [HandshakeKind::Full, HandshakeKind::Resumed] {
        let stream = client.connect().await;
        assert_eq!(stream.get_ref().1.handshake_kind(), Some(kind));
        let handshake = http2::handshake(TokioExecutor::new(), TokioIo::new(stream));
        let (mut sender, connection) = handshake.await.unwrap();
        tokio::spawn(connection);

        let channel = tower::service_fn(move |request| sender.send_request(request));
        let mut health = HealthClient::with_origin(channel, server.printed("URL").parse().unwrap());
        let reply = eventually(health.check(HealthCheckRequest::default())).await;
        assert_eq!(reply.unwrap().get_ref().status(), ServingStatus::Serving);
    }
    let still_open = stalled.try_read(&mut [0]).unwrap_err();
    assert_eq!(still_open.kind(), ErrorKind::WouldBlock);
}

#[tokio::test]
async fn quinn_echoes_and_resumes() {
    let server = Server::start(example("quinn").arg("127.0.0.1:0")).await;
    let provider = aws_lc_rs::default_provider();
    let verifier = Arc::new(Credulous::new(&provider, None));
    let mut config = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .unwrap()
        .dangerous()
        .with_custom_certificate_verifier(verifier.clone())
        .with_no_client_auth();
    config.alpn_protocols = vec![b"echo".to_vec()];
    let crypto = QuicClientConfig::try_from(config).unwrap();
    let mut endpoint = Endpoint::client("127.0.0.1:0".parse().unwrap()).unwrap();
    endpoint.set_default_client_config(quinn::ClientConfig::new(Arc::new(crypto)));

    for message in ["full", "resumed"] {
        let connecting = endpoint.connect(server.address(), "localhost").unwrap();
        let connection = eventually(connecting).await.unwrap();
        let (mut send, mut receive) = connection.open_bi().await.unwrap();
        send.write_all(message.as_bytes()).await.unwrap();
        send.finish().unwrap();
        let echo = eventually(receive.read_to_end(100)).await.unwrap();
        assert_eq!(echo, message.as_bytes());
        // quinn does not say whether it resumed, but only a full handshake is signed.
        assert_eq!(verifier.signatures(), 1, "{message}");
    }
}
