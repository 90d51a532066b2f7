//! `file_server --service` with `lurkt serve`, in hard conditions.

mod crowd;
mod distance;
mod failure;

use std::net::SocketAddr;

use anyhow::Result;

use crate::compare::{
    bench::Bench,
    build::Program,
    cpus::Placement,
    load::{Attempt, Load},
    remote::State,
    report::{Figure, Table, Target, Unit},
    servers::{Server, file_server},
    workload::Workload,
};

pub(super) fn run(bench: &Bench) -> Result<Vec<Table>> {
    let state = State::new(bench)?;
    let mut tables = Vec::new();
    if bench.args.keeps_row("distance") {
        tables.extend(distance::run(bench, &state)?);
    }
    if bench.args.keeps_row("crowd") {
        tables.push(crowd::run(bench, &state)?);
    }
    if bench.args.keeps_row("failure") {
        tables.push(failure::run(bench, &state)?);
    }
    Ok(tables)
}

/// An Engine that has served one request. It has a runtime thread for each CPU, up to two.
pub(super) fn engine(
    bench: &Bench,
    state: &State,
    services: &[SocketAddr],
    placement: Placement,
) -> Result<Server> {
    let credential = state.credential(services)?;
    let server = Server::start(placement, |address, folder| {
        let mut command = file_server(bench, Program::FILE_SERVER, address, folder)?;
        command.arg("--service").arg(credential.path());
        let threads = placement.server()?.count().min(2);
        command.env("TOKIO_WORKER_THREADS", threads.to_string());
        Ok(command)
    })?;
    Load::new(server.address, Workload::P256, 1)?;
    Ok(server)
}

/// How many failed in all rounds together, which should be none.
fn lost<'a>(attempts: impl IntoIterator<Item = &'a Attempt>) -> Figure {
    let failed = attempts
        .into_iter()
        .filter(|attempt| attempt.failed)
        .count();
    Figure::new(Unit::Count, [failed as f64]).target(Target::AtMost(0.0))
}

/// In seconds.
fn longest(attempts: &[Attempt]) -> f64 {
    attempts
        .iter()
        .map(|attempt| attempt.time.as_secs_f64())
        .fold(0.0, f64::max)
}
