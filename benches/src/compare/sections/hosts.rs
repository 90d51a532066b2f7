//! What each way of running the Service costs.

use std::env;

use anyhow::Result;
use clap::ValueEnum;

use crate::compare::{
    bench::Bench,
    build::{self, Program},
    cpus::Placement,
    remote::State,
    report::{Figure, Table, Unit},
    servers::{Host, Sample, UnderLoad},
    workload::Workload,
};

pub(super) fn prepare(bench: &Bench) -> Result<()> {
    hosts(bench).into_iter().try_for_each(|host| match host {
        Host::Remote => bench.program(Program::LURKT).map(drop),
        Host::Rig if !bench.args.no_build => build::enclave("check", &[]),
        Host::Simulator if !bench.args.no_build => {
            let file = build::programs()?.join("usual.so");
            build::enclave(
                "build",
                &["--simulation".as_ref(), "--out".as_ref(), file.as_ref()],
            )
        }
        _ => Ok(()),
    })
}

pub(super) fn run(bench: &Bench) -> Result<Vec<Table>> {
    let hosts = hosts(bench);
    let state = hosts
        .contains(&Host::Remote)
        .then(|| State::new(bench))
        .transpose()?;
    let start = |&host: &Host| {
        let server = match (host, &state) {
            (Host::Remote, Some(state)) => {
                let service = state.serve(Placement::Pinned)?;
                let credential = state.credential(&[service.address])?;
                host.start(Some(credential.path()))?.with_service(service)
            }
            _ => host.start(None)?,
        };
        UnderLoad::new(server, Workload::P256, UnderLoad::BUSY)
    };
    let mut servers = hosts.iter().map(start).collect::<Result<Vec<_>>>()?;
    let samples = bench.interleave("hosts", &mut servers, |server| {
        server.sample(bench.window(400))
    })?;

    let columns = ["Handshakes", "CPU for each", "To stock rustls", "CPU busy"];
    let mut table = Table::new("hosts", "Host", columns);
    let stock = Figure::of(Unit::Micros, &samples[0], Sample::cost);
    for (host, samples) in hosts.iter().zip(&samples) {
        let cost = Figure::of(Unit::Micros, samples, Sample::cost);
        let rate = Figure::of(Unit::PerSecond, samples, Sample::rate);
        let busy = Figure::of(Unit::Percent, samples, Sample::busy);
        table.push(host, [rate, cost.clone(), stock.over(&cost), busy]);
    }
    Ok(vec![table])
}

/// Stock rustls, and then the chosen hosts.
fn hosts(bench: &Bench) -> Vec<Host> {
    let enclave = cfg!(target_arch = "x86_64") && !bench.args.no_enclave;
    let chosen = |&host: &Host| match host {
        Host::LocalKey => true,
        Host::Rig if !enclave => false,
        Host::Simulator if !enclave || env::var_os("SGX_SDK").is_none() => false,
        _ => bench.args.keeps_row(&host.to_string()),
    };
    Host::value_variants()
        .iter()
        .copied()
        .filter(chosen)
        .collect()
}
