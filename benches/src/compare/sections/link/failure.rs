//! A Service that dies, and one that stalls.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use tokio::time::sleep;

use super::{engine, longest, lost};
use crate::compare::{
    bench::{Bench, progress},
    cpus::Placement,
    interrupt,
    load::{Attempt, attempts, block_on},
    remote::State,
    report::{Figure, Table, Target, Unit},
    servers::UnderLoad,
};

pub(super) fn run(bench: &Bench, state: &State) -> Result<Table> {
    let replica = state.replica()?;
    let rounds = bench.repeat("link: a kill", || kill(bench, [state, &replica]))?;
    let made = rounds.iter().map(Vec::len).sum::<usize>() as f64;
    progress("link: a stall", 0, 1);
    let [failure, recovery] =
        stall(bench, state)?.map(|seconds| Figure::new(Unit::Seconds, [seconds]));
    progress("link: a stall", 1, 1);

    let mut table = Table::new("link-failure", "Failure", ["Measured"]);
    table.push(
        "One of two killed: handshakes, in all rounds",
        [Figure::new(Unit::Count, [made])],
    );
    table.push("One of two killed: lost", [lost(rounds.iter().flatten())]);
    table.push(
        "One of two killed: the slowest",
        [Figure::of(Unit::Seconds, &rounds, |round| longest(round))],
    );
    table.push(
        "The only one stalled: time to failure",
        [failure.target(Target::AtMost(5.0))],
    );
    table.push("The only one resumed: time to a handshake", [recovery]);
    Ok(table)
}

/// Kills the Service that is in use, halfway through a load.
fn kill(bench: &Bench, states: [&State; 2]) -> Result<Vec<Attempt>> {
    let (first, second) = (
        states[0].serve(Placement::Unpinned)?,
        states[1].serve(Placement::Unpinned)?,
    );
    let engine = engine(
        bench,
        states[0],
        &[first.address, second.address],
        Placement::Unpinned,
    )?;
    let window = bench.window(600);
    let kill = async {
        sleep(window / 2).await;
        first.process.signal(Signal::SIGKILL);
    };
    block_on(async { tokio::join!(attempts(engine.address, UnderLoad::BUSY, window), kill).0 })
}

/// The seconds until handshakes fail, and then from the Service's waking until one succeeds.
fn stall(bench: &Bench, state: &State) -> Result<[f64; 2]> {
    let service = state.serve(Placement::Unpinned)?;
    let engine = engine(bench, state, &[service.address], Placement::Unpinned)?;
    let once = |parallel| block_on(attempts(engine.address, parallel, Duration::ZERO));

    service.process.signal(Signal::SIGSTOP);
    let stalled = once(UnderLoad::BUSY)?;
    ensure!(
        stalled.iter().all(|attempt| attempt.failed),
        "a stopped Service answered"
    );

    service.process.signal(Signal::SIGCONT);
    let start = Instant::now();
    interrupt::wait_for("a handshake", Duration::from_secs(30), || {
        Ok(once(1)?.iter().any(|attempt| !attempt.failed).then_some(()))
    })?;
    Ok([longest(&stalled), start.elapsed().as_secs_f64()])
}
