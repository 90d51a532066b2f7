//! Chooses a Service's host, keys and limits.

use std::{num::NonZeroUsize, sync::Arc, thread, time::Duration};

use lurkt_crypto::Backend;
use lurkt_host::{InProcess, Key};
use lurkt_proto::{admin::Settings, limits};
use rustls::crypto::CryptoProvider;

use crate::{Error, Service};

/// Where a local Service runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Host {
    /// In a child process that is non-dumpable and confined by seccomp. Linux only.
    #[default]
    Isolated,
    /// In this process, which protects nothing. For tests and benchmarks.
    InProcess,
    /// As [`Self::InProcess`], but on ring in place of aws-lc-rs.
    #[cfg(feature = "ring")]
    InProcessRing,
    /// In an enclave, on Intel SGX hardware unless the [`Enclave`](crate::Enclave) says otherwise.
    #[cfg(all(feature = "sgx", target_os = "linux", target_arch = "x86_64"))]
    Sgx(crate::Enclave),
}

/// Sets up a local [`Service`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    host: Host,
    keys: Vec<Key>,
    workers: Option<NonZeroUsize>,
    ticket_capacity: Option<usize>,
    ticket_lifetime: Option<Duration>,
}

impl Builder {
    /// Sets where the Service runs. There is no fallback to a weaker host.
    pub fn host(mut self, host: Host) -> Self {
        self.host = host;
        self
    }

    /// Adds a key. The first one's site also serves clients that name no known site.
    pub fn key(mut self, key: Key) -> Self {
        self.keys.push(key);
        self
    }

    /// Sets how many batches the Service works on at once. The default is one for each core.
    /// An enclave has no more than it was built for.
    pub fn workers(mut self, workers: NonZeroUsize) -> Self {
        self.workers = Some(workers);
        self
    }

    /// Sets how many PSKs the Service keeps, at 96 bytes or less each. The default is 65,536.
    pub fn ticket_capacity(mut self, capacity: usize) -> Self {
        self.ticket_capacity = Some(capacity);
        self
    }

    /// Sets how long a ticket lasts, up to 7 days. The default is 6 hours.
    pub fn ticket_lifetime(mut self, lifetime: Duration) -> Self {
        self.ticket_lifetime = Some(lifetime);
        self
    }

    /// Starts the Service, and blocks until it has the keys.
    pub fn start(self) -> Result<Service, Error> {
        if self.keys.is_empty() {
            return Err(Error::NoKeys);
        }
        let (settings, keys) = (self.settings()?, &self.keys);
        let workers = self
            .workers
            .or(thread::available_parallelism().ok())
            .unwrap_or(NonZeroUsize::MIN);
        Ok(Service::on(match self.host {
            Host::Isolated => isolated(settings, keys, workers)?,
            Host::InProcess => Arc::new(InProcess::start(Backend::aws_lc_rs(), settings, keys)?),
            #[cfg(all(feature = "sgx", target_os = "linux", target_arch = "x86_64"))]
            Host::Sgx(enclave) => Arc::new(lurkt_host::sgx::Sgx::start(
                &enclave, settings, keys, workers,
            )?),
            #[cfg(feature = "ring")]
            Host::InProcessRing => Arc::new(InProcess::start(Backend::ring(), settings, keys)?),
        }))
    }

    fn settings(&self) -> Result<Settings, Error> {
        let mut settings = Settings::default();
        if let Some(capacity) = self.ticket_capacity {
            let allowed = u32::try_from(capacity)
                .ok()
                .filter(|n| *n <= MAX_TICKET_CAPACITY);
            settings.ticket_capacity = allowed.ok_or(Error::TicketCapacity(capacity))?;
        }
        if let Some(lifetime) = self.ticket_lifetime {
            let seconds = u32::try_from(lifetime.as_secs()).ok();
            let allowed = seconds.filter(|n| (1..=limits::TICKET_LIFETIME).contains(n));
            settings.ticket_lifetime = allowed.ok_or(Error::TicketLifetime(lifetime))?;
        }
        Ok(settings)
    }
}

/// The process's default provider if one is installed, or else aws-lc-rs.
pub(crate) fn default_provider() -> Arc<CryptoProvider> {
    CryptoProvider::get_default()
        .cloned()
        .unwrap_or_else(|| Backend::aws_lc_rs().provider().clone())
}

#[cfg(target_os = "linux")]
fn isolated(
    settings: Settings,
    keys: &[Key],
    workers: NonZeroUsize,
) -> Result<Arc<dyn lurkt_host::Host>, Error> {
    Ok(Arc::new(lurkt_host::isolated::Isolated::start(
        settings, keys, workers,
    )?))
}

#[cfg(not(target_os = "linux"))]
fn isolated(_: Settings, _: &[Key], _: NonZeroUsize) -> Result<Arc<dyn lurkt_host::Host>, Error> {
    let advice = "the isolated host needs Linux; for development choose `Host::InProcess`";
    Err(lurkt_host::Error::Host(advice.into()).into())
}

/// About 6 GiB of PSKs.
pub(crate) const MAX_TICKET_CAPACITY: u32 = 1 << 26;
