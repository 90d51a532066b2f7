//! The chosen peers under the same load, taking turns.

use std::time::Duration;

use anyhow::Result;

use super::{Peer, Sample, UnderLoad};
use crate::compare::{
    bench::Bench,
    cpus::Placement,
    report::{Figure, Unit},
    workload::Workload,
};

/// The conditions that all peers meet.
pub(crate) struct Race {
    pub(crate) workload: Workload,
    pub(crate) placement: Placement,
    pub(crate) parallel: usize,
    pub(crate) window: Duration,
}

impl Race {
    /// Starts those of `peers` that support the workload, with one certificate, and samples them.
    pub(crate) fn run(&self, bench: &Bench, label: &str, peers: &[Peer]) -> Result<Standings> {
        let identity = self.workload.identity();
        let peers = peers
            .iter()
            .copied()
            .filter(|peer| peer.supports(self.workload));
        let start = |peer: Peer| {
            let server = peer.start(bench, &identity, self.placement)?;
            UnderLoad::new(server, self.workload, self.parallel)
        };
        let mut servers = peers.clone().map(start).collect::<Result<Vec<_>>>()?;
        let samples = bench.interleave(label, &mut servers, |server| server.sample(self.window))?;
        Ok(Standings(peers.zip(samples).collect()))
    }
}

/// Each peer's samples.
pub(crate) struct Standings(Vec<(Peer, Vec<Sample>)>);

impl Standings {
    /// `None` for a peer that did not run.
    pub(crate) fn figure(
        &self,
        peer: Peer,
        unit: Unit,
        value: impl Fn(&Sample) -> f64,
    ) -> Option<Figure> {
        let (_, samples) = self.0.iter().find(|(known, _)| *known == peer)?;
        Some(Figure::of(unit, samples, value))
    }
}
