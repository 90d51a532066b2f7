//! `lurkt audit`, on the receipts of real handshakes.

use std::{
    fs,
    io::Write,
    net::TcpStream,
    path::PathBuf,
    sync::{Arc, Mutex},
};

use lurkt_evidence::receipt::{HEADER, entries};
use rustix::process::Signal;
use rustls::{
    ClientConfig, ClientConnection, KeyLog, RootCertStore, Stream,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, pem::PemObject},
};

use crate::support::{Engine, Serving, Site, eventually};

#[test]
fn verify_passes_a_whole_chain_and_names_what_is_wrong_with_another() {
    let (site, server, engine) = start("--receipts true");
    let verify = |rest: &str| format!("audit verify --expect {} {rest}", root('a'));
    site.fails(&verify(""), 1, "there are no receipts");
    site.ok("audit head site --out none.head");
    visit(&site, &engine, 2);
    site.ok("audit head site --out early.head");
    visit(&site, &engine, 2);
    site.ok("audit head site --out site.head");
    site.fails("audit head site --out site.head", 8, "exists");
    server.stop(Signal::KILL);
    site.fails("audit head site --out late.head", 5, "not running");

    let report = site.json(&verify(
        "--head none.head --head early.head --head site.head",
    ));
    assert_eq!(
        (&report["receipts"], &report["chains"][0]["head"]),
        (&4.into(), &true.into())
    );
    let listed = site.ok(&verify("--key site --list"));
    for part in [
        "/site 0 edge full",
        "/site 1 edge resumed",
        "cut-off tail would not show",
    ] {
        assert!(listed.contains(part), "{listed}");
    }
    site.fails("audit verify", 2, "--expect");
    site.fails(
        &format!("audit verify --expect {}", root('b')),
        1,
        "the measurement differs",
    );
    site.fails(&verify("--key other"), 1, "there are no receipts");
    site.fails(&verify("--key other --head site.head"), 2, "another key");
    site.fails(&verify("--head ca.pem"), 3, "not a head");
    site.fails(&verify("absent"), 3, "no such file");
    site.fails(&verify("ca.pem"), 1, "not a receipt file");
    let saved = site.read("site.head").replace('\n', "\r\n");
    site.write("saved.head", format!("\u{feff}{saved}"));
    site.ok(&verify("--head saved.head"));

    let path = only_file(&site);
    assert_eq!(site.mode(path.to_str().unwrap()), 0o600);
    let file = fs::read(path).unwrap();
    let list: Vec<_> = entries(&file).map(|(_, entry)| entry.unwrap()).collect();
    // Entry 0 is the evidence.
    let copy = |order: &[usize]| {
        let mut bytes = HEADER.to_vec();
        order.iter().for_each(|it| list[*it].write(&mut bytes));
        site.write("copy", bytes);
    };
    for (order, mention) in [
        (&[0, 1, 3, 4][..], "receipt 1: missing"),
        (&[0, 1, 3, 2, 4], "receipt 1: reordered"),
        (&[0, 1, 2, 3], "receipt 3: cut off"),
        (&[1, 2, 3, 4], "evidence is missing"),
        (&[0, 3, 4], "receipt 0: missing, through receipt 1"),
    ] {
        copy(order);
        site.fails(&verify("copy --head site.head"), 1, mention);
    }
    site.ok(&verify("copy --from early.head --head site.head"));
    let mut flipped = file.clone();
    *flipped.last_mut().unwrap() ^= 1;
    site.write("copy", flipped);
    site.fails(&verify("copy"), 1, "receipt 3: altered");

    let (other, _server, engine) = start("--receipts true");
    visit(&other, &engine, 1);
    fs::copy(only_file(&other), site.path("copy")).unwrap();
    site.fails(&verify("state/receipts copy"), 1, "receipt 0: foreign");
}

#[test]
fn recovered_keys_are_those_of_the_clients_key_log() {
    let (site, _server, engine) = start("--accountable 1h");
    let mut logged = visit(&site, &engine, 2);
    assert_eq!(site.json("audit keys site --out all.log")["recovered"], 2);
    assert_eq!(site.mode("all.log"), 0o600);
    let mut recovered: Vec<_> = site.read("all.log").lines().map(String::from).collect();
    recovered.sort();
    logged.sort();
    assert_eq!((recovered.len(), &recovered), (10, &logged));

    let random = logged[0].split(' ').nth(1).unwrap();
    site.ok(&format!(
        "audit keys site --client-random {random} --out one.log"
    ));
    assert_eq!(site.read("one.log").matches(random).count(), 5);
    assert_eq!(site.read("one.log").lines().count(), 5);
    site.fails("audit keys site --out one.log", 8, "exists");
    let none = format!("audit keys site --client-random {} --out x", "0".repeat(64));
    site.fails(&none, 3, "no receipt matches");
    site.fails(
        "audit keys site --out x --credential edge.toml",
        4,
        "an Engine's",
    );
    assert!(!site.path("x").exists());
}

#[test]
fn keys_are_refused_without_the_opt_in_and_after_the_window() {
    let (site, _server, engine) = start("--receipts true");
    visit(&site, &engine, 1);
    site.fails("audit keys site --out x", 4, "not accountable");
    site.ok("key set site --accountable 1s");
    site.fails("audit keys site --out x", 4, "the secrets are gone");
    visit(&site, &engine, 1);
    eventually(|| {
        let _ = fs::remove_file(site.path("x"));
        !site.run("audit keys site --out x").status.success()
    });
    site.fails("audit keys site --out x", 4, "the secrets are gone");
}

fn root(digit: char) -> String {
    format!("test:{}", digit.to_string().repeat(64))
}

/// The Engine starts before the key gives receipts, so that its self-test leaves none.
fn start(flags: &str) -> (Site, Serving, Engine) {
    let site = Site::certified();
    let server = site.serve(&format!("--attest {}", root('a')));
    let engine = Engine::start(&site.add_engine("edge", &server));
    site.ok(&format!("key set site {flags}"));
    (site, server, engine)
}

fn only_file(site: &Site) -> PathBuf {
    let files: Vec<_> = fs::read_dir(site.path("state/receipts")).unwrap().collect();
    let [file] = files.try_into().unwrap();
    file.unwrap().path()
}

/// One client's handshakes, of which all but the first resume. Gives its key log.
fn visit(site: &Site, engine: &Engine, count: usize) -> Vec<String> {
    let (mut roots, log) = (RootCertStore::empty(), Arc::new(Log::default()));
    roots
        .add(CertificateDer::from_pem_file(site.path("ca.pem")).unwrap())
        .unwrap();
    let mut config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.key_log = log.clone();
    let config = Arc::new(config);
    for _ in 0..count {
        let mut tls =
            ClientConnection::new(config.clone(), "localhost".try_into().unwrap()).unwrap();
        let mut socket = TcpStream::connect(engine.address).unwrap();
        Stream::new(&mut tls, &mut socket).flush().unwrap();
        while tls.tls13_tickets_received() == 0 {
            tls.complete_io(&mut socket).unwrap();
        }
    }
    log.0.lock().unwrap().clone()
}

#[derive(Debug, Default)]
struct Log(Mutex<Vec<String>>);

impl KeyLog for Log {
    fn log(&self, label: &str, random: &[u8], secret: &[u8]) {
        let line = format!("{label} {} {}", hex::encode(random), hex::encode(secret));
        self.0.lock().unwrap().push(line);
    }
}
