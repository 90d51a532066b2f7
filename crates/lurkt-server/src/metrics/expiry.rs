//! When each key's certificate expires.

use std::sync::{
    Mutex, MutexGuard,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use lurkt_host::Host;
use lurkt_proto::{CallError, Reply, Request, operate::Operate};
use prometheus_client::metrics::{family::Family, gauge::Gauge};
use x509_cert::{
    certificate::{CertificateInner, Raw},
    der::Decode,
};

use crate::lock;

/// The keys are listed again only for a scrape that follows a change.
#[derive(Default)]
pub(crate) struct Expiry {
    pub(super) gauges: Family<Labels, Gauge>,
    fresh: AtomicBool,
    refreshing: Mutex<()>,
}

type Labels = [(&'static str, String); 2];

impl Expiry {
    pub(crate) fn invalidate(&self) {
        self.fresh.store(false, SeqCst);
    }

    /// Updates the gauges if it needs to and can. They do not change while the result lives.
    pub(super) fn refresh(&self, host: Option<&dyn Host>) -> MutexGuard<'_, ()> {
        let guard = lock(&self.refreshing);
        if let Some(host) = host
            && !self.fresh.swap(true, SeqCst)
        {
            match list(host) {
                Ok(expiries) => {
                    self.gauges.clear();
                    for (labels, expiry) in expiries {
                        self.gauges.get_or_create(&labels).set(expiry);
                    }
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot list the certificates for the metrics");
                    self.invalidate();
                }
            }
        }
        guard
    }
}

fn list(host: &dyn Host) -> Result<Vec<(Labels, i64)>, CallError> {
    let Reply::Names(tenants) = host.call(&Request::Operate(Operate::Tenants))? else {
        return Err(CallError::BadReply);
    };
    let mut expiries = Vec::new();
    for tenant in &tenants {
        let mut last = String::new();
        loop {
            let request = Operate::Keys {
                tenant,
                after: &last,
            };
            let Reply::Keys(page) = host.call(&Request::Operate(request))? else {
                return Err(CallError::BadReply);
            };
            let Some(key) = page.last() else { break };
            last.clone_from(&key.name);
            expiries.extend(page.into_iter().filter_map(|key| {
                let expiry = not_after(key.chain.first()?)?;
                Some(([("tenant", tenant.clone()), ("key", key.name)], expiry))
            }));
        }
    }
    Ok(expiries)
}

fn not_after(der: &[u8]) -> Option<i64> {
    let certificate = CertificateInner::<Raw>::from_der(der).ok()?;
    let time = certificate.tbs_certificate().validity().not_after;
    time.to_unix_duration().as_secs().try_into().ok()
}
