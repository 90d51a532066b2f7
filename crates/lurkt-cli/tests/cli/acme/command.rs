//! The command against a mock CA: when it renews, how it backs off, and what it refuses.

use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Running, hook_calls, mock::Mock, write_hook};
use crate::support::{Authority, Site, eventually};

#[test]
fn it_renews_only_when_names_differ_or_it_is_due_or_forced() {
    let rig = Rig::new();
    assert!(rig.renews(""));
    assert_eq!(rig.site.mode("state/acme.json"), 0o600);
    assert!(rig.mock.asked().contains(&"account".into()));
    assert!(!rig.renews("--dns A.test."));
    assert_eq!(rig.mock.asked(), ["dir"]);
    assert!(rig.renews("--force"));
    rig.issues("site", "a.test,b.test", FAR);
    assert!(rig.renews("--dns b.test"));
    rig.issues("site", "a.test", FAR);
    rig.install_one_that_is_due();
    assert!(rig.renews(""));
    assert!(!rig.mock.asked().contains(&"account".into()));
}

#[test]
fn the_cas_window_decides_and_its_failure_does_not() {
    let (rig, ok) = (Rig::new(), "200 OK\r\nRetry-After: 18446744073709551615");
    let Rig { mock, .. } = &rig;
    mock.directory(json!({ "renewalInfo": format!("{}/ari", mock.url) }));
    assert!(rig.renews(""));
    let window = |year| json!({ "suggestedWindow": { "start": format!("{year}-01-01T00:00:00Z"), "end": format!("{year}-01-02T00:00:00Z") } });
    mock.answer("ari", ok, window(2300));
    let due = rig.site.json(&rig.line(""))["due"].to_string();
    assert!(due.contains("2300-01-01"), "{due}");
    mock.answer("ari", ok, window(2020));
    assert!(rig.renews(""));
    mock.answer("ari", "500 Internal Server Error", "");
    assert!(!rig.renews(""));
    rig.install_one_that_is_due();
    assert!(rig.renews(""));
}

#[test]
fn a_rate_limit_is_honoured_by_later_runs_even_with_force() {
    let day = Duration::from_secs(86_400);
    let problem = json!({ "type": "urn:ietf:params:acme:error:rateLimited", "detail": "too many" });
    let date = httpdate::fmt_http_date(SystemTime::now() + day);
    for (path, after, body, mention) in [
        ("new", "86400", problem.to_string(), "too many"),
        ("dir", &date, "<html>".into(), "429"),
    ] {
        let (rig, start) = (Rig::new(), lurkt_host::now() / 1000);
        let head = format!("429 Too Many Requests\r\nRetry-After: {after}");
        rig.mock.answer(path, &head, body);
        rig.site.fails(&rig.line(""), 1, mention);
        let until = rig.attempts()["site a.test"]["refused_until"].as_u64();
        assert!(until.unwrap() > start + 80_000);
        rig.mock.asked();
        for flags in ["", "--force"] {
            rig.site
                .fails(&rig.line(flags), 1, "the CA asked for a pause");
        }
        assert_eq!(rig.mock.asked(), [""; 0]);
    }
}

#[test]
fn a_bad_chain_leaves_the_old_certificate_and_counts_as_a_failure() {
    let rig = Rig::new();
    rig.install_one_that_is_due();
    let before = rig.site.json("key show site");
    let refuses = |why| {
        rig.site.fails(&rig.line("--force"), 1, why);
        assert_eq!(rig.site.json("key show site"), before);
    };
    rig.site.ok("key generate other");
    rig.issues("other", "a.test", FAR);
    refuses("another key");
    rig.issues("site", "b.test", FAR);
    refuses("other names");
    rig.issues("site", "a.test", 2020);
    refuses("expired");
    let leaf = rig.sign("site", "a.test", FAR);
    rig.mock.answer("chain", "200 OK", leaf.repeat(2));
    refuses("not in order");
    rig.mock.answer("chain", "200 OK", "<html>");
    refuses("not a chain");
    assert_eq!(rig.attempts()["site a.test"]["failures"], 5);
    rig.mock.asked();
    rig.site.fails(&rig.line(""), 1, "backing off");
    assert_eq!(rig.mock.asked(), [""; 0]);
    rig.issues("site", "a.test", FAR);
    assert!(rig.renews("--force"));
    assert_eq!(rig.attempts(), json!({}));
}

#[test]
fn the_hook_cleans_up_after_a_failure_a_time_limit_and_a_signal() {
    let rig = Rig::new();
    let (site, line) = (&rig.site, rig.line("--force"));
    rig.mock.orders(&["a.test"]);
    let both = ["present", "cleanup"].map(|action| format!("{action} _acme-challenge.a.test."));
    write_hook(site, "[ $1 = cleanup ]");
    site.fails(&line, 1, "exit status: 1");
    assert_eq!(hook_calls(site), both);

    // Its child holds the pipes, so this returns only if that is killed too.
    let hangs = "[ $1 = cleanup ] || sleep 1000; true";
    write_hook(site, hangs);
    site.fails(&format!("{line} --hook-timeout 2"), 1, "ran past");
    assert_eq!(hook_calls(site), both);

    write_hook(site, hangs);
    let running = Running::start(site, "acme.log", &mut site.command(&line));
    eventually(|| site.read("hook.log").ends_with('\n'));
    assert_eq!(running.stop().code(), Some(1));
    assert_eq!(hook_calls(site), both);

    write_hook(site, "echo this is no JSON");
    assert!(rig.renews("--force"));
    assert_eq!(hook_calls(site), both);

    write_hook(site, "");
    rig.mock.orders(&["unasked.test"]);
    site.fails(&line, 1, "not ordered");
    assert_eq!(hook_calls(site), [""; 0]);
}

#[test]
fn keep_outlives_a_service_that_is_away_and_lets_it_have_the_folder() {
    let rig = Rig::new();
    let site = &rig.site;
    let line = rig.mock.line("--dns a.test --keep");
    let keep = Running::start(site, "keep.log", &mut site.command(&line));
    eventually(|| site.read("keep.log").contains("is not running"));
    let server = site.serve("");
    eventually(|| site.read("keep.log").contains("installed"));
    assert!(server.stop(Signal::TERM).success());
    // Neither the folder nor the account is held.
    assert!(!rig.renews(""));
    assert!(keep.stop().success());
}

#[test]
fn mistakes_are_named_and_cause_no_pause() {
    let rig = Rig::new();
    let Rig { site, mock, .. } = &rig;
    site.fails(&mock.line("--dns *.a.test"), 2, "--dns-hook");
    site.fails(&mock.line("--dns a.test"), 5, "start `lurkt serve`");
    for name in [
        "127.0.0.1",
        "bücher.test",
        "a.test,",
        "a.test..",
        "a.*.test",
    ] {
        site.fails(&rig.line(&format!("--dns {name}")), 2, "give a DNS name");
    }
    site.fails(&rig.line("").replace("https", "http"), 2, "https://");
    for content in ["", "not base64"] {
        site.write("mac", content);
        site.fails(&rig.line("--eab-kid k --eab-key-file mac"), 3, "base64url");
    }
    for (content, mention) in [("{", "line 1"), (r#"{"version":2}"#, "version 2")] {
        site.write("other.json", content);
        site.fails(&rig.line("--account other.json"), 3, mention);
        assert_eq!(site.read("other.json"), content);
    }
    mock.directory(json!({ "meta": { "externalAccountRequired": true } }));
    site.fails(&rig.line(""), 2, "--eab-kid");
    mock.directory(json!({ "meta": { "termsOfService": "https://ca.test/terms" } }));
    site.fails(&rig.line("--keep"), 2, "https://ca.test/terms");
    assert!(rig.renews("--agree-tos"));

    site.write("ca.pem", rig.authority.pem());
    let forced = rig.line("--force");
    site.fails(&forced.replace("mock.pem", "ca.pem"), 1, "UnknownIssuer");
    let broken = json!({ "newNonce": " ", "newAccount": "", "newOrder": "" });
    mock.answer("dir", "200 OK", broken);
    site.fails(&forced, 1, "not an ACME directory");
}

struct Rig {
    site: Site,
    mock: Mock,
    authority: Authority,
}

impl Rig {
    /// With the key `site`, for which the CA issues a good certificate.
    fn new() -> Self {
        let (site, authority) = (Site::new(), Authority::new());
        site.ok("key generate site");
        write_hook(&site, "");
        let mock = Mock::start(&site);
        let rig = Self {
            site,
            mock,
            authority,
        };
        rig.issues("site", "a.test", FAR);
        rig
    }

    fn line(&self, flags: &str) -> String {
        let flags = format!("--dns a.test --dns-hook ./hook {flags}");
        self.mock.line(&flags)
    }

    #[track_caller]
    fn renews(&self, flags: &str) -> bool {
        self.site.json(&self.line(flags))["renewed"] == true
    }

    fn sign(&self, key: &str, names: &str, year: i32) -> String {
        let request = self.site.ok(&format!("key csr {key} --dns {names}"));
        self.authority.sign(&request, year)
    }

    fn issues(&self, key: &str, names: &str, year: i32) {
        let chain = self.sign(key, names, year) + &self.authority.pem();
        self.mock.answer("chain", "200 OK", chain);
    }

    /// The authority's certificates begin in 1975.
    fn install_one_that_is_due(&self) {
        let year = time::OffsetDateTime::now_utc().year() + 2;
        self.site
            .write("due.pem", self.sign("site", "a.test", year));
        self.site.ok("cert install site due.pem");
    }

    fn attempts(&self) -> Value {
        let file: Value = serde_json::from_str(&self.site.read("state/acme.json")).unwrap();
        file["directories"][format!("{}/dir", self.mock.url)]["attempts"].clone()
    }
}

const FAR: i32 = 2400;
