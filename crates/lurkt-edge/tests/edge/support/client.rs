//! Clients that trust the shared authority.

use std::{io, net::SocketAddr, sync::Arc};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::{
    Request, Response,
    body::Incoming,
    client::conn::{http1, http2},
    header::HOST,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use lurkt_testkit::{Authority, client_provider};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpSocket, TcpStream},
};
use tokio_rustls::TlsConnector;

use super::{Body, eventually, whole};

pub(crate) type Reply = Response<Bytes>;
pub(crate) type Tls = tokio_rustls::client::TlsStream<TcpStream>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Protocol {
    Http1,
    Http2,
}

impl Protocol {
    pub(crate) const ALL: [Self; 2] = [Self::Http1, Self::Http2];

    /// A connection on which a test speaks for itself.
    pub(crate) async fn tls(self, address: SocketAddr, name: &str) -> io::Result<Tls> {
        self.tls_from([127, 0, 0, 1], address, name).await
    }

    /// The same, from another of loopback's addresses.
    pub(crate) async fn tls_from(
        self,
        source: [u8; 4],
        address: SocketAddr,
        name: &str,
    ) -> io::Result<Tls> {
        let builder = Authority::shared().client(client_provider());
        let mut config = builder.with_no_client_auth();
        config.alpn_protocols = vec![match self {
            Self::Http1 => b"http/1.1".to_vec(),
            Self::Http2 => b"h2".to_vec(),
        }];
        let socket = TcpSocket::new_v4()?;
        socket.bind((source, 0).into())?;
        let tcp = socket.connect(address).await?;
        tcp.set_nodelay(true)?;
        let name = name.to_owned().try_into().unwrap();
        eventually(TlsConnector::from(Arc::new(config)).connect(name, tcp)).await
    }
}

/// One connection.
pub(crate) struct Client {
    /// The host of its requests. At first it is the name in the handshake.
    pub(crate) host: String,
    sender: Sender,
}

enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

impl Client {
    pub(crate) async fn connect(
        to: SocketAddr,
        protocol: Protocol,
        name: &str,
    ) -> io::Result<Self> {
        Ok(Self::over(protocol.tls(to, name).await?, protocol, name).await)
    }

    pub(crate) async fn over(
        io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        protocol: Protocol,
        host: &str,
    ) -> Self {
        let (io, host) = (TokioIo::new(io), host.to_owned());
        let sender = match protocol {
            Protocol::Http1 => {
                let (sender, connection) = http1::handshake(io).await.unwrap();
                tokio::spawn(connection.with_upgrades());
                Sender::Http1(sender)
            }
            Protocol::Http2 => {
                let handshake = http2::handshake(TokioExecutor::new(), io);
                let (sender, connection) = handshake.await.unwrap();
                tokio::spawn(connection);
                Sender::Http2(sender)
            }
        };
        Self { host, sender }
    }

    pub(crate) async fn get(&mut self, path: &str) -> Reply {
        self.fetch("GET", path, &[]).await
    }

    pub(crate) async fn fetch(
        &mut self,
        method: &str,
        path: &str,
        fields: &[(&str, &str)],
    ) -> Reply {
        self.exchange(request(method, path, fields, whole("")))
            .await
    }

    pub(crate) async fn exchange(&mut self, request: Request<Body>) -> Reply {
        let (head, body) = self.send(request).await.unwrap().into_parts();
        let body = eventually(body.collect()).await.unwrap();
        Response::from_parts(head, body.to_bytes())
    }

    /// Returns before the response's body is read. The request's URI is a path.
    pub(crate) async fn send(
        &mut self,
        request: Request<Body>,
    ) -> hyper::Result<Response<Incoming>> {
        eventually(self.send_slowly(request)).await
    }

    /// As [`Self::send`], for as long as it takes.
    pub(crate) async fn send_slowly(
        &mut self,
        mut request: Request<Body>,
    ) -> hyper::Result<Response<Incoming>> {
        match &mut self.sender {
            Sender::Http1(sender) => {
                let host = request.headers_mut().entry(HOST);
                host.or_insert(self.host.parse().unwrap());
                sender.ready().await?;
                sender.send_request(request).await
            }
            Sender::Http2(sender) => {
                let uri = format!("https://{}{}", self.host, request.uri());
                *request.uri_mut() = uri.parse().unwrap();
                sender.send_request(request).await
            }
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => sender.is_closed(),
            Sender::Http2(sender) => sender.is_closed(),
        }
    }
}

pub(crate) fn request(
    method: &str,
    path: &str,
    fields: &[(&str, &str)],
    body: Body,
) -> Request<Body> {
    let start = Request::builder().method(method).uri(path);
    let head = (fields.iter()).fold(start, |head, (name, value)| head.header(*name, *value));
    head.body(body).unwrap()
}

pub(crate) fn text(reply: &Reply) -> &str {
    str::from_utf8(reply.body()).unwrap()
}
