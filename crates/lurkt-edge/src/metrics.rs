//! What the edge counts.

use std::sync::OnceLock;

use hyper::StatusCode;
use lurkt::{AcceptError, CallError};
use prometheus_client::{
    encoding::text::{encode, encode_registry},
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::{cache::Outcome, sites::Sites};

/// Values are names that the configuration has checked, so they need no escaping.
type Labelled<const N: usize, M> = Family<[(&'static str, String); N], M>;

pub(crate) struct Metrics {
    pub(crate) config_ok: Gauge,
    pub(crate) reloads: Counter,
    pub(crate) log_lost: Counter,
    connections: Gauge,
    failures: Labelled<1, Counter>,
    requests: Labelled<3, Counter>,
    bytes: Labelled<1, Counter>,
    firewall: Labelled<2, Counter>,
    registry: Registry,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        fn new<M: prometheus_client::registry::Metric + Clone + Default>(
            registry: &mut Registry,
            name: &str,
            help: &str,
        ) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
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
            requests: new(&mut all, "requests", "Requests that were answered"),
            bytes: new(
                &mut all,
                "response_bytes",
                "Bytes in the bodies of responses",
            ),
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

    /// The first failure of each cause that lies with the Service is also logged.
    pub(crate) fn handshake_failed(&self, error: &AcceptError) {
        let cause = match error {
            AcceptError::Service(CallError::Refused(_)) => "refused",
            AcceptError::Service(_) => "service",
            AcceptError::Challenge => return,
            _ => "client",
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

    pub(crate) fn site(&self, label: &str) -> Counters {
        Counters {
            label: label.to_owned(),
            family: self.requests.clone(),
            requests: Default::default(),
            bytes: self.bytes.get_or_create_owned(&[("site", label.into())]),
        }
    }

    /// In the OpenMetrics text format.
    pub(crate) fn render(&self, sites: &Sites) -> Result<String, std::fmt::Error> {
        let used = Labelled::<2, Gauge>::default();
        for (tenant, cache) in &sites.caches {
            let room = cache.used();
            for (tier, bytes) in [("memory", room.memory), ("disk", room.disk)] {
                let labels = [("tenant", tenant.clone()), ("tier", tier.into())];
                used.get_or_create(&labels).set(bytes as i64);
            }
        }
        let (mut caches, mut text) = (Registry::with_prefix(PREFIX), String::new());
        caches.register("cache_bytes", "What each tenant has in the cache", used);
        encode_registry(&mut text, &caches)?;
        encode(&mut text, &self.registry).map(|()| text)
    }
}

pub(crate) struct Open(Gauge);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.dec();
    }
}

/// One site's counters, each found in its family only once.
pub(crate) struct Counters {
    label: String,
    family: Labelled<3, Counter>,
    /// By the status's first digit, and by what the cache did.
    requests: [[OnceLock<Counter>; Outcome::COUNT]; 5],
    bytes: Counter,
}

impl Counters {
    pub(crate) fn count(&self, status: StatusCode, cache: Outcome, bytes: u64) {
        let class = usize::from(status.as_u16() / 100).clamp(1, 5);
        let counter = self.requests[class - 1][cache as usize].get_or_init(|| {
            self.family.get_or_create_owned(&[
                ("site", self.label.clone()),
                ("status", format!("{class}xx")),
                ("cache", cache.name().into()),
            ])
        });
        counter.inc();
        self.bytes.inc_by(bytes);
    }
}

const PREFIX: &str = "lurkt_edge";
