//! HTTP/1.1 or HTTP/2 on one TLS connection.

use std::future::pending;
use std::time::Duration;

use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::graceful::Watcher;
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_rustls::server::TlsStream;

use crate::files::Files;

pub(crate) struct Http {
    http1: http1::Builder,
    http2: http2::Builder<TokioExecutor>,
    files: Files,
}

impl Http {
    pub(crate) fn new(files: Files) -> Self {
        let mut http1 = http1::Builder::new();
        http1
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT);

        // A client cannot answer a ping in the middle of a header block (RFC 9113, 4.3), so pings
        // are HTTP/2's header time-out.
        let mut http2 = http2::Builder::new(TokioExecutor::new());
        http2
            .timer(TokioTimer::new())
            .keep_alive_interval(HEADER_TIMEOUT);

        Self {
            http1,
            http2,
            files,
        }
    }

    /// Returns when the connection ends. How it ended is the client's business, and is not logged.
    pub(crate) async fn serve(&self, stream: TlsStream<TcpStream>, shutdown: Watcher) {
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(H2);
        let io = TokioIo::new(stream);
        let respond = |request: Request<Incoming>| self.files.clone().respond(request.map(drop));

        if is_http2 {
            let requested = Notify::new();
            let service = service_fn(|request| {
                requested.notify_one();
                respond(request)
            });
            // Boxed, so that HTTP/1.1 connections do not carry its size.
            let connection = Box::pin(shutdown.watch(self.http2.serve_connection(io, service)));
            tokio::select! {
                _ = connection => {}
                () = no_first_request(&requested) => {}
            }
        } else {
            let connection = self.http1.serve_connection(io, service_fn(respond));
            let _ = shutdown.watch(connection).await;
        }
    }
}

pub(crate) fn alpn_protocols() -> Vec<Vec<u8>> {
    vec![H2.to_vec(), b"http/1.1".to_vec()]
}

/// Completes only if the first request is late. hyper sends no pings before the client's preface.
async fn no_first_request(requested: &Notify) {
    if timeout(HEADER_TIMEOUT, requested.notified()).await.is_ok() {
        pending().await
    }
}

const H2: &[u8] = b"h2";

/// How long a client may take to send a request's headers, the wait before them included.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
