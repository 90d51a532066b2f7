//! A host whose calls a test makes.

use std::sync::Arc;

use lurkt::{CallError, KeyInfo, Protection, Service};
use lurkt_host::{Host, Pending};
use lurkt_proto::{Reply, Request};

pub(crate) fn service(
    keys: Vec<KeyInfo>,
    call: impl Fn(&Request<'_>) -> Result<Reply, CallError> + Send + Sync + 'static,
) -> Service {
    Service::on(Arc::new(Fake(keys.into(), call)))
}

struct Fake<F>(Arc<Vec<KeyInfo>>, F);

impl<F: Fn(&Request<'_>) -> Result<Reply, CallError> + Send + Sync> Host for Fake<F> {
    fn protection(&self) -> Protection {
        Protection::Nothing
    }

    fn keys(&self) -> Arc<Vec<KeyInfo>> {
        self.0.clone()
    }

    fn submit(&self, request: &Request<'_>) -> Pending {
        self.call(request).into()
    }

    fn call(&self, request: &Request<'_>) -> Result<Reply, CallError> {
        self.1(request)
    }
}
