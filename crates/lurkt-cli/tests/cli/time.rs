//! `lurkt time`, and grants that expire.

use std::sync::atomic::Ordering::SeqCst;

use base64ct::{Base64, Encoding};
use lurkt_proto::time::TimeServer;
use lurkt_testkit::{Roughenough, Roughtime};
use serde_json::json;

use crate::support::{Site, eventually};

#[test]
fn servers_are_set_only_if_they_answer() {
    let site = Site::certified();
    site.ok("engine add edge --keys site --address a.test:7443 --out edge.toml");
    let keepers = [0, 1, 2].map(|seed| Roughtime::new(seed).serve());
    keepers[2].silent.store(true, SeqCst);
    let flags = keepers.each_ref().map(|it| flag(&it.server)).join(" ");
    let printed = site.ok(&format!("time set {flags}"));
    for line in [
        ", signed",
        "Quorum: 2 of 3",
        "1h or 1000000",
        "never expire: edge",
    ] {
        assert!(printed.contains(line), "{printed}");
    }
    site.fails(&format!("time set {flags} --quorum 3"), 1, "as it was");
    // A query a second at most, though the Service wanted the time throughout.
    assert!(keepers[2].queries.load(SeqCst) < 15);

    site.ok("engine set edge --expires 30d");
    let shown = site.json("time show");
    let facts = json!([shown["state"], shown["quorum"], shown["never_expire"]]);
    assert_eq!(facts, json!(["signed", 2, []]));
    site.ok("time off");
    assert_eq!(site.json("time show")["state"], "off");
}

#[test]
#[ignore = "needs roughenough"]
fn a_running_service_takes_roughenoughs_time() {
    let (site, keeper) = (Site::new(), Roughenough::start(0));
    let _server = site.serve("");
    site.ok(&format!("time set {} --max-age 10s", flag(&keeper.server)));
    assert_eq!(site.json("time show")["state"], "signed");
    drop(keeper);
    eventually(|| site.json("time show")["state"] == "missing");
}

#[test]
fn a_wrong_flag_is_named() {
    let (site, good) = (Site::empty(), flag(&Roughtime::new(0).at("127.0.0.1:9")));
    for (flags, mention) in [
        (String::new(), "--server"),
        ("--server 127.0.0.1:9".into(), "HOST:PORT=BASE64KEY"),
        (good.replace(":9", ""), "the address"),
        (good.trim_end_matches('=').into(), "44 characters"),
        (format!("{good} {good}"), "the same key"),
        (format!("{good} ").repeat(9), "at most 8"),
        (format!("{good} --quorum 2"), "at most 1"),
        (format!("{good} --max-age 60"), "its unit"),
        (format!("{good} --handshakes 0"), "--handshakes"),
    ] {
        site.fails(&format!("time set {flags}"), 2, mention);
    }
}

#[test]
fn a_grant_ends_and_is_renewed() {
    let site = Site::certified();
    let require = format!("--require test:{}", "01".repeat(32));
    site.ok(&format!(
        "engine add edge --keys site --address a.test:7443 --out edge.toml --expires 1s {require}"
    ));
    eventually(|| site.ok("engine list").contains("expired"));
    assert!(
        site.ok("engine set edge --expires 12h --rate 5")
            .contains("active")
    );
    let shown = site.json("engine show edge");
    assert!(shown["expires"].is_string() && shown["rate"] == 5);
    site.ok("engine set edge --expires never");
    assert!(site.ok("engine show edge").contains("Expires: never"));
    assert!(!site.json("engine show edge")["require"].is_null());
    for wrong in ["0s", "12", "1.5h", "99999999d"] {
        site.fails(&format!("engine set edge --expires {wrong}"), 2, "its unit");
    }
    site.fails(
        &format!("engine set edge --expires 1h {require}"),
        2,
        "--expires",
    );
}

fn flag(server: &TimeServer) -> String {
    let key = Base64::encode_string(&server.key.0);
    format!("--server {}={key}", server.address)
}
