//! Prometheus metrics.
//!
//! Every label is a name that the Service has checked, or a constant. None needs escaping.

mod expiry;
mod http;

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use lurkt_proto::{
    Refusal,
    operate::{Action, Event, Peer},
};
use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Registry, Unit},
};

use self::expiry::Expiry;
pub(crate) use self::http::serve;
use crate::{audit::Outcome, shared::Shared};

pub(crate) struct Metrics {
    registry: Registry,
    handshakes: Family<[(&'static str, String); 4], Counter>,
    /// How often `handshakes` has been asked for a series that it lacked.
    series: AtomicU64,
    latency: Histogram,
    links: Family<[(&'static str, &'static str); 1], Gauge>,
    healthy: Gauge,
    confirmed: Gauge<f64, AtomicU64>,
    sequence: Gauge<u64, AtomicU64>,
    pub(crate) expiry: Expiry,
    pub(crate) time_overdue: Gauge,
    pub(crate) reloads: Counter,
    pub(crate) audit_lost: Counter,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("lurkt"),
            handshakes: Family::default(),
            series: AtomicU64::new(0),
            latency: Histogram::new(exponential_buckets(0.000_125, 2.0, 16)),
            links: Family::default(),
            healthy: Gauge::default(),
            confirmed: Gauge::default(),
            sequence: Gauge::default(),
            expiry: Expiry::default(),
            time_overdue: Gauge::default(),
            reloads: Counter::default(),
            audit_lost: Counter::default(),
        };
        let registry = &mut metrics.registry;
        registry.register(
            "handshakes",
            "Handshakes that Engines asked for",
            metrics.handshakes.clone(),
        );
        registry.register_with_unit(
            "handshake_duration",
            "From reading a handshake's request to having its answer",
            Unit::Seconds,
            metrics.latency.clone(),
        );
        registry.register("links", "Open links", metrics.links.clone());
        registry.register_with_unit(
            "certificate_expiry_timestamp",
            "When a key's leaf certificate expires",
            Unit::Seconds,
            metrics.expiry.gauges.clone(),
        );
        registry.register(
            "healthy",
            "Whether the Service has its state and serves Engines",
            metrics.healthy.clone(),
        );
        registry.register_with_unit(
            "time_overdue",
            "For how long the Roughtime servers have failed to give the time",
            Unit::Seconds,
            metrics.time_overdue.clone(),
        );
        registry.register(
            "reloads",
            "Times that a lost Service was replaced",
            metrics.reloads.clone(),
        );
        registry.register(
            "audit_lost_lines",
            "Lines that could not be written to the audit log",
            metrics.audit_lost.clone(),
        );
        metrics
    }

    /// Adds the metrics that only a replica has.
    pub(crate) fn add_store(&mut self) {
        self.registry.register_with_unit(
            "store_confirmed",
            "Time since the store confirmed that this replica knows every change",
            Unit::Seconds,
            self.confirmed.clone(),
        );
        self.registry.register(
            "store_sequence",
            "The number of the latest change that this replica knows",
            self.sequence.clone(),
        );
    }

    /// Keys times Engines can be millions, so new series past a limit lose those two labels.
    fn handshake_counter(&self, peer: &Peer, (key, action, refusal): &Series) -> Counter {
        let outcome = match (refusal, action) {
            (Some(refusal), _) => Outcome::Refused(*refusal).to_string(),
            (None, Action::Resume) => "resumed".into(),
            (None, _) => "full".into(),
        };
        let mut labels = [
            ("tenant", peer.tenant.clone()),
            ("key", key.clone()),
            ("engine", peer.name.clone()),
            ("outcome", outcome),
        ];
        if let Some(counter) = self.handshakes.get(&labels) {
            return counter.clone();
        }
        if self.series.fetch_add(1, Relaxed) >= MAX_SERIES {
            (labels[1].1, labels[2].1) = ("*".into(), "*".into());
        }
        self.handshakes.get_or_create_owned(&labels)
    }
}

/// One link's counters, so that counting a handshake builds no labels.
#[derive(Default)]
pub(crate) struct Tally(HashMap<Series, Counter>);

/// A key's name and what became of the handshake.
type Series = (String, Action, Option<Refusal>);

impl Tally {
    pub(crate) fn count(
        &mut self,
        metrics: &Metrics,
        peer: &Peer,
        event: Event,
        elapsed: Duration,
    ) {
        if event.refusal.is_none() {
            metrics.latency.observe(elapsed.as_secs_f64());
        }
        if self.0.len() >= MAX_CACHED {
            self.0.clear();
        }
        self.0
            .entry((event.subject, event.action, event.refusal))
            .or_insert_with_key(|series| metrics.handshake_counter(peer, series))
            .inc();
    }
}

/// The metrics as text. It may block on the Service.
fn render(shared: &Shared) -> Result<String, std::fmt::Error> {
    let metrics = &shared.metrics;
    let instance = shared.instance().filter(|instance| instance.healthy());
    let _steady = metrics
        .expiry
        .refresh(instance.as_ref().map(|instance| &*instance.host));
    metrics.healthy.set(shared.healthy().into());
    if let Some(replica) = &shared.state.replica {
        metrics.confirmed.set(replica.age().as_secs_f64());
        metrics.sequence.set(replica.sequence());
    }
    for (role, count) in shared.roster.census() {
        metrics
            .links
            .get_or_create(&[("role", role)])
            .set(count as i64);
    }
    let mut output = String::new();
    text::encode(&mut output, &metrics.registry).map(|()| output)
}

const MAX_SERIES: u64 = 50_000;
const MAX_CACHED: usize = 256;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_past_the_limit_share_a_counter_and_those_within_keep_theirs() {
        let metrics = Metrics::new();
        let peer = Peer {
            id: 1,
            tenant: "default".into(),
            name: "edge".into(),
            admin: false,
        };
        // Returns the count before.
        let count = |key: u32| {
            let series = (key.to_string(), Action::Handshake, None);
            metrics.handshake_counter(&peer, &series).inc()
        };
        assert!((0..50_000).all(|key| count(key) == 0));
        assert_eq!([50_000, 50_001, 50_002].map(count), [0, 1, 2]);
        assert_eq!([0, 49_999].map(count), [1, 1]);
        let labels = [
            ("tenant", "default"),
            ("key", "*"),
            ("engine", "*"),
            ("outcome", "full"),
        ];
        let labels = labels.map(|(name, value)| (name, value.to_owned()));
        assert_eq!(metrics.handshakes.get(&labels).unwrap().get(), 3);
    }
}
