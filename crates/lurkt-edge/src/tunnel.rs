//! Connections whose bytes the edge only carries: WebSockets, and sites in TCP mode.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use hyper::{http::uri::Authority, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use lurkt::TlsStream;
use ppp::{v1, v2};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::{
    access::Report,
    config::ProxyProtocol,
    connection::Connection,
    socket::Socket,
    watched::{Progress, Watched},
};

pub(crate) struct TcpOrigin {
    pub(crate) address: Authority,
    pub(crate) connect_timeout: Duration,
    pub(crate) header: ProxyProtocol,
}

impl TcpOrigin {
    pub(crate) async fn serve(&self, connection: &Arc<Connection>, client: Box<TlsStream<Socket>>) {
        let _report = Report::tcp(connection.clone(), client.get_ref().1.server_name());
        let connect = async {
            let header = self.header(connection.client.address, &client)?;
            let mut origin = TcpStream::connect(self.address.as_str()).await?;
            origin.set_nodelay(true)?;
            origin.write_all(&header).await.map(|()| origin)
        };
        let origin = timeout(self.connect_timeout, connect).await;
        match origin.map_err(io::Error::from).flatten() {
            Ok(origin) => carry(client, origin, connection.site.tunnel_timeout).await,
            Err(error) => tracing::warn!(origin = %self.address, "the origin failed: {error}"),
        }
    }

    /// Version 2 also has the server name and the protocol that the client chose.
    fn header(&self, peer: SocketAddr, client: &TlsStream<Socket>) -> io::Result<Vec<u8>> {
        let (tcp, tls) = client.get_ref();
        let local = tcp.local_addr()?;
        let ends = (
            peer,
            SocketAddr::new(local.ip().to_canonical(), local.port()),
        );
        match self.header {
            ProxyProtocol::Off => Ok(Vec::new()),
            ProxyProtocol::V1 => Ok(v1::Addresses::from(ends).to_string().into()),
            ProxyProtocol::V2 => {
                let command = v2::Version::Two | v2::Command::Proxy;
                let mut header = v2::Builder::with_addresses(command, v2::Protocol::Stream, ends);
                if let Some(name) = tls.server_name() {
                    header = header.write_tlv(v2::Type::Authority, name.as_bytes())?;
                }
                if let Some(protocol) = tls.alpn_protocol() {
                    header = header.write_tlv(v2::Type::ALPN, protocol)?;
                }
                header.build()
            }
        }
    }
}

/// Joins both sides once they have switched. The connection keeps its seat until then.
pub(crate) async fn websocket(connection: Arc<Connection>, ends: [OnUpgrade; 2], idle: Duration) {
    let _open = connection.edge.metrics.connection();
    let [client, origin] = ends;
    if let Ok((client, origin)) = tokio::try_join!(client, origin) {
        carry(TokioIo::new(client), TokioIo::new(origin), idle).await;
    }
}

async fn carry(
    client: impl AsyncRead + AsyncWrite + Unpin,
    origin: impl AsyncRead + AsyncWrite + Unpin,
    idle: Duration,
) {
    let progress = Arc::new(Progress::default());
    let mut client = Watched(client, progress.clone());
    let mut origin = Watched(origin, progress.clone());
    tokio::select! {
        _ = tokio::io::copy_bidirectional_with_sizes(&mut client, &mut origin, RECORD, RECORD) => {}
        () = progress.stalled(idle) => {}
    }
}

/// What one TLS record holds.
const RECORD: usize = 16 * 1024;
