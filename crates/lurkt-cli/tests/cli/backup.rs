//! `lurkt backup`.

use std::{collections::BTreeMap, fs, path::Path};

use serde_json::{Value, json};

use crate::support::{Engine, Serving, Site, text};

#[test]
fn a_backup_restored_elsewhere_serves_the_existing_engines() {
    let (old, new) = (populated(), Site::empty());
    old.ok("admin add ana --address unix:link.sock --out ana.toml");
    old.ok("backup create b");
    assert_eq!((old.mode("b"), old.mode("r.key")), (0o600, 0o600));
    for name in ["b", "r.key", "ca.pem", "edge.toml", "gone.toml", "ana.toml"] {
        fs::copy(old.path(name), new.path(name)).unwrap();
    }
    let service = old.json("status")["service_key"].clone();
    drop(old);

    let listed = new.json("backup verify b --recovery-key r.key");
    assert_eq!(listed["tenants"][0]["keys"], json!(["site"]));
    assert_eq!(listed["tenants"][0]["revoked"], json!(["gone"]));
    assert!(!new.path("state").exists());
    new.write("pass", "open sesame\n");
    let made = new.json(&format!("{RESTORE} --state-passphrase-file pass"));
    assert_eq!(made["service_key"], service);
    new.fails("key list", 6, "passphrase");
    let server = new.serve("--state-passphrase-file pass");
    serves(&new, &server);
    point(&new, "ana.toml", &server);
    assert_eq!(new.json("status")["admin"], "operator-2");
    assert_eq!(new.json("status --credential ana.toml")["admin"], "ana");
    new.ok("admin revoke operator");

    // An operator who has a credential, or a key, gets no local one.
    new.ok(&format!("{RESTORE} --state two --credential ana.toml"));
    let admins = new.json("admin list --state two --credential ana.toml");
    assert_eq!(admins.as_array().unwrap().len(), 2);
    new.fails(
        &format!("{RESTORE} --state three --credential edge.toml"),
        3,
        "operator",
    );
    let key = new.ok("keygen --out operator.key");
    new.ok(&format!(
        "{RESTORE} --state three --operator-key {key} --address a.test:1 --out op.toml"
    ));
    new.ok("key list --state three --credential op.toml");
    assert!(!new.path("two/operator.toml").exists() && !new.path("three/operator.toml").exists());
}

#[test]
fn a_backup_of_format_1_opens_and_serves() {
    let site = Site::empty();
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/backup-1");
    for entry in fs::read_dir(golden).unwrap().map(Result::unwrap) {
        site.write(
            entry.file_name().to_str().unwrap(),
            fs::read(entry.path()).unwrap(),
        );
    }
    let made = site.json(&format!("{RESTORE} --recovery-key acme.key"));
    assert_eq!(made["backup"]["tenants"][0]["keys"], json!(["shop"]));
    assert_eq!(made["backup"]["left_out"][0]["key"], "stays");
    assert_eq!(site.json("engine list")[0]["rate"], 1000);
    assert_eq!(site.json("key show audited")["accountable_seconds"], 900);
    serves(&site, &site.serve(""));
}

#[test]
fn a_damaged_backup_is_refused_and_changes_nothing() {
    let (site, other) = (populated(), populated());
    site.ok("backup create whole");
    site.ok("key remove site");
    fs::copy(other.path("r.key"), site.path("other.key")).unwrap();
    let (whole, before) = (fs::read(site.path("whole")).unwrap(), records(&site));
    let flipped = |place: usize, bits: u8| {
        let mut bytes = whole.clone();
        bytes[place] ^= bits;
        bytes
    };
    for (bytes, key, mention) in [
        (flipped(whole.len() / 2, 1), "r.key", "b: it is damaged"),
        (whole[..whole.len() - 1].to_vec(), "r.key", "cut short"),
        (whole.repeat(2), "r.key", "damaged"),
        (flipped(12, 3), "r.key", "format 2"),
        (Vec::new(), "r.key", "not a backup"),
        (whole.clone(), "other.key", "other.key: this recovery key"),
        (whole.clone(), "r.key --recovery-key other.key", "other.key"),
        (whole.clone(), "edge.toml", "not a recovery key"),
        (whole.clone(), "absent", "absent"),
    ] {
        site.write("b", bytes);
        for command in [
            "verify b",
            "restore b --removed site",
            "restore b --state new",
        ] {
            site.fails(
                &format!("backup {command} --recovery-key {key}"),
                3,
                mention,
            );
        }
    }
    assert!(records(&site) == before && !site.path("new").exists());
    site.ok(&format!("{RESTORE} --removed site"));
    assert!(records(&site) != before);
}

#[test]
fn restoring_over_newer_state_undoes_no_revocation_or_removal() {
    let site = populated();
    site.ok("key generate spare");
    site.ok("key generate reused");
    add_engine(&site, "renewed", "first");
    site.ok("backup create b");
    for line in [
        "engine revoke edge",
        "engine revoke renewed",
        "key remove spare",
        "key remove reused",
        "key generate reused",
    ] {
        site.ok(line);
    }
    add_engine(&site, "renewed", "second");
    let before = records(&site);
    let _server = site.serve("--listen unix:link.sock");
    assert_eq!(
        outcomes(&site.json(RESTORE)),
        json!({
            "operator": "present", "edge": "gone", "gone": "present", "renewed": "differs",
            "site": "present", "spare": "gone", "reused": "differs",
        })
    );
    assert!(records(&site) == before);
    for (name, served) in [("edge", false), ("first", false), ("second", true)] {
        let service = lurkt::Service::remote(site.path(&format!("{name}.toml")));
        assert_eq!(service.is_ok(), served, "{name}");
    }
    site.fails(&format!("{RESTORE} --removed slip"), 2, "no key slip");
    site.fails(&format!("{RESTORE} --tpm nowhere"), 2, "empty state folder");
    let named = site.json(&format!("{RESTORE} --removed spare"));
    assert_eq!(outcomes(&named)["spare"], "added");
    site.ok("key csr spare --dns a.test");
}

#[test]
fn a_tenant_restores_its_own_part_of_an_operators_backup() {
    let site = populated();
    site.ok("tenant add acme --address unix:link.sock --out acme.toml");
    let acme = |line: &str| format!("--state state --credential acme.toml {line}");
    site.ok(&acme("key generate shop"));
    site.ok(&acme(
        "engine add till --keys shop --address unix:link.sock --out till.toml",
    ));
    let created = site.run("backup create early");
    assert!(created.status.success());
    assert!(text(&created.stderr).contains("keys of the tenant acme"));
    let key = site.json(&acme("backup keygen acme.key"))["recovery_key"].clone();
    site.ok(&acme("engine revoke till"));
    site.ok("backup create b");
    let listed = site.json("backup verify b --recovery-key r.key");
    assert_eq!(listed["tenants"][0]["locked"], true);
    assert_eq!(listed["tenants"][0]["keys"], json!([]));

    fs::remove_dir_all(site.path("state")).unwrap();
    site.fails(
        "backup restore b --recovery-key acme.key",
        2,
        "operator's backup",
    );
    site.ok("backup restore early --recovery-key r.key");
    assert_eq!(outcomes(&site.json(RESTORE))["till"], "revoked");
    site.fails("backup restore b --recovery-key acme.key", 3, "your tenant");
    let _server = site.serve("--listen unix:link.sock");
    let restored = site.json("--credential acme.toml backup restore b --recovery-key acme.key");
    assert_eq!(
        outcomes(&restored),
        json!({ "admin": "present", "till": "present", "shop": "added" })
    );
    assert_eq!(site.json(&acme("status"))["recovery_key"], key);
}

#[test]
fn a_recovery_key_is_replaced_with_the_old_one_or_at_a_price() {
    let site = Site::new();
    site.ok("key generate site");
    site.fails("backup create b", 4, "lurkt backup keygen");
    site.fails("backup keygen absent/r.key", 8, "folder");
    site.ok("backup keygen one");
    site.fails("backup keygen two", 4, "--old-key");
    site.fails("backup keygen one --old-key one", 8, "never overwritten");
    site.ok("backup keygen two --old-key one");
    site.fails("backup keygen three --old-key one", 4, "--old-key");
    assert_eq!(site.json("backup create b")["left_out"], json!([]));
    site.fails("backup create two", 8, "never overwritten");

    let key = site.read("two");
    let wide = "\u{feff}".encode_utf16().chain(key.encode_utf16());
    site.write("utf16", Vec::from_iter(wide.flat_map(u16::to_le_bytes)));
    site.write("crlf", format!("\u{feff}{}", key.replace('\n', " \r\n")));
    site.ok("backup verify b --recovery-key utf16 --recovery-key crlf");
    site.write("newer", key.replace("version = 1", "version = 2"));
    site.fails("backup verify b --recovery-key newer", 3, "upgrade");
    site.write("cut", format!("{}\"", &key[..key.len() - 4]));
    site.fails("backup verify b --recovery-key cut", 3, "damaged");

    site.ok("backup keygen three --old-key-lost");
    let left_out = json!([{ "tenant": "default", "key": "site", "reason": "lost_recovery_key" }]);
    assert_eq!(site.json("backup create c")["left_out"], left_out);

    // Keys do not come back under a recovery key that may be a stranger's.
    site.fails("backup restore b --recovery-key two", 4, "--current-key");
    site.fails(
        "backup restore b --recovery-key two --current-key one",
        4,
        "--current-key",
    );
    site.ok("backup restore b --recovery-key two --current-key three");
}

#[test]
fn a_key_that_never_leaves_is_shown_so_and_left_out() {
    let site = populated();
    site.write("k.pem", rcgen::KeyPair::generate().unwrap().serialize_pem());
    site.ok("key import one k.pem --never-leaves");
    site.ok("key generate two --never-leaves");
    site.ok("key generate three");
    assert!(
        site.ok("key set three --never-leaves")
            .contains("Never leaves")
    );
    site.fails(
        "key set three --never-leaves --tls12 true",
        2,
        "cannot be used",
    );
    for key in site.json("key list").as_array().unwrap() {
        assert_eq!(key["never_leaves"], key["name"] != "site");
    }
    assert!(site.ok("backup create b").contains("the key two"));
    site.ok(&format!("{RESTORE} --state new"));
    let keys = site.json("key list --state new");
    assert_eq!((&keys[0]["name"], keys.get(1)), (&json!("site"), None));
}

/// With the recovery key `r.key`, the Engine `edge`, and `gone`, which is revoked.
fn populated() -> Site {
    let site = Site::certified();
    site.ok("backup keygen r.key");
    add_engine(&site, "edge", "edge");
    add_engine(&site, "gone", "gone");
    site.ok("engine revoke gone");
    site
}

fn add_engine(site: &Site, name: &str, file: &str) {
    site.ok(&format!(
        "engine add {name} --keys site --address unix:link.sock --out {file}.toml"
    ));
}

/// `edge` makes a full and a resumed handshake, and `gone` is refused.
fn serves(site: &Site, server: &Serving) {
    point(site, "edge.toml", server);
    point(site, "gone.toml", server);
    let engine = Engine::start(&site.path("edge.toml"));
    site.ok(&format!("check {} --ca ca.pem", engine.address));
    site.fails("status --credential gone.toml", 4, "revoked");
}

/// Changes a credential's address, and nothing else.
fn point(site: &Site, file: &str, server: &Serving) {
    let mut credential: toml::Table = site.read(file).parse().unwrap();
    credential["addresses"] = vec![server.address()].into();
    site.write(file, credential.to_string());
}

fn records(site: &Site) -> BTreeMap<std::path::PathBuf, Vec<u8>> {
    let entries = fs::read_dir(site.path("state/records")).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths
        .map(|path| (path.clone(), fs::read(path).unwrap()))
        .collect()
}

fn outcomes(restored: &Value) -> Value {
    let parts = restored["parts"].as_array().unwrap().iter();
    parts
        .map(|it| (it["name"].as_str().unwrap(), it["outcome"].clone()))
        .collect()
}

const RESTORE: &str = "backup restore b --recovery-key r.key";
