//! Founding a fleet, and joining one.

use lurkt_testkit::etcd::Etcd;
use rustix::process::Signal;

use super::rig::{Fleet, column, on};
use crate::support::{Site, eventually};

fn root(byte: &str) -> String {
    format!("test:{}", byte.repeat(32))
}

#[test]
fn bad_flags_are_refused_before_a_store_is_asked() {
    let (site, key) = (Site::new(), "ab".repeat(32));
    let serve = "serve --listen 127.0.0.1:0 --metrics off";
    site.fails(&format!("{serve} --max-stale 9s"), 2, "need --store");
    site.fails(&format!("{serve} --max-stale 0s"), 2, "--max-stale");
    site.fails(&format!("{serve} --store redis://host/a"), 2, "etcd://");
    let message = site.fails("serve --store etcd://me:hunter2@host/a", 2, "password");
    assert!(!message.contains("hunter2"));
    site.fails(&format!("init --state b --join {key}"), 2, "--store");
    site.fails("init --state b --store etcd://host/a", 2, "--join");
    site.fails("init --state b --attest sgx", 2, "--join");
    assert!(!site.path("b").exists());
    site.fails("replica list", 4, "not a replica");
    site.fails("replica approve b", 2, "32 hexadecimal digits");
    site.fails("replica admit", 2, "--require");
    site.write(
        "bad.toml",
        "[store]\nurl = 'etcd://host/a'\nmax_stale = '0s'",
    );
    site.fails("config check bad.toml", 3, "line 3");
}

#[test]
#[ignore = "needs etcd"]
fn an_applicant_waits_for_approval_by_its_id_and_its_evidence() {
    let etcd = Etcd::start(1);
    let (store, right, wrong) = (etcd.url("fleet"), root("aa"), root("bb"));
    let mut fleet = Fleet::found(&store);
    let flags = format!("--store {store} --replica-name twin");
    fleet.site.write("passphrase", "a long enough passphrase");
    let sealed = "--state-passphrase-file passphrase";
    let mut plain = fleet.apply("b", &format!("{flags} {sealed}"));
    let mut attested = fleet.apply("c", &format!("{flags} --attest {right}"));
    let site = &fleet.site;
    let standings = || column(&site.json("replica list"), "standing");
    eventually(|| standings() == ["applicant", "applicant", "serving"]);
    assert!(
        site.ok("status")
            .contains("1 to serve, 0 drained, 0 behind, 2 applying")
    );

    let approve = |id: &str, root: &str| format!("replica approve {id} --require {root}");
    site.fails(&approve(&plain.id, &right), 1, "--attest");
    site.fails(&approve(&attested.id, &wrong), 1, "measurement differs");
    site.ok("tenant add acme --address unix:none --out acme.toml");
    let by_tenant = format!(
        "--state state --credential acme.toml replica approve {}",
        plain.id
    );
    site.fails(&by_tenant, 4, "only an operator");
    assert!(plain.is_waiting() && attested.is_waiting());

    assert_eq!(site.json(&approve(&attested.id, &right))["verified"], true);
    let id = attested.joined();
    site.fails(&approve(&id, &right), 4, "already");
    site.ok(&format!("replica approve {}", plain.id));
    plain.joined();
    site.fails("replica drain twin", 2, &id);
    site.fails(&on("b", "key list"), 6, "passphrase");
    fleet.serve("b", sealed);
    fleet.engine("edge", &["b"]);
}

#[test]
#[ignore = "needs etcd"]
fn a_policy_admits_only_the_applicant_that_meets_it() {
    let etcd = Etcd::start(1);
    let (store, right) = (etcd.url("fleet"), root("aa"));
    let mut fleet = Fleet::found(&store);
    fleet.site.ok(&format!("replica admit --require {right}"));
    assert!(fleet.site.ok("status").contains(&"aa".repeat(32)));
    let apply = |name, root| fleet.apply(name, &format!("--store {store} --attest {root}"));
    let listed = |id: &String| column(&fleet.site.json("replica list"), "id").contains(id);
    let mut other = apply("other", root("bb"));
    eventually(|| listed(&other.id));
    apply("b", root("aa")).joined();

    fleet.site.ok("replica admit --require none");
    let mut late = apply("late", right);
    eventually(|| listed(&late.id));
    assert_eq!(
        column(&fleet.site.json("replica list"), "standing"),
        ["applicant", "applicant", "serving", "serving"]
    );
    assert!(other.is_waiting() && late.is_waiting());
    fleet.serve("b", "");
    fleet.engine("edge", &["b"]);
}

#[test]
#[ignore = "needs etcd"]
fn a_tenants_keys_need_its_consent() {
    let etcd = Etcd::start(1);
    let (mut fleet, store) = (Fleet::new(), format!("--store {}", etcd.url("fleet")));
    let tenant = |line| format!("--state state --credential acme.toml {line}");
    fleet
        .site
        .ok("tenant add acme --address unix:none --out acme.toml");
    fleet.site.ok(&tenant("key generate shop"));
    let serve = format!("serve --listen 127.0.0.1:0 --metrics off {store}");
    let output = fleet.site.run(&serve);
    let message = crate::support::text(&output.stderr);
    assert!(
        !output.status.success() && message.contains("replica allow"),
        "{message}"
    );

    fleet.site.ok(&tenant("replica allow"));
    fleet.serve("state", &store);
    assert_eq!(
        column(&fleet.site.json(&tenant("key list")), "name"),
        ["shop"]
    );
}

#[test]
#[ignore = "needs etcd"]
fn a_config_reaches_a_store_with_tls_and_a_password_which_is_remembered() {
    let (etcd, mut fleet) = (Etcd::secured(), Fleet::new());
    std::fs::create_dir(fleet.site.path("etc")).unwrap();
    for file in ["ca.pem", "client.pem", "client.key", "password"] {
        std::fs::copy(etcd.file(file), fleet.site.path("etc").join(file)).unwrap();
    }
    let url = etcd.url("lurkt");
    let files =
        "ca = 'ca.pem'\ncert = 'client.pem'\nkey = 'client.key'\npassword_file = 'password'";
    let config = format!("[store]\nurl = '{url}'\n{files}\nreplica_name = 'a'\nmax_stale = '77s'");
    fleet.site.write("etc/lurkt.toml", config);
    fleet.serve("state", "--config etc/lurkt.toml --max-stale 78s");
    let files = "--store-ca etc/ca.pem --store-cert etc/client.pem --store-key etc/client.key";
    fleet.join(
        "b",
        &format!("{url} {files} --store-password-file etc/password"),
    );

    fleet.stop("state", Signal::TERM);
    assert_eq!(fleet.site.json("status")["store"]["max_stale"], 78);
    let mut elsewhere = fleet
        .site
        .command("--state ../b --credential ../state/operator.toml key generate new");
    fleet.stop("b", Signal::TERM);
    let output = elsewhere
        .current_dir(fleet.site.path("etc"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(
        column(&fleet.site.json("key list"), "name"),
        ["new", "site"]
    );
    assert_eq!(column(&fleet.site.json("replica list"), "name"), ["a", "b"]);
}
