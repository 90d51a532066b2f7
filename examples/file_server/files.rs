//! Answers a request with a file.

use std::convert::Infallible;
use std::io;
use std::path::Path;

use hyper::header::{
    ETAG, HeaderValue, IF_RANGE, LAST_MODIFIED, RANGE, STRICT_TRANSPORT_SECURITY,
    X_CONTENT_TYPE_OPTIONS,
};
use hyper::{Request, Response};
use tower_http::services::ServeDir;
use tower_http::services::fs::ServeFileSystemResponseBody as Body;
use tower_service::Service;

use crate::root::Root;

/// Content types, index pages, ranges and conditional requests come from [`ServeDir`].
#[derive(Clone)]
pub(crate) struct Files {
    root: Root,
    hsts: bool,
}

impl Files {
    pub(crate) fn open(root: &Path, hsts: bool) -> io::Result<Self> {
        let root = Root::new(root)?;
        Ok(Self { root, hsts })
    }

    pub(crate) async fn respond(self, request: Request<()>) -> Result<Response<Body>, Infallible> {
        let mut response = self.find(request).await?;
        let headers = response.headers_mut();
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        if self.hsts {
            let one_year = HeaderValue::from_static("max-age=31536000");
            headers.insert(STRICT_TRANSPORT_SECURITY, one_year);
        }
        Ok(response)
    }

    async fn find(&self, mut request: Request<()>) -> Result<Response<Body>, Infallible> {
        let dir = ServeDir::with_backend("", self.root.visit());
        let mut dir = dir.ignore_multi_range_requests(true);
        // `ServeDir` ignores If-Range (RFC 9110, 13.1.5), so a resumed download could join the
        // halves of two versions of a file.
        if let Some(wanted) = request.headers().get(IF_RANGE) {
            let response = dir.call(request.clone()).await?;
            let matches = |name| response.headers().get(name) == Some(wanted);
            if matches(ETAG) || matches(LAST_MODIFIED) {
                return Ok(response);
            }
            request.headers_mut().remove(RANGE);
        }
        dir.call(request).await
    }
}
