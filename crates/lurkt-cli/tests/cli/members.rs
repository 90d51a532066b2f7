//! Engines, administrators and tenants.

use serde_json::json;

use crate::support::{Engine, Site, eventually};

#[test]
fn an_engine_is_added_changed_and_revoked() {
    let site = Site::certified();
    site.ok("engine add edge --keys site --address a.test:7443 --address unix:/a.sock --out edge.toml --rate 5");
    assert_eq!(site.mode("edge.toml"), 0o600);
    assert!(
        site.read("edge.toml")
            .contains(r#"["a.test:7443", "unix:/a.sock"]"#)
    );
    let grant = |line| {
        site.ok(line);
        let engine = &site.json("engine list")[0];
        json!([engine["keys"], engine["rate"], engine["revoked"]])
    };
    assert_eq!(grant("engine set edge --keys *"), json!([["*"], 5, false]));
    assert_eq!(
        grant("engine set edge --rate none"),
        json!([["*"], null, false])
    );
    assert_eq!(grant("engine revoke edge"), json!([["*"], null, true]));
    site.fails("engine set edge --rate 1", 4, "revoked");
    site.fails("engine set edge --rate 0", 2, "none");
    site.fails("engine set edge", 2, "--rate");
    site.fails("engine revoke absent", 4, "lurkt engine list");
    site.fails("engine revoke operator", 4, "no Engine");
}

#[test]
fn a_failed_addition_leaves_neither_file_nor_member() {
    let site = Site::certified();
    let add = |rest| format!("engine add --address a.test:7443 {rest}");
    site.ok(&add("edge --keys site --out edge.toml"));
    let before = site.read("edge.toml");
    site.fails(
        &add("new --keys site --out edge.toml"),
        8,
        "never overwritten",
    );
    site.fails(&add("new --keys site --out absent/new.toml"), 8, "folder");
    site.fails(&add("edge --keys site --out new.toml"), 4, "taken");
    site.fails(&add("new --keys site,slip --out new.toml"), 4, "key slip");
    site.fails(&add("new --keys site,* --out new.toml"), 2, "not both");
    site.fails(
        &add("new --keys site --out new.toml --public-key 12"),
        2,
        "64",
    );
    site.fails(
        &add("new --keys site --out new.toml --address a.test"),
        2,
        "HOST:PORT",
    );
    assert!(!site.path("new.toml").exists());
    assert_eq!(site.read("edge.toml"), before);
    assert_eq!(site.json("engine list").as_array().unwrap().len(), 1);
}

#[test]
fn an_engine_with_its_own_key_serves_over_a_unix_socket() {
    let site = Site::certified();
    let key = site.ok("keygen --out own.key");
    assert_eq!(site.mode("own.key"), 0o600);
    site.fails("keygen --out own.key", 8, "never overwritten");
    site.ok(&format!(
        "engine add edge --keys site --address unix:link.sock --out edge.toml --public-key {key} --private-key-file own.key"
    ));
    assert!(!site.read("edge.toml").contains(site.read("own.key").trim()));
    let _server = site.serve("--listen unix:link.sock");
    let engine = Engine::start(&site.path("edge.toml"));
    site.ok(&format!("check {} --ca ca.pem", engine.address));
    site.fails("key list --credential edge.toml", 4, "Engine's credential");
    site.ok("key remove site");
    eventually(|| {
        !site
            .run(&format!("check {} --ca ca.pem", engine.address))
            .status
            .success()
    });
}

#[test]
fn an_administrator_works_remotely_until_revoked() {
    let site = Site::certified();
    let server = site.serve("");
    site.ok(&format!(
        "admin add ana --address {} --out ana.toml",
        server.address()
    ));
    assert_eq!(site.json("status --credential ana.toml")["admin"], "ana");
    site.fails("admin revoke ana --credential ana.toml", 4, "itself");
    site.ok("admin revoke ana");
    assert_eq!(site.json("admin list")[0]["revoked"], true);
    site.fails("key list --credential ana.toml", 4, "revoked");
    site.ok("admin add bo --address unix:absent.sock --out bo.toml");
    site.fails("key list --credential bo.toml", 5, "absent.sock");
    site.fails("key list --credential ca.pem", 3, "ca.pem");
}

#[test]
fn a_tenant_sees_only_its_own_and_is_revoked_whole() {
    let site = Site::certified();
    let server = site.serve("");
    let address = server.address();
    site.ok(&format!(
        "tenant add acme --address {address} --out acme.toml"
    ));
    let acme = |line: &str| format!("--credential acme.toml {line}");
    assert_eq!(site.json(&acme("key list")), json!([]));
    site.fails(&acme("key remove site"), 4, "no key");
    site.fails(&acme("tenant list"), 4, "operator");
    site.ok(&acme("key generate shop"));
    site.ok(&acme(&format!(
        "engine add till --keys shop --address {address} --out till.toml"
    )));
    site.fails("key remove shop", 4, "no key");
    assert_eq!(
        site.json("tenant list")[0],
        json!({ "name": "acme", "admins": 1, "engines": 1 })
    );

    site.ok("tenant revoke acme");
    assert_eq!(
        site.json("tenant list")[0],
        json!({ "name": "acme", "admins": 0, "engines": 0 })
    );
    site.fails(&acme("key list"), 4, "revoked");
    assert!(lurkt::Service::remote(site.path("till.toml")).is_err());
    site.fails("tenant revoke default", 4, "one by one");
    site.fails("tenant revoke absent", 4, "no such tenant");
}
