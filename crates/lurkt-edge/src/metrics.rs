//! What the edge counts.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use hyper::StatusCode;
use lurkt::{AcceptError, CallError};
use prometheus_client::{
    encoding::text::{encode, encode_registry},
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::{Metric, Registry},
};

use crate::{cache::Outcome, lock, sites::Sites};

/// Values are names that the configuration has checked, so they need no escaping.
type Labelled<const N: usize, M> = Family<[(&'static str, String); N], M>;

pub(crate) struct Metrics {
    pub(crate) config_ok: Gauge,
    pub(crate) reloads: Counter,
    pub(crate) log_lost: Counter,
    connections: Gauge,
    failures: Labelled<1, Counter>,
    /// By their labels. They outlive a reload.
    sites: Mutex<HashMap<Arc<str>, Arc<Counters>>>,
    firewall: Labelled<2, Counter>,
    registry: Registry,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut all = Registry::with_prefix(PREFIX);
        let metrics = Self {
            config_ok: new(&mut all, "config_ok", "0 if the last reload failed, else 1"),
            reloads: new(&mut all, "reloads", "Reloads that succeeded"),
            log_lost: new(
                &mut all,
                "log_lost_lines",
                "Access log lines that were not written",
            ),
            connections: new(&mut all, "connections", "Open client connections"),
            failures: new(&mut all, "handshake_failures", "Handshakes that failed"),
            sites: Mutex::default(),
            firewall: new(
                &mut all,
                "waf_requests",
                "Requests with which the firewall found fault",
            ),
            registry: all,
        };
        metrics.config_ok.set(1);
        metrics
    }

    /// Counts a connection as open while the result lives.
    pub(crate) fn connection(&self) -> Open {
        self.connections.inc();
        Open(self.connections.clone())
    }

    /// Unless the client is at fault, the first of each cause is logged, and ever fewer after it.
    pub(crate) fn unserved(&self, peer: SocketAddr, error: &Unserved) {
        tracing::debug!(%peer, %error, "a handshake failed");
        let cause = match error {
            Unserved::Handshake(AcceptError::Service(CallError::Refused(_))) => "refused",
            Unserved::Handshake(AcceptError::Service(_)) => "service",
            Unserved::Handshake(AcceptError::Challenge) => return,
            Unserved::Handshake(_) => "client",
            Unserved::ClientLimit => "client_limit",
            Unserved::SiteLimit(_) => "site_limit",
        };
        let counter = self.failures.get_or_create(&[("cause", cause.into())]);
        if (counter.inc() + 1).is_power_of_two() && cause != "client" {
            tracing::warn!(so_far = counter.get(), "a handshake failed: {error}");
        }
    }

    pub(crate) fn firewall(&self, site: &str, action: &str) {
        let labels = [("site", site.into()), ("action", action.into())];
        self.firewall.get_or_create(&labels).inc();
    }

    pub(crate) fn site(&self, label: &Arc<str>) -> Arc<Counters> {
        lock(&self.sites).entry(label.clone()).or_default().clone()
    }

    /// In the OpenMetrics text format.
    pub(crate) fn render(&self, sites: &Sites) -> Result<String, std::fmt::Error> {
        let (mut now, mut text) = (Registry::with_prefix(PREFIX), String::new());
        let used: Labelled<2, Gauge> =
            new(&mut now, "cache_bytes", "What each tenant has in the cache");
        for (tenant, cache) in &sites.caches {
            let room = cache.used();
            for (tier, bytes) in [("memory", room.memory), ("disk", room.disk)] {
                let labels = [("tenant", tenant.clone()), ("tier", tier.into())];
                used.get_or_create(&labels).set(bytes as i64);
            }
        }
        let requests = new(&mut now, "requests", "Requests that were answered");
        let bytes = new(
            &mut now,
            "response_bytes",
            "Bytes in the bodies of responses",
        );
        for (site, counters) in &*lock(&self.sites) {
            counters.add_to(site, &requests, &bytes);
        }
        encode_registry(&mut text, &now)?;
        encode(&mut text, &self.registry).map(|()| text)
    }
}

fn new<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

/// Why a connection was not served.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unserved {
    #[error(transparent)]
    Handshake(#[from] AcceptError),
    #[error("one client address has too many connections; see `max_client_connections`")]
    ClientLimit,
    #[error("the site {0} has too many connections; see its `max_connections`")]
    SiteLimit(Arc<str>),
}

pub(crate) struct Open(Gauge);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.dec();
    }
}

/// One site's counters. They lie in this order so that a hit touches one line of memory.
#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct Counters {
    bytes: AtomicU64,
    /// By what the cache did, and by the status's first digit.
    requests: [[AtomicU64; 5]; Outcome::ALL.len()],
}

impl Counters {
    pub(crate) fn count(&self, status: StatusCode, cache: Outcome, bytes: u64) {
        let class = usize::from(status.as_u16() / 100).clamp(1, 5);
        self.requests[cache as usize][class - 1].fetch_add(1, Relaxed);
        self.bytes.fetch_add(bytes, Relaxed);
    }

    fn add_to(&self, site: &str, requests: &Labelled<3, Counter>, bytes: &Labelled<1, Counter>) {
        let site = || ("site", site.to_owned());
        (bytes.get_or_create(&[site()])).inc_by(self.bytes.load(Relaxed));
        for (cache, classes) in Outcome::ALL.iter().zip(&self.requests) {
            let counts = (1..).zip(classes.iter().map(|count| count.load(Relaxed)));
            for (class, count) in counts.filter(|(_, count)| *count > 0) {
                let (status, cache) = (format!("{class}xx"), cache.name().into());
                let labels = [site(), ("status", status), ("cache", cache)];
                requests.get_or_create(&labels).inc_by(count);
            }
        }
    }
}

const PREFIX: &str = "lurkt_edge";
