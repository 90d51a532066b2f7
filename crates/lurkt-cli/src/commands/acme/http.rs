//! HTTPS to the CA, with limits, and with the Retry-After that instant-acme's errors leave out.

use std::{
    error::Error,
    path::Path,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use http_body_util::{BodyExt, Limited};
use hyper::{
    Request, Response, Uri,
    body::Bytes,
    header::{HeaderValue, RETRY_AFTER, USER_AGENT},
};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use instant_acme::{BodyWrapper, BytesResponse, HttpClient, Problem};
use rustls::{ClientConfig, crypto::aws_lc_rs::default_provider};
use serde::Deserialize;

use super::schedule::{MAX_RETRY_AFTER, now};
use crate::{
    error::{Exit, Result},
    trust::Trust,
};

type Fallible<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

#[derive(Clone)]
pub(super) struct Http {
    client: Client<HttpsConnector<HttpConnector>, BodyWrapper<Bytes>>,
    directory: String,
    /// The latest time that came with a refusal, or 0.
    refused_until: Arc<AtomicU64>,
}

/// What a CA wants of a new account (RFC 8555, 7.1.1).
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Meta {
    pub(super) terms_of_service: Option<String>,
    pub(super) external_account_required: bool,
}

impl Http {
    pub(super) fn new(directory: &str, ca: Option<&Path>) -> Result<Self> {
        let provider = Arc::new(default_provider());
        let trust = Arc::new(Trust::new(ca, provider.clone())?);
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| Exit::Failed.because(error))?
            .dangerous()
            .with_custom_certificate_verifier(trust)
            .with_no_client_auth();
        let connector = HttpsConnectorBuilder::new().with_tls_config(config);
        Ok(Self {
            // Between requests nothing runs that would notice the CA closing a connection.
            client: Client::builder(TokioExecutor::new())
                .pool_max_idle_per_host(0)
                .build(connector.https_only().enable_http1().build()),
            directory: directory.to_owned(),
            refused_until: Arc::default(),
        })
    }

    pub(super) async fn meta(&self) -> std::result::Result<Meta, instant_acme::Error> {
        let request = Request::get(&self.directory).body(BodyWrapper::default())?;
        let meta = async { meta(self.fetch(request).await?.body()) };
        meta.await.map_err(instant_acme::Error::Other)
    }

    /// Until when the CA has asked to be left alone, or a time in the past.
    pub(super) fn refused_until(&self) -> u64 {
        self.refused_until.load(Relaxed)
    }

    async fn fetch(&self, mut request: Request<BodyWrapper<Bytes>>) -> Fallible<Response<Bytes>> {
        let is_directory = *request.uri() == *self.directory;
        let agent = HeaderValue::from_static(concat!("lurkt/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().insert(USER_AGENT, agent);
        let exchange = async {
            let (parts, body) = self.client.request(request).await?.into_parts();
            Fallible::Ok((parts, Limited::new(body, BODY).collect().await?.to_bytes()))
        };
        let exchange = tokio::time::timeout(TIMEOUT, exchange).await;
        let (mut parts, body) = exchange.map_err(|_| "it did not answer in time")??;

        // instant-acme panics on a number that overflows the clock, so it gets the bounded one.
        let wait = parts.headers.remove(RETRY_AFTER).and_then(seconds);
        parts
            .headers
            .extend(wait.map(|it| (RETRY_AFTER, it.into())));
        if !parts.status.is_success() {
            let until = wait.map_or(0, |wait| now() + wait);
            self.refused_until.fetch_max(until, Relaxed);
            match serde_json::from_slice::<Problem>(&body) {
                Ok(problem) if is_directory => return Err(problem.into()),
                Ok(_) if !parts.status.is_redirection() => {}
                _ => return Err(format!("it answered {}", parts.status).into()),
            }
        } else if is_directory {
            meta(&body)?;
        }
        Ok(Response::from_parts(parts, body))
    }
}

impl HttpClient for Http {
    fn request(
        &self,
        request: Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = std::result::Result<BytesResponse, instant_acme::Error>> + Send>>
    {
        let http = self.clone();
        Box::pin(async move {
            let response = http.fetch(request).await;
            let (parts, body) = response.map_err(instant_acme::Error::Other)?.into_parts();
            let body = Box::new(body);
            Ok(BytesResponse { parts, body })
        })
    }
}

/// Also refuses a `newNonce` that is no URL, on which instant-acme panics.
fn meta(directory: &[u8]) -> Fallible<Meta> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Directory {
        new_nonce: String,
        #[serde(default)]
        meta: Meta,
    }
    match serde_json::from_slice::<Directory>(directory) {
        Ok(directory) if directory.new_nonce.parse::<Uri>().is_ok() => Ok(directory.meta),
        _ => Err("that is not an ACME directory; check --directory".into()),
    }
}

/// The wait that a Retry-After asks for (RFC 9110, 10.2.3).
fn seconds(value: HeaderValue) -> Option<u64> {
    let text = value.to_str().ok()?.trim();
    let seconds = text.parse().ok().or_else(|| {
        let date = httpdate::parse_http_date(text).ok()?;
        let wait = date.duration_since(SystemTime::now());
        Some(wait.map_or(0, |wait| wait.as_secs() + 1))
    });
    Some(seconds?.min(MAX_RETRY_AFTER))
}

const TIMEOUT: Duration = Duration::from_secs(30);
const BODY: usize = 1 << 20;
