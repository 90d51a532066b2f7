//! More workers, and more handshakes.

use std::{
    num::NonZeroUsize,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use lurkt::Service;
use lurkt_proto::{Reply, limits};
use lurkt_testkit::forge::Call;
use tokio::task::JoinSet;

use crate::compare::{
    bench::{Bench, progress},
    cpus::Placement,
    load::block_on,
    process::memory,
    report::{Figure, Table, Target, Unit},
    servers::{Peer, UnderLoad},
    workload::Workload,
};

pub(super) fn run(bench: &Bench) -> Result<Vec<Table>> {
    let mut tables = Vec::new();
    if bench.args.keeps_row("workers") {
        tables.push(workers(bench)?);
    }
    if bench.args.keeps_row("memory") {
        tables.push(growth(bench)?);
    }
    Ok(tables)
}

fn workers(bench: &Bench) -> Result<Table> {
    let identity = Workload::RSA.identity();
    let start = |workers| {
        let workers = NonZeroUsize::new(workers).context("no workers")?;
        anyhow::Ok(
            Service::builder()
                .key(identity.key())
                .workers(workers)
                .start()?,
        )
    };
    let rates = bench.interleave("scaling: workers", &mut [start(1)?, start(2)?], |service| {
        block_on(call_rate(service, bench.window(500)))
    })?;
    let [one, two] = [0, 1].map(|index| Figure::new(Unit::PerSecond, rates[index].clone()));
    let gain = two.over(&one).target(Target::AtLeast(1.8));
    let mut table = Table::new(
        "workers",
        "Calls",
        ["One worker", "Two workers", "Two to one"],
    );
    table.push(Workload::RSA.suite.name, [one, two, gain]);
    Ok(table)
}

/// Repeats one ready-made call, with no TLS on this side, and keeps two batches waiting for each
/// of two workers.
async fn call_rate(service: &Service, window: Duration) -> Result<f64> {
    let call = Arc::new(Call::new(
        service.keys().first().context("the Service has no key")?,
    ));
    let start = Instant::now();
    let repeat = |_| {
        let (host, call) = (service.host().clone(), call.clone());
        async move {
            let mut calls = 0_u32;
            while start.elapsed() < window {
                let pending = host.submit(&call.request());
                ensure!(
                    matches!(pending.await?, Reply::Handshake(..)),
                    "the reply is no handshake"
                );
                calls += 1;
            }
            Ok(calls)
        }
    };
    let tasks: JoinSet<_> = (0..4 * limits::BATCH_REQUESTS).map(repeat).collect();
    let calls: u32 = tasks.join_all().await.into_iter().sum::<Result<_>>()?;
    Ok(f64::from(calls) / start.elapsed().as_secs_f64())
}

/// The first reading is taken when the store of tickets has long been full, except in a quick run.
fn growth(bench: &Bench) -> Result<Table> {
    let step = if bench.args.quick { 5_000 } else { 100_000 };
    let identity = Workload::P256.identity();
    let server = Peer::Lurkt.start(bench, &identity, Placement::Pinned)?;
    let server = UnderLoad::new(server, Workload::P256, UnderLoad::BUSY)?;
    let [engine, service] = server.server.pids()[..] else {
        bail!("file_server does not have exactly one child");
    };

    let (mut handshakes, mut readings) = (0, Vec::new());
    for steps in 1..=10 {
        progress("scaling: memory", steps - 1, 10);
        while handshakes < steps * step {
            handshakes += server.sample(Duration::from_millis(250))?.visits.len();
        }
        readings.push([memory(engine)?, memory(service)?]);
    }
    progress("scaling: memory", 10, 10);

    let mut table = Table::new("memory", "Handshakes", ["Engine", "Service"]);
    let size = |mebibytes| Figure::new(Unit::Mebibytes, [mebibytes]);
    for steps in [1, 4, 7, 10] {
        table.push(steps * step, readings[steps - 1].map(size));
    }
    let growth = |process: usize| {
        size(readings[9][process] - readings[0][process]).target(Target::AtMost(1.0))
    };
    table.push("Growth", [0, 1].map(growth));
    Ok(table)
}
