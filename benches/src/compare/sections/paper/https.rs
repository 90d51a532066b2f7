//! Table IV: the overhead of an HTTPS request on a new connection.

use std::time::Duration;

use anyhow::Result;

use super::{overhead, published::Published};
use crate::{
    Case, Https, Suite,
    compare::{
        bench::Bench,
        report::{Cell, Figure, Table, Unit, micros},
    },
};

pub(super) fn run(bench: &Bench, suites: &[Suite]) -> Result<Table> {
    let sizes = Https::BODIES.map(|(name, _)| name);
    let mut table = Table::new("paper-https", "Suite", sizes).plotted("HTTPS overhead, %");
    for &suite in suites {
        let pair = |(_, len)| Case::for_https(suite).map(|case| Https::new(case, len));
        let mut servers: Vec<_> = Https::BODIES.into_iter().flat_map(pair).collect();
        let label = format!("paper, HTTPS: {}", suite.name);
        let samples = bench.interleave(&label, &mut servers, |https| {
            let (mut time, mut runs) = (Duration::ZERO, 0);
            while time < bench.window(80) {
                time += https.run(CLIENTS, REQUESTS);
                runs += 1;
            }
            Ok(micros(time / runs))
        })?;
        let times: Vec<_> = samples
            .into_iter()
            .map(|times| Figure::new(Unit::Micros, times))
            .collect();
        let (pairs, _) = times.as_chunks();
        table.push(
            suite.name,
            pairs.iter().map(|[stock, lurkt]| overhead(lurkt, stock)),
        );
        if let Some(published) = Published::of(suite).https {
            let cells = published.map(|overhead| Cell::Quoted(format!("{overhead:.1}%")));
            table.push(format!("{}, the paper", suite.name), cells);
        }
    }
    Ok(table)
}

/// As in the paper.
const CLIENTS: u64 = 10;
/// How many each client makes in a row.
const REQUESTS: u64 = 5;
