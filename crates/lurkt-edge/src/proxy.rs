//! One request, from its checks to its response.

use std::{convert::Infallible, sync::Arc};

use hyper::{
    Method, Request, Response, StatusCode, Version,
    body::{Body as _, Incoming},
    header::{self, HeaderValue},
};

use crate::{
    access::{Report, Reported},
    body::{self, Body},
    cache::Outcome,
    connection::Connection,
    forward,
    sites::{Backend, Http},
    tunnel,
};

pub(crate) async fn answer(
    connection: Arc<Connection>,
    request: Request<Incoming>,
) -> Result<Response<Reported>, Infallible> {
    let _waiting = connection.progress.wait();
    let mut report = Report::http(connection.clone(), &request);
    let version = request.version();
    let response = respond(&connection, request, &mut report).await;
    Ok(report.follow(response.unwrap_or_else(|status| refusal(status, version))))
}

/// An HTTP/1 client would keep using a connection that a reload has made the wrong one.
fn refusal(status: StatusCode, version: Version) -> Response<Body> {
    let mut response = body::status(status);
    if status == StatusCode::MISDIRECTED_REQUEST && version < Version::HTTP_2 {
        (response.headers_mut()).insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

async fn respond(
    connection: &Arc<Connection>,
    mut request: Request<Incoming>,
    report: &mut Report,
) -> Result<Response<Body>, StatusCode> {
    check(&request)?;
    let host = forward::host(&request)?;
    let site = (connection.router).route(&connection.edge.sites, &connection.site, &host)?;
    let Backend::Http(http) = &site.backend else {
        return Err(StatusCode::MISDIRECTED_REQUEST);
    };
    report.site = site.clone();

    let version = request.version();
    let websocket = (request.method(), version) == (&Method::GET, Version::HTTP_11)
        && forward::is_websocket(request.headers());
    let upgrade = websocket.then(|| hyper::upgrade::on(&mut request));
    let value = HeaderValue::from_str(host.as_str()).map_err(|_| StatusCode::BAD_REQUEST)?;
    (connection.client).rewrite(request.headers_mut(), version, value, http.host.as_ref());
    let mut request = request.map(|body| match body.is_end_stream() {
        true => body::empty(),
        false => body::upload(body, site.idle_timeout),
    });
    // Trailers would reach the origin unchecked, and hyper sends only those that are announced.
    request.headers_mut().remove(header::TRAILER);
    if let Some(waf) = &http.waf {
        report.admit()?;
        request = Box::pin(waf.inspect(request, connection.client.address, report)).await?;
    }

    if let Some(client) = upgrade {
        report.admit()?;
        forward::set_websocket(request.headers_mut());
        let mut response = Box::pin(http.origin.fetch(request)).await?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let ends = [client, hyper::upgrade::on(&mut response)];
            tokio::spawn(tunnel::websocket(
                connection.clone(),
                ends,
                site.tunnel_timeout,
            ));
            forward::set_websocket(response.headers_mut());
        }
        return Ok(response);
    }
    let hit = (http.cache.as_ref()).and_then(|cache| cache.hit(http, host.as_str(), &request));
    let (outcome, mut response) = match hit {
        Some(response) => (Outcome::Hit, response),
        None => {
            report.admit()?;
            Box::pin(fetch(http, host.as_str(), request)).await?
        }
    };
    if response.status().is_informational() {
        return Err(StatusCode::BAD_GATEWAY);
    }
    report.cache = outcome;
    outcome.describe(response.headers_mut());
    Ok(response)
}

async fn fetch(
    http: &Http,
    host: &str,
    request: Request<Body>,
) -> Result<(Outcome, Response<Body>), StatusCode> {
    match &http.cache {
        Some(cache) => cache.answer(http, host, request).await,
        None => Ok((Outcome::Bypass, http.origin.fetch(request).await?)),
    }
}

/// Refuses what is not a request for a resource, or could be read in two ways further on.
fn check(request: &Request<Incoming>) -> Result<(), StatusCode> {
    let (method, path) = (request.method(), request.uri().path());
    let mut codings = forward::items(request.headers(), &header::TRANSFER_ENCODING);
    let chunked = codings
        .next()
        .is_none_or(|it| it.eq_ignore_ascii_case(b"chunked"));
    // HTTP/2 could hold the body to one, and the origin believe the other.
    let lengths = request.headers().get_all(header::CONTENT_LENGTH);
    let two_lengths = lengths.iter().nth(1).is_some();
    if matches!(*method, Method::CONNECT | Method::TRACE) {
        Err(StatusCode::METHOD_NOT_ALLOWED)
    } else if !(path.starts_with('/') || (path == "*" && method == Method::OPTIONS)) || two_lengths
    {
        Err(StatusCode::BAD_REQUEST)
    } else if !chunked || codings.next().is_some() {
        Err(StatusCode::NOT_IMPLEMENTED)
    } else if forward::loops(request.headers()) {
        Err(StatusCode::LOOP_DETECTED)
    } else {
        Ok(())
    }
}
