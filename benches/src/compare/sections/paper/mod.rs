//! The experiments in section VI of the LURK-T paper.

mod handshakes;
mod https;
mod published;

use anyhow::Result;

use crate::{
    Suite,
    compare::{
        bench::Bench,
        report::{Figure, Table, Unit},
    },
};

pub(super) fn run(bench: &Bench) -> Result<Vec<Table>> {
    let all = Suite::TABLE_II.iter().copied();
    let suites: Vec<_> = all
        .filter(|suite| bench.args.keeps_row(suite.name))
        .collect();
    let mut tables = handshakes::run(bench, &suites)?;
    tables.push(https::run(bench, &suites)?);
    Ok(tables)
}

/// The paper's Δ, from two times: the share of the baseline's rate that is lost.
fn overhead(time: &Figure, baseline: &Figure) -> Figure {
    time.combine(baseline, Unit::Percent, |time, baseline| {
        (1.0 - baseline / time) * 100.0
    })
}
