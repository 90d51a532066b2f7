//! What a cache hit costs `lurkt-edge` and its Service, beside nginx with a local key.

use anyhow::{Result, ensure};

use crate::compare::{
    bench::Bench,
    build::Program,
    load::Load,
    remote::State,
    report::{Figure, Table, Target, Unit, has_ifma},
    servers::{Origin, Peer, Proxy, Sample, UnderLoad},
    workload::Workload,
};

pub(super) fn prepare(bench: &Bench) -> Result<()> {
    Peer::Nginx.prepare(bench)?;
    let multi_buffer = has_multi_buffer(bench);
    [Program::EDGE, Program::LURKT]
        .into_iter()
        .chain(multi_buffer.then_some(Program::LURKT_MULTI_BUFFER))
        .try_for_each(|program| bench.program(program).map(drop))
}

pub(super) fn run(bench: &Bench) -> Result<Vec<Table>> {
    let state = State::new(bench)?;
    let mut tables = Beside::new();
    for (name, workload, target) in FILES {
        if bench.args.keeps_row(name) {
            tables.measure(bench, name, workload, &state, target)?;
        }
    }
    if has_multi_buffer(bench) {
        let name = match has_ifma()? {
            true => MULTI_BUFFER.to_owned(),
            false => format!("{MULTI_BUFFER}, without IFMA"),
        };
        let state = State::with(bench, Program::LURKT_MULTI_BUFFER, Workload::P256)?;
        tables.measure(bench, &name, Workload::P256, &state, Some(2.0))?;
    }
    let mut tables = vec![tables.ratios, tables.costs];
    if bench.args.keeps_row("tenants") {
        tables.push(tenants(bench, &state)?);
    }
    Ok(tables)
}

fn has_multi_buffer(bench: &Bench) -> bool {
    bench.args.keeps_row(MULTI_BUFFER) && bench.args.peers().contains(&Peer::MultiBuffer)
}

/// The tables of the edge beside nginx.
struct Beside {
    ratios: Table,
    costs: Table,
}

impl Beside {
    fn new() -> Self {
        let ratios = ["Edge and Service to nginx", "The edge alone to nginx"];
        let costs = [
            "Edge and Service",
            "The edge alone",
            "nginx",
            "Edge and Service busy",
            "nginx busy",
        ];
        Self {
            ratios: Table::new("edge-ratios", CORNER, ratios),
            costs: Table::new("edge-cpu", CORNER, costs),
        }
    }

    fn measure(
        &mut self,
        bench: &Bench,
        name: &str,
        workload: Workload,
        state: &State,
        target: Option<f64>,
    ) -> Result<()> {
        let rivals = [(Proxy::Edge(state), workload), (Proxy::Nginx, workload)];
        let samples = hits(bench, name, rivals, UnderLoad::BUSY)?;
        let [edge, nginx] = both(&samples, Unit::Micros, Sample::cost);
        let [alone, _] = both(&samples, Unit::Micros, Sample::own_cost);
        let [edge_busy, nginx_busy] = both(&samples, Unit::Percent, Sample::busy);
        let whole = nginx.over(&edge).target(target.map(Target::AtLeast));
        self.ratios.push(name, [whole, nginx.over(&alone)]);
        self.costs
            .push(name, [edge, alone, nginx, edge_busy, nginx_busy]);
        Ok(())
    }
}

fn tenants(bench: &Bench, one: &State) -> Result<Table> {
    let many = one.replica()?;
    many.fill(TENANTS, 1)?;
    let columns = [
        "One tenant",
        "1,000 tenants",
        "1,000 to one",
        "Busy with 1,000",
    ];
    let mut table = Table::new("edge-tenants", CORNER, columns);
    let polling = Workload {
        polls: true,
        ..FILES[1].1
    };
    let usual = FILES[..2]
        .iter()
        .map(|(name, workload, _)| (*name, workload));
    for (name, workload) in usual.chain([("kept-alive/1KB, client polls", &polling)]) {
        let crowded = Workload {
            sites: TENANTS,
            ..*workload
        };
        // A connection that stays open stays with its tenant.
        let parallel = match workload.keeps_alive {
            true => TENANTS,
            false => UnderLoad::BUSY,
        };
        let rivals = [(Proxy::Edge(one), *workload), (Proxy::Edge(&many), crowded)];
        let samples = hits(bench, &format!("tenants, {name}"), rivals, parallel)?;
        let [one, many] = both(&samples, Unit::Micros, Sample::cost);
        let [_, busy] = both(&samples, Unit::Percent, Sample::busy);
        let growth = many.over(&one).target(Target::AtMost(1.1));
        table.push(name, [one, many, growth, busy]);
    }
    Ok(table)
}

/// Fills the caches of two proxies, and samples them in turn. It fails unless all were hits.
fn hits(
    bench: &Bench,
    name: &str,
    rivals: [(Proxy<'_>, Workload); 2],
    parallel: usize,
) -> Result<Vec<Vec<Sample>>> {
    let origin = Origin::start(bench)?;
    let mut servers = Vec::new();
    for (proxy, workload) in rivals {
        let (server, before) = (proxy.start(bench, &origin, workload)?, origin.requests());
        Load::new(server.address, workload, workload.sites)?;
        let fetched = origin.requests() - before;
        ensure!(
            fetched == workload.sites,
            "{} sites fetched their file {fetched} times",
            workload.sites
        );
        servers.push(UnderLoad::new(server, workload, parallel)?);
    }
    let filled = origin.requests();
    let samples = bench.interleave(&format!("edge: {name}"), &mut servers, |server| {
        server.sample(bench.window(600))
    })?;
    let misses = origin.requests() - filled;
    ensure!(misses == 0, "{misses} requests were not cache hits");
    Ok(samples)
}

fn both(samples: &[Vec<Sample>], unit: Unit, value: fn(&Sample) -> f64) -> [Figure; 2] {
    [0, 1].map(|rival| Figure::of(unit, &samples[rival], value))
}

const fn file(kibibytes: usize, keeps_alive: bool) -> Workload {
    Workload {
        body_len: kibibytes << 10,
        keeps_alive,
        ..Workload::P256
    }
}

/// Each row, with its target against nginx.
const FILES: [(&str, Workload, Option<f64>); 6] = [
    ("new/1KB", file(1, false), Some(1.5)),
    ("kept-alive/1KB", file(1, true), Some(0.9)),
    ("new/100KB", file(100, false), None),
    ("kept-alive/100KB", file(100, true), None),
    ("new/1MB", file(1024, false), None),
    ("kept-alive/1MB", file(1024, true), None),
];

const MULTI_BUFFER: &str = "new/1KB/multi-buffer";
const TENANTS: usize = 1_000;
const CORNER: &str = "Connection/file";
