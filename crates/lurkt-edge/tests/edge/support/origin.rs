//! An origin in the test's process, for what nginx cannot do.

use std::{
    convert::Infallible,
    io,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use headers::{HeaderMapExt, SecWebsocketAccept, SecWebsocketKey};
use http_body_util::BodyExt;
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use super::{Body, whole};

/// Its connections are cut when it is dropped.
pub(crate) struct Origin {
    pub(crate) address: SocketAddr,
    connections: Arc<AtomicUsize>,
    requests: Arc<AtomicUsize>,
    _task: JoinSet<()>,
}

impl Origin {
    /// An HTTP/1.1 server.
    pub(crate) async fn start<F>(
        answer: impl Fn(Request<Incoming>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        let requests = Arc::new(AtomicUsize::new(0));
        let shared = Arc::new((answer, requests.clone()));
        let origin = Self::raw(move |tcp| {
            let shared = shared.clone();
            let service = service_fn(move |request| {
                shared.1.fetch_add(1, SeqCst);
                let response = shared.0(request);
                async { Ok::<_, Infallible>(response.await) }
            });
            let served = http1::Builder::new().serve_connection(TokioIo::new(tcp), service);
            async { drop(served.with_upgrades().await) }
        });
        Self {
            requests,
            ..origin.await
        }
    }

    /// A server that speaks for itself on each connection.
    pub(crate) async fn raw<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, connections) = (
            listener.local_addr().unwrap(),
            Arc::<AtomicUsize>::default(),
        );
        let (mut task, count) = (JoinSet::new(), connections.clone());
        task.spawn(async move {
            let mut open = JoinSet::new();
            loop {
                let (tcp, _) = listener.accept().await.unwrap();
                tcp.set_nodelay(true).unwrap();
                count.fetch_add(1, SeqCst);
                open.spawn(serve(tcp));
            }
        });
        Self {
            address,
            connections,
            requests: Arc::default(),
            _task: task,
        }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// How many it has accepted.
    pub(crate) fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }

    /// How many have reached the function given to [`Self::start`].
    pub(crate) fn requests(&self) -> usize {
        self.requests.load(SeqCst)
    }
}

pub(crate) fn response(status: u16, fields: &[(&str, &str)], body: Body) -> Response<Body> {
    let start = Response::builder().status(status);
    let head = (fields.iter()).fold(start, |head, (name, value)| head.header(*name, *value));
    head.body(body).unwrap()
}

/// Answers with the request's own body, as it comes.
pub(crate) async fn echo(request: Request<Incoming>) -> Response<Body> {
    response(
        200,
        &[],
        request.into_body().map_err(io::Error::other).boxed(),
    )
}

/// Accepts a WebSocket, sends the text `hi`, and then sends back every byte.
pub(crate) async fn websocket(request: Request<Incoming>) -> Response<Body> {
    let key: SecWebsocketKey = request.headers().typed_get().unwrap();
    tokio::spawn(async move {
        let stream = TokioIo::new(hyper::upgrade::on(request).await.unwrap());
        let (mut from, mut to) = tokio::io::split(stream);
        to.write_all(b"\x81\x02hi").await?;
        tokio::io::copy(&mut from, &mut to).await?;
        to.shutdown().await
    });
    let fields = [("connection", "upgrade"), ("upgrade", "websocket")];
    let mut response = response(101, &fields, whole(""));
    (response.headers_mut()).typed_insert(SecWebsocketAccept::from(key));
    response
}

/// Reads up to an empty line or the end, and no further.
pub(crate) async fn read_head(stream: &mut (impl AsyncRead + Unpin)) -> String {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n")
        && let Ok(byte) = stream.read_u8().await
    {
        head.push(byte);
    }
    String::from_utf8_lossy(&head).into_owned()
}
