//! What a handshake costs a replica, and what follows for a large fleet.

use std::time::{Duration, Instant};

use anyhow::Result;
use lurkt_testkit::etcd::Etcd;

use crate::compare::{
    bench::Bench,
    build::Program,
    cpus::Placement,
    load::Load,
    process::cpu_time,
    remote::{Delay, Fleet, State},
    report::{Figure, Table, Unit, micros},
    sections::link::engine,
    servers::{Server, UnderLoad},
    workload::Workload,
};

pub(super) fn run(bench: &Bench, etcd: &Etcd) -> Result<[Table; 2]> {
    let workloads = [Workload::P256, Workload::RSA, Workload::RESUMED];
    let start = |(number, workload)| Subject::start(bench, etcd, number, workload);
    let subjects = workloads.into_iter().enumerate().map(start);
    let mut subjects = subjects.collect::<Result<Vec<_>>>()?;
    let samples = bench.interleave("fleet: cost", &mut subjects, |subject| {
        subject.sample(bench.window(600))
    })?;

    let columns = [
        "Replica's CPU",
        "Replica busy",
        "Engine's CPU",
        "Bytes to the replica",
        "Bytes from it",
    ];
    let mut costs = Table::new("fleet-cost", "Certificate/group", columns);
    let columns = [
        "Replicas' CPUs, busy",
        "Replicas of 8 CPUs",
        "Mbit/s to them",
        "Mbit/s from them",
        "Engines' CPUs, busy",
    ];
    let mut sizing = Table::new("fleet-sizing", "100,000 a second", columns).on_page("fleet.md");
    for (subject, samples) in subjects.iter().zip(&samples) {
        let replica = Figure::of(Unit::Micros, samples, |it| it.replica);
        let busy = Figure::of(Unit::Percent, samples, |it| it.busy);
        let engine = Figure::of(Unit::Micros, samples, |it| it.engine);
        let bytes = subject.bytes(bench)?;
        let whole = |value: f64| Figure::new(Unit::Count, [value.ceil()]);
        let cpus = |cost: &Figure| cost.median() * RATE / 1e6;
        let [up, down] = bytes.map(|bytes| whole(bytes * 8.0 * RATE / 1e6));
        // Each at most half busy, with one of them lost.
        let replicas = whole(cpus(&replica) * 2.0 / 8.0 + 1.0);
        let name = subject.workload.suite.name;
        sizing.push(
            name,
            [
                whole(cpus(&replica)),
                replicas,
                up,
                down,
                whole(cpus(&engine)),
            ],
        );
        costs.push(
            name,
            [replica, busy, engine, whole(bytes[0]), whole(bytes[1])],
        );
    }
    Ok([costs, sizing])
}

/// A replica on a CPU of its own, and an Engine that shares the other with the client.
struct Subject {
    workload: Workload,
    load: Load,
    engine: Server,
    fleet: Fleet,
}

/// CPU times for each connection, in µs, and the replica's as a percentage of the time.
struct Sample {
    replica: f64,
    engine: f64,
    busy: f64,
}

impl Subject {
    fn start(bench: &Bench, etcd: &Etcd, number: usize, workload: Workload) -> Result<Self> {
        let state = State::with(bench, Program::REPLICA, workload)?;
        let store = etcd.url(&format!("cost-{number}"));
        let fleet = Fleet::start(state, &store, 1, Placement::Pinned)?;
        let replica = [fleet.replicas[0].address];
        let engine = (Placement::Pinned.client()?)
            .run(|| engine(bench, &fleet.state, &replica, Placement::Unpinned))?;
        Ok(Self {
            workload,
            load: Load::new(engine.address, workload, UnderLoad::BUSY)?,
            engine,
            fleet,
        })
    }

    fn sample(&self, window: Duration) -> Result<Sample> {
        let (replica, engine) = (self.fleet.replicas[0].pids(), self.engine.pids());
        Placement::Pinned.client()?.run(|| {
            let (before, start) = ((cpu_time(&replica)?, cpu_time(&engine)?), Instant::now());
            let visits = self.load.run(window)?.len() as f64;
            let used = cpu_time(&replica)? - before.0;
            Ok(Sample {
                replica: micros(used) / visits,
                engine: micros(cpu_time(&engine)? - before.1) / visits,
                busy: used.div_duration_f64(start.elapsed()) * 100.0,
            })
        })
    }

    /// The link's bytes for each connection, to the replica and from it. The proxy that counts
    /// them would disturb the other figures, so it has an Engine of its own.
    fn bytes(&self, bench: &Bench) -> Result<[f64; 2]> {
        let proxy = Delay::start(self.fleet.replicas[0].address, Duration::ZERO)?;
        let state = &self.fleet.state;
        let engine = engine(bench, state, &[proxy.address], Placement::Unpinned)?;
        let load = Load::new(engine.address, self.workload, UnderLoad::BUSY)?;
        let before = proxy.carried();
        let visits = load.run(bench.window(600))?.len() as f64;
        let after = proxy.carried();
        Ok([0, 1].map(|way| (after[way] - before[way]) as f64 / visits))
    }
}

/// The handshakes a second for which the fleet is sized.
const RATE: f64 = 100_000.0;
