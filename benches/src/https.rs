//! HTTP/1.1 over loopback, with a new connection for each request.

use std::{
    convert::Infallible,
    io,
    net::{Ipv4Addr, SocketAddr},
    time::{Duration, Instant},
};

use http_body_util::{BodyExt, Empty, Full};
use hyper::{
    Request, Response, StatusCode, body::Bytes, client, header::HOST, server, service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::Runtime,
    task::JoinSet,
};
use tokio_rustls::client::TlsStream;

use crate::{
    Case, Handshake, SERVER_NAME,
    client::Client,
    server::{Acceptor, Site},
};

/// A case's server on a loopback port, and its clients. The server stops when this is dropped.
pub struct Https {
    download: Download,
    client_runtime: Runtime,
    _server_runtime: Runtime,
    _site: Site,
}

impl Https {
    /// The body sizes of the paper's Table IV, with their names.
    pub const BODIES: [(&str, usize); 5] = [
        ("0B", 0),
        ("1KB", 1 << 10),
        ("10KB", 10 << 10),
        ("100KB", 100 << 10),
        ("1MB", 1 << 20),
    ];

    /// Starts a server that answers every request with `body_len` bytes from memory.
    ///
    /// # Panics
    ///
    /// If the case resumes.
    pub fn new(case: Case, body_len: usize) -> Self {
        assert!(!case.handshake.resumes(), "HTTPS takes full handshakes");
        let site = Site::new(case);
        let runtime = || Runtime::new().expect("the runtime starts");
        let server_runtime = runtime();
        let listener = server_runtime
            .block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
            .expect("a loopback port is free");
        let download = Download {
            client: Client::new(case),
            address: listener.local_addr().expect("the listener is bound"),
            handshake: case.handshake,
            body_len,
        };
        let body = vec![b'x'; body_len].into();
        server_runtime.spawn(serve(listener, site.acceptor(case.handshake), body));
        Self {
            download,
            client_runtime: runtime(),
            _server_runtime: server_runtime,
            _site: site,
        }
    }

    /// Has `clients` clients make `requests` requests each, and returns the time on the clock.
    ///
    /// The clients share the machine with the server, so their work is in that time.
    pub fn run(&self, clients: u64, requests: u64) -> Duration {
        let client = |_| {
            let download = self.download.clone();
            async move {
                for _ in 0..requests {
                    download.run().await;
                }
            }
        };
        self.client_runtime.block_on(async {
            let start = Instant::now();
            let tasks: JoinSet<()> = (0..clients).map(client).collect();
            tasks.join_all().await;
            start.elapsed()
        })
    }
}

/// One request on a connection of its own, and what to expect of it.
#[derive(Clone)]
struct Download {
    client: Client,
    address: SocketAddr,
    handshake: Handshake,
    body_len: usize,
}

impl Download {
    async fn run(&self) {
        let socket = TcpStream::connect(self.address).await;
        let socket = without_delay(socket.expect("the server listens"));
        let mut stream = self.client.connect(socket).await;
        let len = get(&mut stream).await.expect("the server answers");
        assert_eq!(len, self.body_len, "body length");
        self.client.finish(stream, self.handshake).await;
    }
}

/// Fetches `/`, and returns the length of the body.
async fn get(stream: &mut TlsStream<TcpStream>) -> hyper::Result<usize> {
    let (mut sender, connection) = client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let exchange = async move {
        let request = Request::get("/")
            .header(HOST, SERVER_NAME)
            .body(Empty::<Bytes>::new())
            .expect("the request is well formed");
        let mut response = sender.send_request(request).await?;
        assert_eq!(response.status(), StatusCode::OK);
        let mut len = 0;
        while let Some(frame) = response.frame().await {
            len += frame?.data_ref().map_or(0, Bytes::len);
        }
        Ok(len)
    };
    let (len, _) = tokio::try_join!(exchange, connection.without_shutdown())?;
    Ok(len)
}

/// Answers every request with `body`. It is for the clients to notice a failed connection.
pub(crate) async fn serve(listener: TcpListener, acceptor: Acceptor, body: Bytes) {
    loop {
        let (socket, _) = listener.accept().await.expect("the listener accepts");
        tokio::spawn(answer(socket, acceptor.clone(), body.clone()));
    }
}

/// Answers one request and closes first, so that `TIME_WAIT` does not use up the clients' ports.
async fn answer(socket: TcpStream, acceptor: Acceptor, body: Bytes) -> io::Result<()> {
    let stream = acceptor.accept(without_delay(socket)).await?;
    let respond = |_| async { Ok::<_, Infallible>(Response::new(Full::new(body.clone()))) };
    server::conn::http1::Builder::new()
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), service_fn(respond))
        .await
        .map_err(io::Error::other)
}

fn without_delay(socket: TcpStream) -> TcpStream {
    socket.set_nodelay(true).expect("the socket is open");
    socket
}
