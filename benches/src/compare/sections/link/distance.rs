//! A Service that is far away.

use std::{
    net::SocketAddr,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use tokio::time::{sleep, timeout};

use super::{engine, longest, lost};
use crate::compare::{
    bench::Bench,
    cpus::Placement,
    load::{Attempt, Client, attempts, block_on},
    remote::{Delay, State},
    report::{Figure, Table, Target, Unit, micros, quantile},
    workload::Workload,
};

pub(super) fn run(bench: &Bench, state: &State) -> Result<[Table; 2]> {
    // Each round starts afresh, so that no call of the last burst is still waiting.
    let rounds = bench.repeat("link: distance", || {
        let service = state.serve(Placement::Unpinned)?;
        let delay = Delay::start(service.address, ROUND_TRIP)?;
        let engine = engine(bench, state, &[delay.address], Placement::Unpinned)?;
        Round::measure(engine.address)
    })?;

    let mut table = Table::new("link-distance", "With 160 ms on the link", ["Measured"]);
    let trips = Figure::of(Unit::Ratio, &rounds, |round| {
        round.alone.div_duration_f64(ROUND_TRIP)
    });
    table.push(
        "A lone handshake, in link round trips",
        [trips.target(Target::AtMost(1.1))],
    );
    table.push(
        "5,000 at once: the slowest",
        [Figure::of(Unit::Seconds, &rounds, |round| {
            longest(&round.burst)
        })],
    );
    table.push(
        "5,000 at once: lost, in all rounds",
        [lost(rounds.iter().flat_map(|round| &round.burst))],
    );

    let mut open = Table::new(
        "link-open",
        "A GET on an open connection",
        ["Before the 5,000", "During them"],
    );
    for (name, share) in [("p50", 0.5), ("p99", 0.99)] {
        let cell = |phase: usize| {
            Figure::of(Unit::Micros, &rounds, |round| {
                quantile(round.open[phase].clone(), share)
            })
        };
        open.push(name, [0, 1].map(cell));
    }
    Ok([table, open])
}

struct Round {
    alone: Duration,
    burst: Vec<Attempt>,
    /// The times of the GETs on an open connection, before the burst and during it.
    open: [Vec<f64>; 2],
}

impl Round {
    fn measure(address: SocketAddr) -> Result<Self> {
        let client = Client::new(address, Workload::P256)?;
        let round = async {
            let alone = client.visit().await?.handshake;
            let mut get = client.stay().await?;
            let start = Instant::now();
            let before = pace(&mut get, || start.elapsed() > ROUND_TRIP).await?;
            // On a thread of its own, so that its work does not hold up the open connection here.
            let burst = thread::spawn(move || block_on(attempts(address, BURST, Duration::ZERO)));
            let during = pace(&mut get, || burst.is_finished()).await?;
            let burst = burst.join().map_err(|_| anyhow!("the burst panicked"))??;
            Ok(Self {
                alone,
                burst,
                open: [before, during],
            })
        };
        block_on(async { timeout(Duration::from_secs(30), round).await? })
    }
}

/// Times a request every millisecond or so, in µs.
async fn pace(
    get: &mut impl AsyncFnMut() -> Result<()>,
    done: impl Fn() -> bool,
) -> Result<Vec<f64>> {
    let mut times = Vec::new();
    while times.is_empty() || !done() {
        sleep(Duration::from_millis(1)).await;
        let start = Instant::now();
        get().await?;
        times.push(micros(start.elapsed()));
    }
    Ok(times)
}

const ROUND_TRIP: Duration = Duration::from_millis(160);
const BURST: usize = 5_000;
