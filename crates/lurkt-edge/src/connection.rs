//! One client's connection: its handshake, and the protocol on it.

use std::{
    convert::Infallible,
    net::SocketAddr,
    pin::{Pin, pin},
    sync::{Arc, Mutex},
};

use hyper::{
    StatusCode,
    http::uri::Authority,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use lurkt::{AcceptError, Greeting};
use rustls::{pki_types::ServerName, sign::CertifiedKey};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    sync::OwnedSemaphorePermit,
};

use crate::{
    config::host_name,
    edge::Edge,
    forward::Client,
    lock, proxy,
    sites::{Backend, Site},
    watched::{Progress, Watched},
};

pub(crate) struct Connection {
    pub(crate) edge: Arc<Edge>,
    /// The site that the client named in its handshake, as it was then.
    pub(crate) site: Arc<Site>,
    pub(crate) client: Client,
    pub(crate) progress: Arc<Progress>,
    server_name: Option<String>,
    certificate: Arc<CertifiedKey>,
    /// The last host that the certificate was found to cover, and its name.
    covered: Mutex<Option<(Authority, String)>>,
    _seat: OwnedSemaphorePermit,
}

pub(crate) async fn serve(
    edge: Arc<Edge>,
    tcp: TcpStream,
    peer: SocketAddr,
    seat: OwnedSemaphorePermit,
) {
    let _open = edge.metrics.connection();
    let handshake = async {
        let greeting = Greeting::read(tcp).await?;
        let name = greeting.server_name().unwrap_or_default();
        let site = edge.sites.load().find(name.trim_end_matches('.')).cloned();
        let Some(site) = site else {
            return Err(greeting.refuse().await);
        };
        let accepted = site.acceptor.accept_greeting(greeting).await?;
        Ok((site, accepted))
    };
    // Boxed, so that the connection does not keep its size.
    let (site, (stream, certificate)) = match Box::pin(handshake).await {
        Ok(accepted) => accepted,
        Err(error) => return report(&edge, peer, &error),
    };
    let connection = Arc::new(Connection {
        edge: edge.clone(),
        site,
        client: Client::new(peer),
        progress: Arc::default(),
        server_name: stream.get_ref().1.server_name().map(str::to_owned),
        certificate,
        covered: Mutex::default(),
        _seat: seat,
    });
    match &connection.site.backend {
        Backend::Tcp(origin) => Box::pin(origin.serve(&connection, stream)).await,
        Backend::Http(_) => {
            let http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
            let stream = Watched(stream, connection.progress.clone());
            match http2 {
                true => Box::pin(connection.http2(stream)).await,
                false => Box::pin(connection.http1(stream)).await,
            }
        }
    }
}

fn report(edge: &Edge, peer: SocketAddr, error: &AcceptError) {
    tracing::debug!(%peer, %error, "a handshake failed");
    edge.metrics.handshake_failed(error);
}

impl Connection {
    /// The site for a request, by today's configuration. A connection serves a host only if its
    /// certificate is for that host, and is the one that the host's own site would show. The name in
    /// the handshake may also have moved to another key of the same credential.
    pub(crate) fn route(&self, host: &Authority) -> Result<Arc<Site>, StatusCode> {
        let mut covered = lock(&self.covered);
        let (_, name) = match &mut *covered {
            Some(known) if known.0 == *host => known,
            other => {
                let name = host_name(host).ok_or(StatusCode::BAD_REQUEST)?;
                if !covers(&self.certificate, &name) {
                    return Err(StatusCode::MISDIRECTED_REQUEST);
                }
                other.insert((host.clone(), name.to_str().to_ascii_lowercase()))
            }
        };
        let sites = self.edge.sites.load();
        let (own, named) = (&self.site.signer, || {
            self.server_name.as_ref() == Some(name)
        });
        let site = sites.find(name).filter(|it| {
            Arc::ptr_eq(it, &self.site) || it.signer == *own || (named() && it.signer.0 == own.0)
        });
        site.cloned().ok_or(StatusCode::MISDIRECTED_REQUEST)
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

/// Whether a key's certificate is for a host.
pub(crate) fn covers(key: &CertifiedKey, host: &ServerName<'_>) -> bool {
    let leaf = key.cert.first().map(webpki::EndEntityCert::try_from);
    matches!(leaf, Some(Ok(leaf)) if leaf.verify_is_valid_for_subject_name(host).is_ok())
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

/// The most bytes in a head, and in what one connection or stream has read or is to write.
pub(crate) const BUFFER: usize = 64 * 1024;
const STREAMS: u32 = 128;
const LAST_WORD: std::time::Duration = std::time::Duration::from_millis(100);
