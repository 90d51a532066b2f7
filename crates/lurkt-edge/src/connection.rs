//! One client's connection: its handshake, and the protocol on it.

use std::{
    convert::Infallible,
    net::SocketAddr,
    pin::{Pin, pin},
    sync::Arc,
};

use hyper::{
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use lurkt::{Greeting, TlsStream};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    sync::OwnedSemaphorePermit,
};

use crate::{
    edge::Edge,
    forward::Client,
    metrics::Unserved,
    proxy,
    route::Router,
    shares::{Network, Share},
    sites::{Backend, Site},
    socket::Socket,
    watched::{Progress, Watched},
};

pub(crate) struct Connection {
    pub(crate) edge: Arc<Edge>,
    /// The site that the client named in its handshake, as it was then.
    pub(crate) site: Arc<Site>,
    pub(crate) client: Client,
    pub(crate) progress: Arc<Progress>,
    pub(crate) router: Router,
    _seat: (Share<Network>, Share<Arc<str>>, OwnedSemaphorePermit),
}

pub(crate) async fn serve(
    edge: Arc<Edge>,
    tcp: TcpStream,
    peer: SocketAddr,
    seat: OwnedSemaphorePermit,
) {
    let (_open, socket) = (edge.metrics.connection(), Socket::new(tcp));
    let work = pin!(async {
        // Boxed, so that the connection does not keep its size.
        match Box::pin(Connection::accept(&edge, socket.clone(), peer, seat)).await {
            Ok((connection, stream)) => connection.serve(stream).await,
            Err(cause) => edge.metrics.unserved(peer, &cause),
        }
    });
    socket.gather(work).await;
}

impl Connection {
    async fn accept(
        edge: &Arc<Edge>,
        socket: Socket,
        peer: SocketAddr,
        seat: OwnedSemaphorePermit,
    ) -> Result<(Arc<Self>, Box<TlsStream<Socket>>), Unserved> {
        let (holders, most) = (&edge.connections, edge.sites.load().client_limit);
        let by_client = holders.clients.take(peer.ip().into(), 1, most);
        let by_client = by_client.ok_or(Unserved::ClientLimit)?;

        let greeting = Greeting::read(socket).await?;
        let name = greeting.server_name().unwrap_or_default().to_owned();
        let site = edge.sites.load().find(&name).cloned();
        let Some(site) = site else {
            return Err(greeting.refuse().await.into());
        };
        let by_site = holders.sites.take(site.label.clone(), 1, site.limit);
        let by_site = by_site.ok_or_else(|| Unserved::SiteLimit(site.label.clone()))?;

        let (stream, certificate) = site.acceptor.accept_greeting(greeting).await?;
        let connection = Self {
            edge: edge.clone(),
            site,
            client: Client::new(peer),
            progress: Arc::default(),
            router: Router::new(name, certificate),
            _seat: (by_client, by_site, seat),
        };
        Ok((connection.into(), stream.into()))
    }

    async fn serve(self: Arc<Self>, stream: Box<TlsStream<Socket>>) {
        let (socket, tls) = stream.get_ref();
        socket.stop_gathering();
        let http2 = tls.alpn_protocol() == Some(b"h2");
        if let Backend::Tcp(origin) = &self.site.backend {
            return Box::pin(origin.serve(&self, stream)).await;
        }
        let stream = Watched(stream, self.progress.clone());
        match http2 {
            true => Box::pin(self.http2(stream)).await,
            false => Box::pin(self.http1(stream)).await,
        }
    }

    async fn http1(self: &Arc<Self>, stream: impl Stream) {
        let served = http1::Builder::new()
            .max_buf_size(BUFFER)
            .header_read_timeout(None)
            .serve_connection(TokioIo::new(stream), self.service())
            .with_upgrades();
        self.drive(served, |it| it.graceful_shutdown()).await;
    }

    async fn http2(self: &Arc<Self>, stream: impl Stream) {
        let served = http2::Builder::new(TokioExecutor::new())
            .max_concurrent_streams(STREAMS)
            .max_header_list_size(BUFFER as u32)
            .max_send_buf_size(BUFFER)
            .serve_connection(TokioIo::new(stream), self.service());
        self.drive(served, |it| it.graceful_shutdown()).await;
    }

    fn service(
        self: &Arc<Self>,
    ) -> impl hyper::service::Service<
        hyper::Request<hyper::body::Incoming>,
        Response = hyper::Response<crate::access::Reported>,
        Error = Infallible,
        Future: Send + 'static,
    > + use<> {
        let connection = self.clone();
        service_fn(move |request| proxy::answer(connection.clone(), request))
    }

    /// Runs a hyper connection until it ends or stalls. `finish` tells it to take no more requests.
    async fn drive<C: Future>(&self, served: C, finish: impl Fn(Pin<&mut C>)) {
        let mut served = pin!(served);
        let mut stalled = pin!(self.progress.stalled(self.site.idle_timeout));
        tokio::select! {
            biased;
            _ = &mut served => return,
            () = &mut stalled => {}
            () = self.edge.stopping.cancelled() => {
                finish(served.as_mut());
                tokio::select! {
                    _ = &mut served => return,
                    () = stalled => {}
                }
            }
        }
        // An idle connection closes cleanly, if it can at once.
        finish(served.as_mut());
        let _ = tokio::time::timeout(LAST_WORD, served).await;
    }
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

/// The most bytes in a head, and in what one connection or stream has read or is to write.
pub(crate) const BUFFER: usize = 64 * 1024;
pub(crate) const STREAMS: u32 = 128;
const LAST_WORD: std::time::Duration = std::time::Duration::from_millis(100);
