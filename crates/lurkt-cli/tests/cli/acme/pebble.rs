//! The command and a real Engine against Pebble, whose DNS is pebble-challtestsrv.

use std::{
    collections::HashSet,
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    path::Path,
};

use lurkt::Service;
use lurkt_proto::KeyKind;
use lurkt_testkit::Authority;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{
    Running,
    client::{ACME, Stream, connect, leaf},
    hook_calls, write_hook,
};
use crate::support::{Engine, Site, eventually};

#[test]
#[ignore = "needs pebble"]
fn a_certificate_is_issued_and_renewed_with_no_dropped_connection() {
    let site = Site::new();
    let server = site.serve("");
    let engine = echo(&site.add_engine("edge", &server));
    let pebble = Pebble::start(&site, engine.address, 15);
    let line = pebble.line("--dns a.test,b.test --keep --wait 2");
    let keep = Running::start(&site, "keep.log", &mut site.command(&line));
    let log = || {
        let log = site.read("keep.log");
        assert!(!log.contains("error"), "{log}");
        log
    };
    let open = || connect(engine.address, "b.test", &[]);
    eventually(|| log().contains("installed") && open().is_ok());

    let mut held: Vec<_> = (0..4).map(|_| open().unwrap()).collect();
    let (mut leaves, mut connections) = (HashSet::from([leaf(&held[0])]), 0);
    eventually(|| {
        let mut new = open().unwrap();
        leaves.insert(leaf(&new));
        held.iter_mut().chain([&mut new]).for_each(ping);
        connections += 1;
        log().contains("not due") && leaves.len() > 1
    });
    println!("{connections} new connections during the renewal");
    for der in &leaves {
        let (_, leaf) = x509_parser::parse_x509_certificate(der).unwrap();
        assert!(leaf.issuer().to_string().contains("Pebble"));
    }
    assert!(keep.stop().success());
}

#[test]
#[ignore = "needs pebble"]
fn a_failed_validation_keeps_the_certificate_and_backs_off() {
    let site = Site::new();
    let server = site.serve("");
    let engine = echo(&site.add_engine("edge", &server));
    let pebble = Pebble::start(&site, engine.address, 86_400);
    site.ok(&pebble.line("--dns a.test --wait 2 --contact me@a.test"));
    let check = format!("check {} --name a.test --ca root.pem", engine.address);
    eventually(|| site.run(&check).status.success());
    let served = || leaf(&connect(engine.address, "a.test", &[]).unwrap());
    let before = served();

    // Nothing listens at that address.
    let lost = json!({ "host": "lost.test.", "addresses": ["127.0.0.2"] }).to_string();
    curl(&site, &["--data", &lost, &format!("{}/add-a", pebble.dns)]);
    let line = pebble.line("--dns a.test,lost.test --wait 2 --contact you@a.test");
    site.fails(&line, 1, "could not validate lost.test");
    let orders = || site.read("pebble.log").matches("Added order").count();
    assert_eq!(orders(), 2);
    site.fails(&line, 1, "backing off");
    assert_eq!(orders(), 2);
    assert_eq!(served(), before);
    let validation = || connect(engine.address, "lost.test", &[ACME]);
    eventually(|| validation().is_ok_and(|stream| leaf(&stream) == before));
}

#[test]
#[ignore = "needs pebble"]
fn a_hook_proves_a_wildcard_with_no_service_running() {
    let site = Site::new();
    let pebble = Pebble::start(&site, free(), 86_400);
    let script = r#"[ "$1" = present ] && path=set-txt || path=clear-txt
        exec curl -fsS --data "{\"host\":\"$2\",\"value\":\"$3\"}" "#;
    write_hook(&site, &format!("{script} {}/$path", pebble.dns));
    let line = pebble.line("--dns *.a.test,a.test --dns-hook ./hook --wait 0");
    assert_eq!(site.json(&line)["renewed"], true);
    assert!(site.ok("key list").contains("*.a.test"));
    assert_eq!(site.json(&line)["renewed"], false);
    let actions = ["present", "present", "cleanup", "cleanup"];
    let calls = actions.map(|action| format!("{action} _acme-challenge.a.test."));
    assert_eq!(hook_calls(&site), calls);
}

struct Pebble {
    directory: String,
    /// Where records are set.
    dns: String,
    _running: [Running; 2],
}

impl Pebble {
    /// It finds every name at `engine`, demands an external account binding, and issues
    /// certificates for `life` seconds under `root.pem`.
    fn start(site: &Site, engine: SocketAddr, life: u64) -> Self {
        let [acme, management, dns, records] = [(); 4].map(|()| free().to_string());
        let mut command = site.program("pebble-challtestsrv");
        command.args(["-dns01", &dns, "-management", &records, "-defaultIPv6="]);
        command.args(["-http01=", "-https01=", "-tlsalpn01="]);
        let resolver = Running::start(site, "dns.log", &mut command);

        let identity = Authority::shared().issue(KeyKind::P256, &["127.0.0.1"]);
        site.write("pebble.pem", Authority::shared().pem());
        let mac = "bHVya3QncyB0ZXN0IGtleSwgd2hpY2ggaXMgbm8gc2VjcmV0";
        site.write("mac", format!("\u{feff}{mac}\r\n"));
        let config = json!({ "pebble": {
            "listenAddress": acme,
            "managementListenAddress": management,
            "certificate": identity.cert_path,
            "privateKey": identity.key_path,
            "tlsPort": engine.port(),
            "certificateValidityPeriod": life,
            "externalAccountBindingRequired": true,
            "externalAccountMACKeys": { "kid": mac },
        } });
        site.write("pebble.json", config.to_string());
        let mut command = site.program("pebble");
        command.args(["-config", "pebble.json", "-strict", "-dnsserver", &dns]);
        command.envs([
            ("PEBBLE_VA_NOSLEEP", "1"),
            ("PEBBLE_WFE_NONCEREJECT", "0"),
            ("PEBBLE_AUTHZREUSE", "0"),
        ]);
        let ca = Running::start(site, "pebble.log", &mut command);
        for address in [&acme, &management, &dns, &records] {
            eventually(|| TcpStream::connect(address).is_ok());
        }
        let root = format!("https://{management}/roots/0");
        curl(site, &["--cacert", "pebble.pem", "-o", "root.pem", &root]);
        Self {
            directory: format!("https://{acme}/dir"),
            dns: format!("http://{records}"),
            _running: [ca, resolver],
        }
    }

    fn line(&self, flags: &str) -> String {
        let account = "--agree-tos --eab-kid kid --eab-key-file mac";
        let url = &self.directory;
        format!("cert acme site --directory {url} --ca pebble.pem {account} {flags}")
    }
}

fn curl(site: &Site, args: &[&str]) {
    let status = site.program("curl").arg("-fsS").args(args).status();
    assert!(status.unwrap().success());
}

/// An address that was free a moment ago.
fn free() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap()
}

/// An Engine that knows nothing of ACME, and sends each byte back.
fn echo(credential: &Path) -> Engine {
    let service = Service::remote(credential).unwrap();
    let config = service.config_builder().with_no_client_auth();
    let config = config.with_cert_resolver(service.resolver());
    let acceptor = service.acceptor(config).unwrap();
    Engine::serve(move |socket| {
        let accept = acceptor.accept(socket);
        async {
            let mut stream = accept.await?;
            while let Ok(byte) = stream.read_u8().await {
                stream.write_u8(byte).await?;
                stream.flush().await?;
            }
            Ok(stream)
        }
    })
}

fn ping(stream: &mut Stream) {
    let mut echoed = [0];
    stream.write_all(&[7]).unwrap();
    stream.read_exact(&mut echoed).unwrap();
    assert_eq!(echoed, [7]);
}
