//! An HTTPS client that makes one connection per request and sends paths as they are written.

use std::net::SocketAddr;
use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::{http1, http2};
use hyper::{Method, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use lurkt::attest::{Connector, Verified};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::{ClientConfig, HandshakeKind};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::{Credulous, Server, eventually};

/// A response, with the [`HandshakeKind`] of its connection among its extensions.
pub(crate) type Reply = Response<Bytes>;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Protocol {
    Http1,
    Http2,
}

impl Protocol {
    pub(crate) const ALL: [Self; 2] = [Self::Http1, Self::Http2];

    fn alpn(self) -> &'static [u8] {
        match self {
            Self::Http1 => b"http/1.1",
            Self::Http2 => b"h2",
        }
    }
}

pub(crate) struct Client {
    address: SocketAddr,
    protocol: Protocol,
    connector: TlsConnector,
}

impl Client {
    pub(crate) fn new(server: &Server, protocol: Protocol) -> Self {
        Self::with_provider(server, protocol, aws_lc_rs::default_provider())
    }

    pub(crate) fn with_provider(
        server: &Server,
        protocol: Protocol,
        provider: CryptoProvider,
    ) -> Self {
        Self::build(server, protocol, provider, &rustls::version::TLS13)
    }

    pub(crate) fn tls12(server: &Server) -> Self {
        let provider = aws_lc_rs::default_provider();
        Self::build(server, Protocol::Http1, provider, &rustls::version::TLS12)
    }

    /// Makes a connection on which the Service must prove `expect`.
    pub(crate) async fn verify(&self, expect: &str) -> Verified {
        let config = ClientConfig::clone(self.connector.config());
        let connector = Connector::new(config, expect.parse().unwrap());
        let socket = TcpStream::connect(self.address).await.unwrap();
        let connect = connector.connect("localhost".try_into().unwrap(), socket);
        eventually(connect).await.unwrap().1
    }

    fn build(
        server: &Server,
        protocol: Protocol,
        provider: CryptoProvider,
        version: &'static rustls::SupportedProtocolVersion,
    ) -> Self {
        // Most servers here make their own certificate. The clients in `interop` check its name.
        let verifier = Credulous::new(&provider, None);
        let mut config = ClientConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&[version])
            .unwrap()
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        config.alpn_protocols = vec![protocol.alpn().to_vec()];
        Self {
            address: server.address(),
            protocol,
            connector: Arc::new(config).into(),
        }
    }

    pub(crate) async fn get(&self, path: &str) -> Reply {
        self.fetch(Method::GET, path, &[]).await
    }

    pub(crate) async fn fetch(
        &self,
        method: Method,
        path: &str,
        headers: &[(&str, &str)],
    ) -> Reply {
        let (parts, body) = self.send(method, path, headers).await.into_parts();
        let body = eventually(body.collect()).await.unwrap();
        Response::from_parts(parts, body.to_bytes())
    }

    /// Returns before the body is read. Over HTTP/2 the server can send only 64 KiB until then.
    pub(crate) async fn send(
        &self,
        method: Method,
        path: &str,
        headers: &[(&str, &str)],
    ) -> Response<Incoming> {
        let mut request = Request::builder().method(method);
        for &(name, value) in headers {
            request = request.header(name, value);
        }

        let stream = self.connect().await;
        let handshake: HandshakeKind = stream.get_ref().1.handshake_kind().unwrap();
        let io = TokioIo::new(stream);
        let response = match self.protocol {
            Protocol::Http1 => {
                let (mut sender, connection) = http1::handshake(io).await.unwrap();
                tokio::spawn(connection);
                let request = request.uri(path).header("host", self.address.to_string());
                eventually(sender.send_request(request.body(String::new()).unwrap())).await
            }
            Protocol::Http2 => {
                let (mut sender, connection) = http2::Builder::new(TokioExecutor::new())
                    .initial_stream_window_size(64 * 1024)
                    .handshake(io)
                    .await
                    .unwrap();
                tokio::spawn(connection);
                let request = request.uri(format!("https://{}{path}", self.address));
                eventually(sender.send_request(request.body(String::new()).unwrap())).await
            }
        };
        let mut response = response.unwrap();
        response.extensions_mut().insert(handshake);
        response
    }

    pub(crate) async fn connect(&self) -> TlsStream<TcpStream> {
        self.try_connect().await.unwrap()
    }

    pub(crate) async fn try_connect(&self) -> std::io::Result<TlsStream<TcpStream>> {
        let tcp = TcpStream::connect(self.address).await.unwrap();
        tcp.set_nodelay(true).unwrap();
        let handshake = self.connector.connect(self.address.ip().into(), tcp);
        eventually(handshake).await
    }
}
