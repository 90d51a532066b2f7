//! Replicas on an etcd of three members.

mod cost;
mod propagation;

use std::process::Command;

use anyhow::{Context, Result};
use lurkt_testkit::etcd::Etcd;

use crate::compare::{
    bench::Bench,
    build::Program,
    cpus::Placement,
    process::output,
    remote::{Fleet, State},
    report::Table,
    servers::Peer,
    workload::Workload,
};

pub(super) fn prepare(bench: &Bench) -> Result<()> {
    etcd_version()?;
    Peer::Lurkt.prepare(bench)?;
    bench.program(Program::REPLICA).map(drop)
}

pub(super) fn run(bench: &Bench) -> Result<Vec<Table>> {
    bench.note_version("etcd", etcd_version()?);
    let mut etcd = Etcd::start(MEMBERS);
    let mut tables = Vec::new();
    if bench.args.keeps_row("cost") {
        tables.extend(cost::run(bench, &etcd)?);
    }
    let three = |store: String| {
        let state = State::with(bench, Program::REPLICA, Workload::P256)?;
        Fleet::start(state, &store, 3, Placement::Unpinned)
    };
    if bench.args.keeps_row("revocation") {
        let fleet = three(etcd.url("revocation"))?;
        tables.push(propagation::revocation(bench, &fleet)?);
    }
    if bench.args.keeps_row("bound") {
        let bound = propagation::BOUND;
        let fleet = three(format!("{} --max-stale {bound}s", etcd.url("bound")))?;
        tables.push(propagation::bound(bench, &fleet, &mut etcd)?);
    }
    Ok(tables)
}

fn etcd_version() -> Result<String> {
    let text = output(Command::new(Etcd::program("etcd")).arg("--version"));
    let text = text.context("the section `fleet` needs etcd; see docs/performance.md")?;
    let version = text
        .lines()
        .find_map(|it| it.strip_prefix("etcd Version: "));
    Ok(version.context("etcd printed no version")?.to_owned())
}

const MEMBERS: usize = 3;
