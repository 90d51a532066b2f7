//! The server behind the caching proxies, which counts what reaches it.

use std::{
    fs, io,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use anyhow::Result;
use http_body_util::Full;
use hyper::{
    Request, Response,
    body::{Bytes, Incoming},
    header::{CACHE_CONTROL, CONTENT_TYPE},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, runtime::Runtime};

use crate::compare::bench::Bench;

/// Serves the bench's files in plain HTTP, each fresh for an hour, until it is dropped.
pub(crate) struct Origin {
    pub(super) address: SocketAddr,
    files: Arc<Files>,
    _runtime: Runtime,
}

struct Files {
    root: PathBuf,
    requests: AtomicUsize,
}

impl Origin {
    pub(crate) fn start(bench: &Bench) -> Result<Self> {
        let runtime = Runtime::new()?;
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let address = listener.local_addr()?;
        let files = Arc::new(Files {
            root: bench.root().into(),
            requests: AtomicUsize::new(0),
        });
        runtime.spawn(files.clone().serve(listener));
        Ok(Self {
            address,
            files,
            _runtime: runtime,
        })
    }

    /// How many requests it has had.
    pub(crate) fn requests(&self) -> usize {
        self.files.requests.load(SeqCst)
    }
}

impl Files {
    async fn serve(self: Arc<Self>, listener: TcpListener) {
        while let Ok((socket, _)) = listener.accept().await {
            let files = self.clone();
            let service = service_fn(move |request| std::future::ready(files.answer(&request)));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        }
    }

    fn answer(&self, request: &Request<Incoming>) -> io::Result<Response<Full<Bytes>>> {
        self.requests.fetch_add(1, SeqCst);
        let name = request.uri().path().trim_start_matches('/');
        let len: usize = name.parse().map_err(io::Error::other)?;
        Response::builder()
            .header(CACHE_CONTROL, "max-age=3600")
            .header(CONTENT_TYPE, "text/plain")
            .body(fs::read(self.root.join(len.to_string()))?.into())
            .map_err(io::Error::other)
    }
}
