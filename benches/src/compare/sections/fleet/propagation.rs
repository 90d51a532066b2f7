//! How soon replicas stop serving: an Engine that is revoked, and any Engine when etcd is silent.

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use lurkt::link::{Identity, Session};
use lurkt_proto::{
    Request,
    admin::Admin,
    link::{Grant, Role},
};
use lurkt_testkit::etcd::Etcd;
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use super::MEMBERS;
use crate::compare::{
    bench::{Bench, progress},
    cpus::Placement,
    interrupt,
    load::{Load, block_on},
    remote::Fleet,
    report::{Figure, Table, Target, Unit, quantile},
    sections::link::engine,
    servers::UnderLoad,
    workload::Workload,
};

pub(super) fn revocation(bench: &Bench, fleet: &Fleet) -> Result<Table> {
    let count = if bench.args.quick { 20 } else { 200 };
    let idle = block_on(revoke(fleet, "fleet: revocations, idle", count))?;

    let last = [fleet.replicas[2].address];
    let engine = engine(bench, &fleet.state, &last, Placement::Unpinned)?;
    let load = Load::new(engine.address, Workload::P256, UnderLoad::BUSY)?;
    let done = AtomicBool::new(false);
    let loaded = thread::scope(|scope| {
        let loading = scope.spawn(|| {
            while !done.load(SeqCst) {
                load.run(Duration::from_millis(500))?;
            }
            anyhow::Ok(())
        });
        let times = block_on(revoke(fleet, "fleet: revocations, under load", count));
        done.store(true, SeqCst);
        loading.join().map_err(|_| anyhow!("the load panicked"))??;
        times
    })?;

    let corner = format!("{count} revocations, to the last of three replicas");
    let mut table = Table::new("fleet-revocation", &corner, ["Median", "Worst"]);
    for (name, seconds) in [("Idle", idle), ("Under load", loaded)] {
        let cell = |share| Figure::new(Unit::Millis, [quantile(seconds.clone(), share) * 1e3]);
        table.push(name, [cell(0.5), cell(1.0).target(Target::AtMost(1e3))]);
    }
    Ok(table)
}

pub(super) fn bound(bench: &Bench, fleet: &Fleet, etcd: &mut Etcd) -> Result<Table> {
    let rounds = bench.repeat("fleet: the bound", || {
        block_on(async {
            let links = served(fleet, None).await?;
            (0..MEMBERS).for_each(|member| etcd.pause(member));
            let stops = refused(links, Instant::now()).await;
            (0..MEMBERS).for_each(|member| etcd.resume(member));
            let (stops, start) = (stops?, Instant::now());
            served(fleet, None).await?;
            let back = start.elapsed().as_secs_f64();
            Ok([quantile(stops.clone(), 0.0), quantile(stops, 1.0), back])
        })
    })?;
    let corner = format!("etcd stops, with a bound of {BOUND} s");
    let mut table = Table::new("fleet-bound", &corner, ["Measured"]);
    let figure = |part: usize| Figure::of(Unit::Seconds, &rounds, |round| round[part]);
    let worst = Figure::new(Unit::Seconds, [figure(1).quantile(1.0)]);
    table.push("The first replica stops serving", [figure(0)]);
    table.push("The last one stops", [figure(1)]);
    table.push(
        "The last one, in the worst round",
        [worst.target(Target::AtMost(BOUND.into()))],
    );
    table.push("etcd is back: all three serve again", [figure(2)]);
    Ok(table)
}

/// For each revocation, the seconds from its request until the last replica refuses the Engine.
async fn revoke(fleet: &Fleet, label: &str, count: usize) -> Result<Vec<f64>> {
    let mut operator = fleet.state.administer(&fleet.replicas[0]).await?;
    let mut times = Vec::new();
    progress(label, 0, 1);
    for _ in 0..count {
        let (name, identity) = ("revoked", Identity::generate()?);
        let add = Admin::AddMember {
            name,
            key: identity.public(),
            role: Role::Engine(Grant {
                keys: None,
                rate: None,
            }),
        };
        operator.call(&Request::Admin(add)).await?;
        let links = served(fleet, Some(&identity)).await?;
        let request = Request::Admin(Admin::Revoke { tenant: None, name });
        let start = Instant::now();
        let (revoked, stops) = tokio::join!(operator.call(&request), refused(links, start));
        revoked?;
        times.push(quantile(stops?, 1.0));
    }
    progress(label, 1, 1);
    Ok(times)
}

/// A link to each replica, once it serves this Engine.
async fn served(fleet: &Fleet, identity: Option<&Identity>) -> Result<Vec<Session>> {
    let (start, mut links) = (Instant::now(), Vec::new());
    for address in fleet.addresses() {
        loop {
            interrupt::check()?;
            if let Ok(mut link) = fleet.link(address, identity).await
                && link.call(&Request::Status).await.is_ok()
            {
                links.push(link);
                break;
            }
            ensure!(start.elapsed() < PATIENCE, "a replica does not serve");
            sleep(Duration::from_millis(10)).await;
        }
    }
    Ok(links)
}

/// Calls on each link every millisecond or so, and gives the seconds until each failed.
async fn refused(links: Vec<Session>, start: Instant) -> Result<Vec<f64>> {
    let probe = |mut link: Session| async move {
        while link.call(&Request::Status).await.is_ok() {
            sleep(Duration::from_millis(1)).await;
        }
        start.elapsed().as_secs_f64()
    };
    let probes: JoinSet<_> = links.into_iter().map(probe).collect();
    let stops = timeout(PATIENCE, probes.join_all()).await;
    stops.context("a replica goes on serving")
}

/// In seconds.
pub(super) const BOUND: u32 = 5;
const PATIENCE: Duration = Duration::from_secs(60);
