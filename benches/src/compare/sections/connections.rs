//! The server's CPU time for a new connection with a 1 KB GET.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::compare::{
    bench::Bench,
    cpus::Placement,
    report::{Figure, Table, Target, Unit},
    servers::{Peer, Race, Sample, Standings, UnderLoad},
    workload::Workload,
};

pub(super) fn run(bench: &Bench) -> Result<Vec<Table>> {
    let peers = bench.args.peers();
    let ratio_names = RATIOS.map(|(peer, base)| format!("{peer} to {base}"));
    let mut tables = Vec::new();
    for (placement, id, millis) in [
        (Placement::Pinned, "pinned", 400),
        (Placement::Unpinned, "unpinned", 200),
    ] {
        if bench.args.placement.is_some_and(|only| only != placement) {
            continue;
        }
        let mut ratios = Table::new(&format!("{id}-ratios"), CORNER, &ratio_names);
        let mut costs = Table::new(&format!("{id}-cpu"), CORNER, &peers);
        let mut busy = Table::new(&format!("{id}-busy"), CORNER, &peers);
        let mut speeds = Table::new("speed", CORNER, &peers)
            .plotted("Connections per CPU second, stock rustls = 1");
        for (workload, targets) in rows(bench) {
            let name = workload.suite.name;
            let race = Race {
                workload,
                placement,
                parallel: UnderLoad::BUSY,
                window: bench.window(millis),
            };
            let standings = race.run(bench, &format!("connections, {id}: {name}"), &peers)?;
            let each = |unit, value: fn(&Sample) -> f64| {
                let standings = &standings;
                peers
                    .iter()
                    .map(move |&peer| standings.figure(peer, unit, value))
            };
            costs.push(name, each(Unit::Micros, Sample::cost));
            busy.push(name, each(Unit::Percent, Sample::busy));

            let targets = targets.filter(|_| placement == Placement::Pinned);
            let cells = RATIOS.iter().enumerate().map(|(index, &(peer, base))| {
                let target = targets.map(|targets| Target::AtLeast(targets[index]));
                Some(speed(&standings, peer, base)?.target(target))
            });
            ratios.push(name, cells);
            if placement == Placement::Pinned && peers.contains(&Peer::Rustls) {
                speeds.push(
                    name,
                    peers
                        .iter()
                        .map(|&peer| speed(&standings, peer, Peer::Rustls)),
                );
            }
        }
        tables.extend([ratios, speeds, costs, busy]);
    }
    Ok(tables)
}

/// Keeps the first chosen server under the first chosen row's load.
pub(crate) fn hold(bench: &Bench, time: Duration) -> Result<()> {
    let peer = *bench.args.peers().first().context("no server is chosen")?;
    let (workload, _) = rows(bench).next().context("no row has that name")?;
    peer.prepare(bench)?;
    let identity = workload.identity();
    let placement = bench.args.placement.unwrap_or(Placement::Pinned);
    let server = UnderLoad::new(
        peer.start(bench, &identity, placement)?,
        workload,
        UnderLoad::BUSY,
    )?;

    let pids: Vec<_> = server
        .server
        .pids()
        .iter()
        .map(ToString::to_string)
        .collect();
    println!(
        "{peer}, {}: perf record --pid {}",
        workload.suite.name,
        pids.join(",")
    );
    for _ in 0..time.as_secs() {
        let sample = server.sample(Duration::from_secs(1))?;
        let (cost, rate, busy) = (sample.cost(), sample.rate(), sample.busy());
        println!("{cost:.1} µs of CPU each, {rate:.0}/s, {busy:.0}% busy");
    }
    Ok(())
}

/// The connections per CPU second of `peer`, to those of `base`.
fn speed(standings: &Standings, peer: Peer, base: Peer) -> Option<Figure> {
    let cost = |peer| standings.figure(peer, Unit::Micros, Sample::cost);
    Some(cost(base)?.over(&cost(peer)?))
}

/// The chosen workloads, each with its targets for [`RATIOS`].
fn rows(bench: &Bench) -> impl Iterator<Item = (Workload, Option<[f64; 3]>)> {
    let all = [
        (Workload::P256, Some([0.9, 1.15, 2.1])),
        (Workload::RSA, Some([0.95, 1.6, 2.0])),
        (Workload::P384, Some([0.95, 1.6, 8.0])),
        (Workload::HYBRID, None),
        (Workload::RESUMED, None),
    ];
    all.into_iter()
        .filter(|(workload, _)| bench.args.keeps_row(workload.suite.name))
}

const RATIOS: [(Peer, Peer); 3] = [
    (Peer::Lurkt, Peer::Rustls),
    (Peer::MultiBuffer, Peer::Rustls),
    (Peer::MultiBuffer, Peer::Nginx),
];

const CORNER: &str = "Certificate/group";
