//! How long a client waits.

use std::time::Duration;

use anyhow::Result;

use crate::compare::{
    bench::Bench,
    cpus::Placement,
    load::Visit,
    report::{Figure, Table, Target, Unit},
    servers::{Peer, Race, Standings},
    workload::Workload,
};

pub(super) fn run(bench: &Bench) -> Result<Vec<Table>> {
    Ok(vec![percentiles(bench)?, extra(bench)?])
}

fn percentiles(bench: &Bench) -> Result<Table> {
    let peers = bench.args.peers();
    let mut table = Table::new("latency", "In parallel", &peers);
    for (parallel, millis) in [(1, 100), (32, 150), (1000, 400)] {
        if !bench.args.keeps_row(&parallel.to_string()) {
            continue;
        }
        let race = Race {
            workload: Workload::P256,
            placement: Placement::Pinned,
            parallel,
            window: bench.window(millis),
        };
        let standings = race.run(bench, &format!("latency: {parallel} in parallel"), &peers)?;
        for (name, share) in [("p50", 0.5), ("p99", 0.99)] {
            let cells = peers.iter().map(|&peer| {
                standings.figure(peer, Unit::Millis, |sample| {
                    sample.latency(share, |visit| visit.total) / 1e3
                })
            });
            table.push(format!("{parallel}, {name}"), cells);
        }
    }
    Ok(table)
}

/// What one client alone loses by the key's being elsewhere.
fn extra(bench: &Bench) -> Result<Table> {
    let mut peers = bench.args.peers();
    peers.retain(|peer| [Peer::Lurkt, Peer::MultiBuffer].contains(peer));
    let mut table = Table::new("latency-extra", "More than stock rustls", &peers);
    if peers.is_empty()
        || !bench.args.peers().contains(&Peer::Rustls)
        || !bench.args.keeps_row("extra")
    {
        return Ok(table);
    }
    let alone = |label, placement, body_len| {
        let workload = Workload {
            body_len,
            ..Workload::P256
        };
        let race = Race {
            workload,
            placement,
            parallel: 1,
            window: bench.window(150),
        };
        race.run(
            bench,
            &format!("latency: {label}"),
            &[&[Peer::Rustls], &peers[..]].concat(),
        )
    };

    for (name, placement) in [
        ("Handshake, pinned", Placement::Pinned),
        ("Handshake, unpinned", Placement::Unpinned),
    ] {
        let standings = alone(name, placement, Workload::P256.body_len)?;
        let cells = peers.iter().map(|&peer| {
            let (ours, stock) = beside_stock(&standings, peer, |visit| visit.handshake)?;
            let extra = ours.combine(&stock, Unit::Micros, |ours, stock| ours - stock);
            Some(extra.target(Target::AtMost(100.0)))
        });
        table.push(name, cells);
    }

    let standings = alone("1 MB", Placement::Pinned, 1 << 20)?;
    let mut push = |name, time| {
        let cells = peers.iter().map(|&peer| {
            let (ours, stock) = beside_stock(&standings, peer, time)?;
            let extra = ours.combine(&stock, Unit::Percent, |ours, stock| {
                (ours / stock - 1.0) * 100.0
            });
            Some(extra.target(Target::AtMost(1.0)))
        });
        table.push(name, cells);
    };
    push("1 MB, with its handshake", |visit| visit.total);
    push("1 MB, after its handshake", |visit| {
        visit.total - visit.handshake
    });
    Ok(table)
}

/// The median `time` of `peer`, and that of stock rustls.
fn beside_stock(
    standings: &Standings,
    peer: Peer,
    time: fn(&Visit) -> Duration,
) -> Option<(Figure, Figure)> {
    let median = |peer| standings.figure(peer, Unit::Micros, |sample| sample.latency(0.5, time));
    median(peer).zip(median(Peer::Rustls))
}
