//! Attestation from the command line, with test evidence. The guide's test uses a TPM.

use lurkt::attest::{Attester, RootName};
use serde_json::json;

use crate::support::{Engine, Serving, Site, eventually, text};

/// A test root's name, which is also the value that expects it.
fn root(byte: &str) -> String {
    format!("test:{}", byte.repeat(32))
}

fn attested(site: &Site) -> Serving {
    site.serve(&format!("--attest {}", root("aa")))
}

#[test]
fn a_remote_service_gets_no_key_until_its_evidence_passes() {
    let (site, right, wrong) = (Site::new(), root("aa"), root("bb"));
    let server = attested(&site);
    let address = server.address();
    site.ok(&format!("admin add ana --address {address} --out ana.toml"));
    site.write("k.pem", rcgen::KeyPair::generate().unwrap().serialize_pem());
    let import = |flags: &str| format!("--credential ana.toml key import k k.pem {flags}");

    site.fails(
        &import(&format!("--expect {wrong}")),
        1,
        "measurement differs",
    );
    let as_sgx = right.replace("test", "sgx");
    site.fails(
        &import(&format!("--expect {as_sgx}")),
        1,
        "kind of evidence",
    );
    site.fails(&import("--expect sgx:12"), 2, "64 hexadecimal digits");
    site.fails(&import("--policy absent.toml"), 3, "absent.toml");
    site.fails(&import("--policy ana.toml"), 3, "unknown field");
    site.fails(
        &import(&format!("--policy p --expect {right}")),
        2,
        "only one",
    );
    for (name, value, code) in [
        ("LURKT_EXPECT", &*wrong, 1),
        ("LURKT_EXPECT", "", 2),
        ("LURKT_POLICY", "", 2),
    ] {
        let output = site.command(&import("")).env(name, value).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{name}={value}");
    }
    assert!(!site.read("state/audit.log").contains("key.import"));
    assert_eq!(site.json("key list"), json!([]));

    let mut import = site.command(&import(&format!("--expect {wrong} --expect {right}")));
    assert!(
        import
            .env("LURKT_POLICY", "absent")
            .output()
            .unwrap()
            .status
            .success()
    );
    eventually(|| site.read("state/audit.log").contains("key.import"));
}

#[test]
fn a_service_without_evidence_meets_no_policy() {
    let (site, expect) = (Site::certified(), format!("--expect {}", root("aa")));
    site.fails(&format!("status {expect}"), 1, "evidence is missing");
    site.fails(&format!("serve {expect}"), 2, "verifies no evidence");
    site.fails("serve --attest tmp", 2, "not a root of trust");
    let server = site.serve("");
    assert_eq!(site.json("status")["attestation"]["state"], "off");
    site.fails(&format!("key list {expect}"), 1, "--attest");
    site.fails("attest show", 1, "does not attest");
    site.fails("attest show --root sgx-sim", 2, "running enclave");
    let engine = Engine::start(&site.add_engine("edge", &server));
    let check = format!("check {} --ca ca.pem {expect}", engine.address);
    site.fails(&check, 1, "evidence is missing");
}

#[test]
fn what_is_shown_can_be_pinned_and_checked() {
    let (site, right) = (Site::certified(), root("aa"));
    site.write("lurkt.toml", format!("attest = '{right}'"));
    let server = site.serve("--config lurkt.toml");
    assert_eq!(server.printed("Attestation"), Some(&*right));
    assert_eq!(site.ok("attest show --format expect").trim(), right);
    assert_eq!(
        site.json(&format!("attest show --root {right}"))["expect"],
        right
    );
    site.write("pin.toml", site.ok("attest show --format policy"));
    for (flags, state) in [("", "unjudged"), ("--policy pin.toml", "verified")] {
        let status = site.json(&format!("status {flags}"));
        assert_eq!(status["attestation"]["state"], state);
    }

    let engine = Engine::start(&site.add_engine("edge", &server));
    let check = |flags: &str| format!("check {} --ca ca.pem {flags}", engine.address);
    let report = site.json(&check("--policy pin.toml"));
    assert_eq!(report["claims"]["measurement"], "aa".repeat(32));
    assert!(site.ok(&check("--policy pin.toml")).contains("can forge"));
    assert!(site.json(&check(""))["claims"].is_null());
    let wrong = format!("--expect {}", root("bb"));
    site.fails(&check(&wrong), 1, "measurement differs");
}

#[test]
fn an_engine_is_served_while_it_meets_its_policy_and_the_keys() {
    let (site, right, wrong) = (Site::certified(), root("ee"), root("ff"));
    let server = site.serve("");
    site.ok(&format!(
        "engine add edge --keys site --address {} --out edge.toml --require {right}",
        server.address()
    ));
    let required = || site.json("engine show edge")["require"].clone();
    assert_eq!(required()["accept"][0]["measurement"], "ee".repeat(32));
    let attester = Attester::start(right.parse::<RootName>().unwrap().root()).unwrap();
    let engine = Engine::of(Engine::remote(&site.path("edge.toml")).attest(attester));
    let check = format!("check {} --ca ca.pem", engine.address);
    site.ok(&check);

    for set in ["engine set edge", "key set site"] {
        assert!(
            site.ok(&format!("{set} --require {wrong}"))
                .contains("ffff")
        );
        site.fails(&check, 1, "handshake failed");
        assert!(site.json(&format!("{set} --require none"))["require"].is_null());
        eventually(|| site.run(&check).status.success());
        site.fails(&format!("{set} --require none,{right}"), 2, "not both");
        site.fails(set, 2, "--require");
    }
    site.ok(&format!("engine set edge --require {right}"));
    site.ok("engine set edge --rate 5");
    assert!(!required().is_null());
    site.fails("engine set edge --rate 5 --require none", 2, "--rate");
}

#[test]
fn a_keys_rules_are_set_one_at_a_time() {
    let site = Site::new();
    site.fails("key generate kept --receipts", 4, "--attest");
    let _server = attested(&site);
    let rules = |line: &str| {
        let key = site.json(&format!("key {line}"));
        (key["receipts"] == true, key["accountable_seconds"].as_u64())
    };
    assert_eq!(rules("generate plain"), (false, None));
    assert_eq!(rules("generate kept --receipts"), (true, None));
    assert_eq!(rules("generate k --accountable 15m"), (true, Some(900)));
    assert_eq!(rules("show k"), (true, Some(900)));
    assert_eq!(rules("set k --receipts true"), (true, Some(900)));
    site.fails("key set k --tls12 true", 4, "accountable");
    assert_eq!(rules("set k --accountable off"), (true, None));
    assert_eq!(rules("set k --receipts false"), (false, None));
    assert_eq!(rules("set k --accountable off"), (false, None));
    for bad in ["15", "0s", "25h", "4294967295d", "é"] {
        site.fails(&format!("key set k --accountable {bad}"), 2, "24h");
    }
    site.fails("key set k --tls12 true --receipts true", 2, "--receipts");
    site.fails(
        "key generate p --mode passive --accountable 1h",
        4,
        "active",
    );
    assert!(text(&site.run("key show p").stderr).contains("no key"));
}
