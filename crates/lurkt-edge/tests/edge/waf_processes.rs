//! The firewall's processes: their limits, their deaths and their end.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Edge, Origin, Protocol, Rig, SITE, echo, request, until, whole};

#[tokio::test]
#[ignore = "needs modsecurity-crs"]
async fn a_costly_request_is_ended_and_holds_up_no_other_site() {
    let (rig, origin) = (Rig::new().await, Origin::start(echo).await);
    rig.service.operator.add_key("other", &["other.test"]).await;
    let site = |name| {
        format!(
            "[[site]]\nnames = ['{name}']\norigin = '{}'\nwaf = 'block'\n",
            origin.url()
        )
    };
    let edge = rig
        .configured(&(site("other.test") + &site(SITE) + "waf_time_limit = '2s'"))
        .await;

    // Rule 941160 would take minutes over it.
    let costly = request(
        "GET",
        &format!("/?a={}", "%3C".repeat(20_000)),
        &[],
        whole(""),
    );
    let mut client = edge.client(Protocol::Http1).await;
    let costly = tokio::spawn(async move { client.send_slowly(costly).await.unwrap().status() });
    until(async || !children(loader(&edge)).is_empty()).await;
    assert_eq!(edge.get("other.test", "/").await.status(), 200);
    assert_eq!(costly.await.unwrap(), 400);
    assert!(edge.log().contains("over waf_time_limit"));
    assert_eq!(edge.get(SITE, "/").await.status(), 200);
    assert_eq!(origin.requests(), 2);
}

#[tokio::test]
async fn a_pattern_that_gives_up_is_a_refusal() {
    let (_rig, origin, edge) = start().await;
    let hard = format!("/?a={}b", "a".repeat(60));
    for (path, status) in [("/?a=aab", 200), ("/?a=aaa", 403), (&hard, 400), ("/", 200)] {
        assert_eq!(edge.get(SITE, path).await.status(), status, "{path}");
    }
    assert!(edge.log().contains("a regular expression gave up"));
    assert_eq!(origin.requests(), 2);
}

#[tokio::test]
async fn nothing_passes_without_the_loader_and_a_reload_brings_it_back() {
    let (_rig, origin, edge) = start().await;
    signal(loader(&edge), Signal::KILL);
    until(async || edge.log().contains("reload to start it again")).await;
    assert_eq!(edge.get(SITE, "/").await.status(), 503);
    assert_eq!(origin.requests(), 0);
    until(async || edge.admin("GET", "/health").await.status() == 503).await;
    edge.reload().await.unwrap();
    assert_eq!(edge.admin("GET", "/health").await.status(), 200);
    assert_eq!(edge.get(SITE, "/").await.status(), 200);

    // An idle inspector that has died costs no request.
    let idle = children(loader(&edge))[0];
    signal(idle, Signal::KILL);
    until(async || !runs(idle)).await;
    assert_eq!(edge.get(SITE, "/").await.status(), 200);
}

#[tokio::test]
async fn the_processes_outlive_the_edges_signals_and_end_with_their_rules_or_the_edge() {
    let (rig, _origin, mut edge) = start().await;
    let family = async |edge: &Edge| {
        assert_eq!(edge.get(SITE, "/").await.status(), 200);
        let all = [vec![loader(edge)], children(loader(edge))].concat();
        assert_eq!(all.len(), 2);
        all
    };
    let old = family(&edge).await;
    for sent in [Signal::HUP, Signal::INT, Signal::TERM] {
        old.iter().for_each(|pid| signal(*pid, sent));
    }
    assert_eq!(family(&edge).await, old);

    rig.write("own.conf", "# No rule.\n");
    edge.reload().await.unwrap();
    until(async || !old.iter().any(|pid| runs(*pid))).await;
    let new = family(&edge).await;
    edge.signal(Signal::KILL);
    edge.wait().await;
    until(async || !new.iter().any(|pid| runs(*pid))).await;
}

async fn start() -> (Rig, Origin, Edge) {
    let (rig, origin) = (Rig::new().await, Origin::start(echo).await);
    rig.write(
        "own.conf",
        "SecRule ARGS \"@rx ^(a+)+$\" \"id:1,phase:2,deny\"\n",
    );
    let config = format!(
        "[[site]]\norigin = '{}'\nwaf = 'block'\nwaf_rules = ['own.conf']",
        origin.url()
    );
    let edge = rig.configured(&config).await;
    (rig, origin, edge)
}

fn loader(edge: &Edge) -> u32 {
    children(edge.pid())[0]
}

fn children(parent: u32) -> Vec<u32> {
    let names = fs::read_dir("/proc").unwrap().flatten();
    let pids = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|pid| runs(*pid) && status(*pid, "PPid:") == Some(parent.to_string()))
        .collect()
}

fn runs(pid: u32) -> bool {
    status(pid, "State:").is_some_and(|state| state != "Z")
}

fn status(pid: u32, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let mut words = status.split_whitespace().skip_while(|word| *word != field);
    words.nth(1).map(str::to_owned)
}

fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), signal).unwrap();
}
