//! A Service with many keys and Engines, against one with one of each.

use std::time::Instant;

use anyhow::Result;

use super::engine;
use crate::compare::{
    bench::Bench,
    cpus::Placement,
    remote::State,
    report::{Figure, Table, Target, Unit},
    servers::{Sample, Server, UnderLoad},
    workload::Workload,
};

pub(super) fn run(bench: &Bench, small: &State) -> Result<Table> {
    let (keys, engines) = if bench.args.quick {
        (1_000, 100)
    } else {
        (10_000, 1_000)
    };
    let large = small.replica()?;
    large.fill(keys, engines)?;
    let mut states = [small, &large];

    let starts = bench.interleave("link: start-up", &mut states, |state| {
        start(bench, state, Placement::Unpinned).map(|(_, seconds)| seconds)
    })?;
    let load = |state| {
        let (server, _) = start(bench, state, Placement::Pinned)?;
        UnderLoad::new(server, Workload::P256, UnderLoad::BUSY)
    };
    let mut servers = [load(small)?, load(&large)?];
    let samples = bench.interleave("link: many keys", &mut servers, |server| {
        server.sample(bench.window(400))
    })?;

    let columns = [
        "CPU for each connection",
        "To the first row",
        "Service's start-up",
        "Engine's start-up",
    ];
    let mut table = Table::new("link-crowd", "Keys, Engines", columns);
    let base = Figure::of(Unit::Micros, &samples[0], Sample::cost);
    for (index, name) in ["1, 1".into(), format!("{keys}, {engines}")]
        .iter()
        .enumerate()
    {
        let cost = Figure::of(Unit::Micros, &samples[index], Sample::cost);
        let growth = (index > 0).then(|| cost.over(&base).target(Target::AtMost(1.05)));
        let [service, engine] = [0, 1].map(|part| {
            Figure::of(Unit::Seconds, &starts[index], |seconds| seconds[part])
                .target(Target::AtMost(2.0))
        });
        table.push(name, [Some(cost), growth, Some(service), Some(engine)]);
    }
    Ok(table)
}

/// A Service and then an Engine, with the seconds that each took to give its first answer.
fn start(bench: &Bench, state: &State, placement: Placement) -> Result<(Server, [f64; 2])> {
    let start = Instant::now();
    let service = state.serve(placement)?;
    let first = start.elapsed();
    let engine = engine(bench, state, &[service.address], placement)?;
    let times = [first, start.elapsed() - first];
    Ok((
        engine.with_service(service),
        times.map(|time| time.as_secs_f64()),
    ))
}
