//! `/metrics`, `/health` and purges, over plain HTTP.

use std::{convert::Infallible, net::SocketAddr, pin::Pin, sync::Arc, time::Duration};

use hyper::{
    Request, Response, StatusCode,
    body::Incoming,
    header::{self, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    net::TcpStream,
    sync::OwnedSemaphorePermit,
    task::{JoinSet, spawn_blocking},
    time::timeout,
};

use crate::{
    body::{self, Body},
    cache::{Key, name_of},
    connection::BUFFER,
    edge::Edge,
    sites::Backend,
};

/// Answers one request.
pub(crate) async fn serve(
    edge: Arc<Edge>,
    tcp: TcpStream,
    peer: SocketAddr,
    _seat: OwnedSemaphorePermit,
) {
    let local = peer.ip().to_canonical().is_loopback();
    let service = service_fn(move |request| answer(edge.clone(), request, local));
    let connection = http1::Builder::new()
        .max_buf_size(BUFFER)
        .header_read_timeout(None)
        .keep_alive(false)
        .serve_connection(TokioIo::new(tcp), service);
    let connection: Pin<Box<dyn Future<Output = _> + Send>> = Box::pin(connection);
    let _ = timeout(TIMEOUT, connection).await;
}

async fn answer(
    edge: Arc<Edge>,
    request: Request<Incoming>,
    local: bool,
) -> Result<Response<Body>, Infallible> {
    let (edge, request) = (&*edge, request.map(drop));
    // A site whose origin is this address must not open it to the world.
    if request.headers().contains_key(header::VIA) {
        return Ok(body::status(StatusCode::FORBIDDEN));
    }
    let target = request.uri().path_and_query().map_or("", |it| it.as_str());
    Ok(match (request.method().as_str(), request.uri().path()) {
        ("PURGE", _) if local => purge(edge, target).await,
        ("PURGE", _) => body::text(
            StatusCode::FORBIDDEN,
            "purge from this machine's loopback\n",
        ),
        ("GET" | "HEAD", "/health") => health(edge).await,
        ("GET" | "HEAD", "/metrics") => match edge.metrics.render(&edge.sites.load()) {
            Ok(text) => {
                let mut response = Response::new(body::whole(text));
                (response.headers_mut()).insert(header::CONTENT_TYPE, OPEN_METRICS);
                response
            }
            Err(_) => body::status(StatusCode::INTERNAL_SERVER_ERROR),
        },
        _ => body::text(StatusCode::NOT_FOUND, USAGE),
    })
}

/// One tenant's Service must not take the whole edge out of a load balancer.
async fn health(edge: &Edge) -> Response<Body> {
    if !edge.sites.load().rule_sets.are_running() {
        let advice = "a process of the firewall has ended; reload the edge\n";
        return body::text(StatusCode::SERVICE_UNAVAILABLE, advice);
    }
    let mut pings = JoinSet::new();
    for link in edge.sites.load().services.values() {
        let service = link.service.clone();
        pings.spawn(async move { timeout(PING_TIMEOUT, service.ping()).await });
    }
    while let Some(ping) = pings.join_next().await {
        if let Ok(Ok(Ok(()))) = ping {
            return body::text(StatusCode::OK, "ok\n");
        }
    }
    body::text(
        StatusCode::SERVICE_UNAVAILABLE,
        "no Service serves this edge\n",
    )
}

/// `target` is `/HOST/PATH`, and may end in `*`.
async fn purge(edge: &Edge, target: &str) -> Response<Body> {
    let rest = target.strip_prefix('/').unwrap_or_default();
    let rest = rest.strip_prefix("https://").unwrap_or(rest);
    let parts = rest.find('/').map(|slash| rest.split_at(slash));
    let Some((host, path)) = parts.filter(|(host, _)| !host.is_empty() && !host.contains('*'))
    else {
        return body::text(StatusCode::BAD_REQUEST, USAGE);
    };
    let (name, path) = (name_of(host).to_ascii_lowercase(), path.to_owned());
    let cache = match edge.sites.load().find(&name).map(|site| &site.backend) {
        Some(Backend::Http(http)) => http.cache.clone(),
        _ => return body::text(StatusCode::NOT_FOUND, "no HTTP site has that name\n"),
    };
    let matches = move |key: &Key| {
        let (own, target) = key.parts();
        own == name && (path.strip_suffix('*')).map_or(target == path, |it| target.starts_with(it))
    };
    let Ok(count) = spawn_blocking(|| cache.map_or(0, |cache| cache.purge(matches))).await else {
        return body::status(StatusCode::INTERNAL_SERVER_ERROR);
    };
    tracing::info!(url = rest, count, "purged");
    body::text(StatusCode::OK, format!("purged {count}\n"))
}

pub(crate) const CONNECTIONS: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(2);
const USAGE: &str = "use GET /metrics, GET /health, PURGE /HOST/PATH or PURGE /HOST/START*\n";
const OPEN_METRICS: HeaderValue =
    HeaderValue::from_static("application/openmetrics-text; version=1.0.0; charset=utf-8");
