//! Replicas and members of etcd that die, leave or are cut off.

use lurkt_testkit::etcd::Etcd;
use rustix::process::Signal;
use rustls::HandshakeKind;
use serde_json::{Value, json};

use super::{
    load::{Load, Visitor, serves},
    proxy::Proxy,
    rig::{Fleet, NAMES, column, on},
};
use crate::support::{eventually, text};

#[test]
#[ignore = "needs etcd"]
fn no_handshake_is_lost_while_each_replica_and_each_member_is_killed() {
    let mut etcd = Etcd::start(3);
    let mut fleet = Fleet::of_three(&etcd.url("fleet"));
    let alone = NAMES.map(|name| fleet.engine("edge", &[name]));
    let engines = fleet.engines();
    let load = Load::on(&engines);

    for (name, alone) in NAMES.into_iter().zip(&alone) {
        fleet.stop(name, Signal::KILL);
        assert!(!serves(alone), "{name} is dead");
        load.goes_on();
        fleet.serve(name, "");
        eventually(|| serves(alone));
        load.goes_on();
    }
    for (member, writer) in NAMES.into_iter().enumerate() {
        etcd.kill(member);
        load.goes_on();
        // The other two elect a leader, and take a change that reaches every replica.
        let change = format!("engine set edge --rate {}", 1_000_000 + member);
        eventually(|| fleet.site.run(&on(writer, &change)).status.success());
        for name in NAMES {
            let rate = || fleet.site.json(&on(name, "engine show edge"))["rate"].clone();
            eventually(|| rate() == 1_000_000 + member);
        }
        etcd.restart(member);
        etcd.wait_ready();
        load.goes_on();
    }
    load.assert_none_lost();
}

#[test]
#[ignore = "needs etcd"]
fn a_ticket_from_one_replica_resumes_on_another() {
    let etcd = Etcd::start(3);
    let mut fleet = Fleet::of_three(&etcd.url("fleet"));
    let alone = NAMES.map(|name| fleet.engine("edge", &[name]));
    let second_visit = |from: usize, to: usize| {
        let visitor = Visitor::new();
        let first = visitor.visit(alone[from].address).unwrap();
        assert_eq!(first, HandshakeKind::Full);
        visitor.visit(alone[to].address).unwrap()
    };
    for (from, to) in [(0, 1), (1, 2), (2, 0)] {
        assert_eq!(second_visit(from, to), HandshakeKind::Resumed);
    }

    // A stateful ticket stays with its replica.
    fleet.site.write("c.toml", "tickets = 'stateful'");
    fleet.stop("c", Signal::TERM);
    fleet.serve("c", "--config c.toml");
    eventually(|| serves(&alone[2]));
    assert_eq!(second_visit(2, 2), HandshakeKind::Resumed);
    assert_eq!(second_visit(2, 0), HandshakeKind::Full);
}

#[test]
#[ignore = "needs etcd"]
fn a_drain_loses_no_handshake() {
    let etcd = Etcd::start(3);
    let mut fleet = Fleet::of_three(&etcd.url("fleet"));
    let (engines, alone) = (fleet.engines(), fleet.engine("edge", &["b"]));
    let load = Load::on(&engines);

    let drained = fleet.site.json("replica drain b");
    assert_eq!(column(&drained["confirmed"], "name"), ["b"]);
    assert!(!serves(&alone));
    fleet.site.ok("replica drain state");
    load.goes_on();
    fleet.site.fails("replica drain c", 4, "no other replica");
    fleet.site.fails("replica remove c", 4, "no other replica");

    fleet.site.ok("replica resume b");
    eventually(|| serves(&alone));
    fleet.site.ok("replica remove c");
    load.assert_none_lost();
    fleet.site.fails("replica resume c", 4, "no replica c");

    // A replica that is meant to serve but is dead is no cover.
    fleet.site.ok("replica resume state");
    fleet.stop("b", Signal::KILL);
    fleet
        .site
        .fails("replica drain state", 4, "no other replica");
    fleet.site.ok("replica drain state --force");
    assert!(!serves(&engines[0]));
}

#[test]
#[ignore = "needs etcd"]
fn a_replica_that_is_cut_off_is_named_refuses_writes_and_stops_at_its_bound() {
    let etcd = Etcd::start(3);
    let (store, proxy) = (etcd.url("fleet"), Proxy::to(etcd.address(0)));
    let mut fleet = Fleet::found(&store);
    fleet.join("b", &store);
    let through_proxy = format!("etcd://{}/fleet", proxy.address);
    let patient = fleet.join("patient", &format!("{through_proxy} --max-stale 3600s"));
    fleet.join("brief", &format!("{through_proxy} --max-stale 4s"));
    fleet.add_engine("old");
    fleet.add_engine("older");
    fleet.settle();
    let revoked = fleet.site.json("engine revoke older");
    let all = ["b", "brief", "patient", "state"];
    assert_eq!(column(&revoked["confirmed"], "name"), all);
    assert_eq!(revoked["unconfirmed"], json!([]));
    let [on_b, on_patient, on_brief] =
        ["b", "patient", "brief"].map(|name| fleet.engine("edge", &[name]));
    let [old_on_b, old_on_patient] = ["b", "patient"].map(|name| fleet.engine("old", &[name]));
    let engines = [fleet.engine("edge", &["brief", "b"])];
    let load = Load::on(&engines);

    proxy.cut(true);
    let write = on("patient", "key generate lost");
    fleet.site.fails(&write, 5, "store did not answer");
    let output = fleet.site.run("engine revoke old --json");
    assert_eq!(output.status.code(), Some(9), "{output:?}");
    assert!(text(&output.stderr).contains(&format!("patient ({patient})")));
    let revoked: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(column(&revoked["confirmed"], "name"), ["b", "state"]);
    assert_eq!(
        column(&revoked["unconfirmed"], "name"),
        ["brief", "patient"]
    );
    assert!(!serves(&old_on_b));

    // The two were cut off together, and differ only in their bounds.
    eventually(|| !serves(&on_brief));
    assert!(serves(&on_patient) && serves(&old_on_patient) && serves(&on_b));
    load.assert_none_lost();

    proxy.cut(false);
    eventually(|| serves(&on_brief));
    fleet.settle();
    assert!(!serves(&old_on_patient) && serves(&on_patient));
    assert_eq!(column(&fleet.site.json("key list"), "name"), ["site"]);
}

#[test]
#[ignore = "needs etcd"]
fn every_kind_of_revocation_names_a_replica_that_is_down() {
    let etcd = Etcd::start(1);
    let mut fleet = Fleet::found(&etcd.url("fleet"));
    let id = fleet.join("b", &etcd.url("fleet"));
    fleet
        .site
        .ok("admin add ana --address unix:none --out ana.toml");
    fleet
        .site
        .ok("tenant add acme --address unix:none --out acme.toml");
    fleet.stop("b", Signal::TERM);
    let lines = ["admin revoke ana", "tenant revoke acme", "key remove site"];
    std::thread::scope(|scope| {
        for line in lines {
            let (site, named) = (&fleet.site, format!("Not confirmed by: b ({id})\n"));
            scope.spawn(move || {
                let output = site.run(line);
                assert_eq!(output.status.code(), Some(9), "{output:?}");
                assert!(text(&output.stdout).ends_with(&named), "{output:?}");
            });
        }
    });

    // A command on the stopped replica's folder catches up, and its change reaches the other.
    assert_eq!(fleet.site.json(&on("b", "key list")), json!([]));
    fleet.site.ok(&on("b", "key generate late"));
    eventually(|| column(&fleet.site.json("key list"), "name") == ["late"]);
    fleet.site.ok(&on("b", "engine revoke edge"));
    fleet.site.ok("replica remove b");
    fleet.site.ok("key remove late");
}
