//! Pooled, verified HTTP/1.1 connections to origins.

use std::{collections::HashMap, io, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use http_body_util::BodyExt;
use hyper::{
    Request, Response, StatusCode, Uri, Version,
    body::Body as _,
    http::uri::{Authority, PathAndQuery, Scheme},
};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};
use tower_http::timeout::TimeoutBody;

use crate::{
    body::{self, Body, ClientFault},
    config::{OriginUrl, Protocol},
    connection::BUFFER,
    forward,
    watched::Progress,
};

/// How an origin is reached. Sites that agree on it share a pool.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Route {
    pub(crate) url: OriginUrl,
    /// What its certificate must be for, if not the URL's host.
    pub(crate) name: Option<ServerName<'static>>,
    /// Who may issue that, if not the system's authorities.
    pub(crate) ca: Option<PathBuf>,
    pub(crate) connect_timeout: Duration,
    /// How long it may be silent.
    pub(crate) timeout: Duration,
}

#[derive(Clone)]
pub(crate) struct Origin(Arc<(Route, Client<HttpsConnector<HttpConnector>, Body>)>);

/// Marks a response whose body ends when its connection does, so that a cut would not show.
#[derive(Clone)]
pub(crate) struct Unframed;

impl Origin {
    pub(crate) fn timeout(&self) -> Duration {
        self.0.0.timeout
    }

    /// The origin's response without its hop-by-hop fields, or the status that says why there is none.
    pub(crate) async fn fetch(&self, request: Request<Body>) -> Result<Response<Body>, StatusCode> {
        let (route, client) = &*self.0;
        let (mut head, body) = request.into_parts();
        let scheme = match route.url.protocol {
            Protocol::Https => Scheme::HTTPS,
            _ => Scheme::HTTP,
        };
        let target = head.uri.path_and_query().cloned();
        let uri = Uri::builder()
            .scheme(scheme)
            .authority(route.url.authority.clone())
            .path_and_query(target.unwrap_or(PathAndQuery::from_static("/")));
        head.uri = uri.build().map_err(|_| StatusCode::BAD_REQUEST)?;
        head.version = Version::HTTP_11;

        // A long upload is no silence.
        let progress = Arc::new(Progress::default());
        let body = match (body.is_end_stream(), progress.clone()) {
            (true, _) => body,
            (false, progress) => {
                // Without this, hyper would send a GET of unknown length with no body.
                if !head.headers.contains_key(hyper::header::CONTENT_LENGTH) {
                    let chunked = hyper::header::HeaderValue::from_static("chunked");
                    (head.headers).insert(hyper::header::TRANSFER_ENCODING, chunked);
                }
                body::streamed(body.inspect_frame(move |_| progress.mark()))
            }
        };
        let origin = &route.url.authority;
        let mut response = tokio::select! {
            response = client.request(Request::from_parts(head, body)) => response.map_err(|error| failure(origin, error))?,
            () = progress.stalled(route.timeout) => {
                tracing::warn!(%origin, "the origin did not answer in time");
                return Err(StatusCode::GATEWAY_TIMEOUT);
            }
        };
        let (switches, headers) = (response.status().is_informational(), response.headers_mut());
        let websocket = forward::is_websocket(headers);
        // hyper takes off `chunked`, and no other coding.
        let mut codings = forward::items(headers, &hyper::header::TRANSFER_ENCODING);
        if codings.any(|it| !it.eq_ignore_ascii_case(b"chunked")) || (switches && !websocket) {
            tracing::warn!(%origin, "the origin used a coding or protocol that it was not offered");
            return Err(StatusCode::BAD_GATEWAY);
        }
        drop(codings);
        let framed = headers.contains_key(hyper::header::TRANSFER_ENCODING)
            || headers.contains_key(hyper::header::CONTENT_LENGTH);
        forward::remove_hop_by_hop(headers);
        if !framed && !response.body().is_end_stream() {
            response.extensions_mut().insert(Unframed);
        }
        *response.version_mut() = Version::HTTP_11;
        Ok(response.map(|body| match body.is_end_stream() {
            true => body::empty(),
            false => body::streamed(TimeoutBody::new(route.timeout, body)),
        }))
    }
}

fn failure(origin: &Authority, error: hyper_util::client::legacy::Error) -> StatusCode {
    let error = anyhow::Error::new(error);
    if let Some(ClientFault(status)) = error.chain().find_map(|it| it.downcast_ref()) {
        return *status;
    }
    tracing::warn!(%origin, "the origin failed: {error:#}");
    let mut causes = error
        .chain()
        .filter_map(|it| it.downcast_ref::<io::Error>());
    match causes.any(|it| it.kind() == io::ErrorKind::TimedOut) {
        true => StatusCode::GATEWAY_TIMEOUT,
        false => StatusCode::BAD_GATEWAY,
    }
}

/// The origins of one configuration.
#[derive(Default)]
pub(crate) struct Origins {
    made: HashMap<Route, Origin>,
    /// By [`Route::ca`].
    roots: HashMap<Option<PathBuf>, Arc<RootCertStore>>,
}

impl Origins {
    pub(crate) fn get(&mut self, route: Route) -> Result<Origin> {
        if let Some(origin) = self.made.get(&route) {
            return Ok(origin.clone());
        }
        let roots = match route.url.protocol {
            Protocol::Https => self.roots(&route.ca)?,
            _ => RootCertStore::empty().into(),
        };
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let tls = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(route.connect_timeout));
        // An origin that answers and then leaves the upload unread has no other timer on it.
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(route.connect_timeout + 2 * route.timeout));
        let mut connector = (HttpsConnectorBuilder::new().with_tls_config(tls)).https_or_http();
        if let Some(name) = route.name.clone() {
            connector = connector.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(POOL_TIMEOUT)
            .pool_max_idle_per_host(POOL_SIZE)
            .http1_max_buf_size(BUFFER)
            .build(connector.enable_http1().wrap_connector(tcp));
        let origin = Origin(Arc::new((route.clone(), client)));
        self.made.insert(route, origin.clone());
        Ok(origin)
    }

    fn roots(&mut self, file: &Option<PathBuf>) -> Result<Arc<RootCertStore>> {
        if let Some(roots) = self.roots.get(file) {
            return Ok(roots.clone());
        }
        let certificates = match file {
            Some(file) => {
                let bytes = std::fs::read(file).with_context(|| file.display().to_string())?;
                let text = encoding_rs::UTF_8.decode(&bytes).0;
                let certificates = CertificateDer::pem_slice_iter(text.as_bytes());
                certificates.collect::<Result<_, _>>()?
            }
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        ensure!(
            !roots.is_empty(),
            "there is no authority with which to verify the origin; name a PEM file of them in `origin_ca`"
        );
        let entry = self.roots.entry(file.clone());
        Ok(entry.or_insert(roots.into()).clone())
    }
}

/// Less than the five seconds after which Apache and Node close an idle connection, which could
/// cross with a request.
const POOL_TIMEOUT: Duration = Duration::from_secs(4);
const POOL_SIZE: usize = 256;
