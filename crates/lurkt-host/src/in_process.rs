//! The Service in the caller's own process, which protects nothing.

use std::sync::Arc;

use lurkt_crypto::Backend;
use lurkt_proto::{Buffer, CallError, KeyInfo, Reply, Request, admin::Settings};
use lurkt_service::{Caller, Service};

use crate::{Error, Host, Key, Pending, Protection, StateSecret, call_alone, keys::provision, now};

/// A host for tests and benchmarks. Each call runs on the thread that makes it.
pub struct InProcess {
    service: Service,
    keys: Arc<Vec<KeyInfo>>,
}

impl InProcess {
    /// Starts a Service on `crypto` with these keys.
    pub fn start(crypto: Backend, settings: Settings, keys: &[Key]) -> Result<Self, Error> {
        let mut host = Self {
            service: Service::new(crypto, settings),
            keys: Arc::default(),
        };
        host.keys = Arc::new(provision(keys, &|request| host.call(request))?);
        Ok(host)
    }

    /// Starts a Service with no keys of its own, which can be given a state and serve links.
    pub fn operated(
        crypto: Backend,
        settings: Settings,
        secret: StateSecret,
    ) -> Result<Self, Error> {
        let host = Self {
            service: Service::new(crypto, settings).with_sealing(Box::new(secret)),
            keys: Arc::default(),
        };
        provision(&[], &|request| host.call(request))?;
        Ok(host)
    }

    /// Answers a batch of request frames.
    pub fn exchange(&self, input: &[u8], output: &mut Buffer) -> Result<(), CallError> {
        let batch = || self.service.call(Caller::Local, now(), input, output);
        Ok(crate::tokens::signer::as_batch(batch)?)
    }
}

impl Host for InProcess {
    fn protection(&self) -> Protection {
        Protection::Nothing
    }

    fn keys(&self) -> Arc<Vec<KeyInfo>> {
        self.keys.clone()
    }

    fn submit(&self, request: &Request<'_>) -> Pending {
        self.call(request).into()
    }

    fn call(&self, request: &Request<'_>) -> Result<Reply, CallError> {
        call_alone(request, |input, output| self.exchange(input, output))
    }
}
