//! Answers a request with a file.

use std::convert::Infallible;
use std::io;
use std::path::Path;

use hyper::header::{ETAG, IF_RANGE, LAST_MODIFIED, RANGE};
use hyper::{Request, Response};
use tower_http::services::ServeDir;
use tower_http::services::fs::{DefaultServeDirFallback, ServeFileSystemResponseBody as Body};
use tower_service::Service;

use crate::root::Root;

/// Content types, index pages, ranges and conditional requests come from [`ServeDir`].
#[derive(Clone)]
pub(crate) struct Files(ServeDir<DefaultServeDirFallback, Root>);

impl Files {
    pub(crate) fn open(root: &Path) -> io::Result<Self> {
        let dir = ServeDir::with_backend("", Root::new(root)?);
        Ok(Self(dir.ignore_multi_range_requests(true)))
    }

    pub(crate) async fn respond(
        mut self,
        mut request: Request<()>,
    ) -> Result<Response<Body>, Infallible> {
        // `ServeDir` ignores If-Range (RFC 9110, 13.1.5), so a resumed download could join the
        // halves of two versions of a file.
        if let Some(wanted) = request.headers().get(IF_RANGE) {
            let response = self.0.call(request.clone()).await?;
            let matches = |name| response.headers().get(name) == Some(wanted);
            if matches(ETAG) || matches(LAST_MODIFIED) {
                return Ok(response);
            }
            request.headers_mut().remove(RANGE);
        }
        self.0.call(request).await
    }
}
