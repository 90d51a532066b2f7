//! `/metrics` and `/health`.

use std::{collections::VecDeque, convert::Infallible, sync::Arc, time::Duration};

use http_body_util::Full;
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{ALLOW, CONTENT_TYPE, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Mutex,
    task::{AbortHandle, JoinSet},
};

use crate::{blocking, net::patiently, shared::Shared};

/// Answers one request on each connection, until the server stops.
pub(crate) async fn serve(shared: Arc<Shared>, listener: TcpListener) {
    let endpoint = Arc::new(Endpoint {
        shared: shared.clone(),
        rendering: Arc::default(),
    });
    let (mut tasks, mut open) = (JoinSet::new(), VecDeque::<AbortHandle>::new());
    while let Some((stream, _)) = shared.unless_stopped(patiently(|| listener.accept())).await {
        while tasks.try_join_next().is_some() {}
        open.retain(|task| !task.is_finished());
        // The oldest goes, so that idle connections cannot keep a health check out.
        if open.len() >= MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        open.push_back(tasks.spawn(endpoint.clone().converse(stream)));
    }
    tasks.shutdown().await;
}

struct Endpoint {
    shared: Arc<Shared>,
    /// Scrapes take one blocking thread between them: administrators need the others.
    rendering: Arc<Mutex<()>>,
}

impl Endpoint {
    async fn converse(self: Arc<Self>, stream: TcpStream) {
        let service = service_fn(|request| self.answer(request));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_TIMEOUT)
            .max_buf_size(MAX_HEADER)
            .keep_alive(false)
            .half_close(true)
            .serve_connection(TokioIo::new(stream), service);
        let _ = tokio::time::timeout(TIMEOUT, connection).await;
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        let reads = matches!(*request.method(), Method::GET | Method::HEAD);
        let (status, kind, body) = match request.uri().path() {
            "/health" | "/metrics" if !reads => {
                (StatusCode::METHOD_NOT_ALLOWED, TEXT, "use GET\n".into())
            }
            "/health" if self.shared.healthy() => (StatusCode::OK, TEXT, "ok\n".into()),
            "/health" => (
                StatusCode::SERVICE_UNAVAILABLE,
                TEXT,
                "the Service is not serving\n".into(),
            ),
            "/metrics" => match self.render().await {
                Some(text) => (StatusCode::OK, OPEN_METRICS, text),
                None => (StatusCode::INTERNAL_SERVER_ERROR, TEXT, String::new()),
            },
            _ => (
                StatusCode::NOT_FOUND,
                TEXT,
                "try /metrics or /health\n".into(),
            ),
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        headers.insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        Ok(response)
    }

    async fn render(&self) -> Option<String> {
        let (turn, shared) = (
            self.rendering.clone().lock_owned().await,
            self.shared.clone(),
        );
        let render = move || {
            let _turn = turn;
            super::render(&shared)
        };
        blocking(render).await.ok()?.ok()
    }
}

const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const MAX_CONNECTIONS: usize = 32;
const MAX_HEADER: usize = 16 * 1024;
const HEADER_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(30);
