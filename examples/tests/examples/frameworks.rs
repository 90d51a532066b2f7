//! The examples behind the feature `frameworks`.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use quinn::Endpoint;
use quinn::crypto::rustls::QuicClientConfig;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, HandshakeKind, SignatureScheme};
use tokio::net::TcpStream;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::support::{Client, Protocol, Server, eventually, example};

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
    let signatures = Arc::new(CountSignatures::default());
    let mut config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .unwrap()
        .dangerous()
        .with_custom_certificate_verifier(signatures.clone())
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
        assert_eq!(signatures.0.load(Ordering::Relaxed), 1, "{message}");
    }
}

/// quinn does not say whether a handshake was resumed, but only a full one carries a signature.
#[derive(Debug, Default)]
struct CountSignatures(AtomicUsize);

impl ServerCertVerifier for CountSignatures {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        unreachable!("QUIC has no TLS 1.2")
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.fetch_add(1, Ordering::Relaxed);
        let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms;
        crypto::verify_tls13_signature(message, certificate, signature, &algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ECDSA_NISTP256_SHA256]
    }
}
