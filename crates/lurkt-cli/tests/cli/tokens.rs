//! Keys in SoftHSM's tokens.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    net::TcpStream,
    os::unix::fs::FileExt,
    path::Path,
    sync::{Arc, Mutex},
};

use lurkt::Service;
use lurkt_host::{Host, Pending, Protection};
use lurkt_proto::{CallError, KeyInfo, KeyKind, Refusal, Reply, Request};
use lurkt_testkit::SoftHsm;
use rustix::{
    fs::{FlockOperation, fcntl_lock},
    process::{Pid, Signal, kill_process},
};
use rustls::{
    ClientConfig, ClientConnection, HandshakeKind, StreamOwned, SupportedProtocolVersion,
    version::{TLS12, TLS13},
};
use tokio::io::AsyncWriteExt;

use crate::support::{Authority, Engine, Serving, Site, eventually};

#[test]
#[ignore = "needs softhsm2"]
fn every_kind_of_key_serves_a_page() {
    let (site, _, server) = start();
    for kind in ["p256", "p384", "ed25519", "rsa2048"] {
        let uri = format!("pkcs11:token=own;object={kind}");
        site.ok(&format!(
            "key generate {kind} --type {kind} --tls12 --pkcs11 {uri}"
        ));
        assert_eq!(site.json(&format!("key show {kind}"))["pkcs11"], uri);
        let engine = certify(&site, &server, kind);
        let [new, old] = [&TLS13, &TLS12].map(|version| client(&site, kind, version));
        assert_eq!(fetch(&engine, &new).unwrap(), HandshakeKind::Full);
        assert_eq!(fetch(&engine, &new).unwrap(), HandshakeKind::Resumed);
        assert_eq!(fetch(&engine, &old).unwrap(), HandshakeKind::Full);
    }
}

#[test]
#[ignore = "needs softhsm2"]
fn grants_and_revocation_apply() {
    let (site, _, server) = start();
    site.ok(&format!("key generate site --pkcs11 {URI}"));
    site.ok("key generate other");
    let engine = certify(&site, &server, "site");
    assert!(serves(&site, &engine, "site"));
    assert!(fetch(&engine, &client(&site, "site", &TLS12)).is_err());
    site.ok("engine set site --keys other");
    assert!(!serves(&site, &engine, "site"));
    site.ok("engine set site --keys site");
    eventually(|| serves(&site, &engine, "site"));
    site.ok("engine revoke site");
    assert!(!serves(&site, &engine, "site"));
}

#[test]
#[ignore = "needs softhsm2"]
fn a_flight_with_another_keys_certificate_is_refused() {
    /// Before each handshake, it asks for one whose certificate has another public key.
    struct Forger(Service, Mutex<Vec<Option<CallError>>>);

    impl Host for Forger {
        fn protection(&self) -> Protection {
            self.0.protection()
        }

        fn keys(&self) -> Arc<Vec<KeyInfo>> {
            self.0.host().keys()
        }

        fn submit(&self, request: &Request<'_>) -> Pending {
            if let Request::Handshake(honest) = request {
                let (mut messages, spki) = (honest.full.messages.to_vec(), &self.keys()[0].spki);
                let start = memchr::memmem::find(&messages, spki).unwrap();
                messages[start + spki.len() - 1] ^= 1;
                let mut forged = honest.clone();
                forged.full.messages = &messages;
                let call = || self.call(&Request::Handshake(forged)).err();
                self.1
                    .lock()
                    .unwrap()
                    .push(tokio::task::block_in_place(call));
            }
            self.0.host().submit(request)
        }

        fn call(&self, request: &Request<'_>) -> Result<Reply, CallError> {
            self.0.host().call(request)
        }
    }

    let (site, _, server) = start();
    site.ok(&format!("key generate site --pkcs11 {URI}"));
    drop(certify(&site, &server, "site"));
    let service = Service::remote(site.path("site.toml")).unwrap();
    let forger = Arc::new(Forger(service, Mutex::default()));
    assert!(serves(
        &site,
        &engine_on(&Service::on(forger.clone())),
        "site"
    ));
    assert_eq!(
        *forger.1.lock().unwrap(),
        [Some(Refusal::WrongCertificate.into())]
    );
}

#[test]
fn an_enclave_takes_no_token() {
    let (site, runtime) = (Site::new(), tokio::runtime::Runtime::new().unwrap());
    let token = toml::from_str("module = 'm.so'\nlabel = 'own'\npin_file = 'pin'").unwrap();
    let options = lurkt_server::Options {
        host: lurkt_server::Host::Sgx,
        tokens: lurkt_server::Tokens::new(&[token]).unwrap(),
        ..Default::default()
    };
    let started = runtime.block_on(lurkt_server::Server::start(site.path("state"), options));
    assert!(
        started
            .unwrap_err()
            .to_string()
            .contains("cannot reach a PKCS#11 token")
    );
}

#[test]
#[ignore = "needs softhsm2"]
fn a_token_is_one_tenants() {
    let (site, _, server) = start();
    let address = server.address();
    site.ok(&format!(
        "tenant add guest --address {address} --out guest.toml"
    ));
    site.ok(&format!("key generate site --pkcs11 {URI}"));
    let (guest, theirs) = ("--credential guest.toml", "pkcs11:token=lent;object=site");
    site.ok(&format!("key generate site --pkcs11 {theirs} {guest}"));
    for verb in ["import", "generate"] {
        let refused = "no such PKCS#11 token";
        site.fails(&format!("key {verb} k --pkcs11 {URI} {guest}"), 4, refused);
        site.fails(&format!("key {verb} k --pkcs11 {theirs}"), 4, refused);
    }
    site.write("twice.toml", site.read("lurkt.toml").replace("lent", "own"));
    site.fails("config check twice.toml", 3, "given twice");
}

#[test]
#[ignore = "needs softhsm2"]
fn commands_work_without_a_server_and_say_what_is_wrong() {
    let (site, hsm, server) = start();
    server.stop(Signal::TERM);
    let issue = |kind| lurkt_testkit::Authority::shared().issue(kind, &["localhost"]);
    let (own, other) = (issue(KeyKind::Rsa2048), issue(KeyKind::P256));
    hsm.import("own", "site", "01", &own.key_path);
    let import = |cert: &Path| format!("key import site --pkcs11 {URI} --cert {}", cert.display());
    site.fails(&import(&other.cert_path), 3, "cert.pem");
    assert!(site.ok(&import(&own.cert_path)).contains("localhost"));
    assert!(site.ok("key show site").contains("in a PKCS#11 token"));
    site.fails(&format!("key generate k --pkcs11 {URI}"), 4, "already");
    site.fails(
        &format!("key import k --pkcs11 {URI}x"),
        4,
        "no private key",
    );
    site.fails(
        &format!("key import k --pkcs11 {URI};serial=1"),
        4,
        "serial",
    );
    let with_pin = format!("key import k --pkcs11 {URI}?pin-value=8642");
    assert!(!site.fails(&with_pin, 2, "the PIN").contains("8642"));
    assert!(site.ok("key remove site").contains("stays in the token"));
    site.ok("key import site --pkcs11 pkcs11:token=own;id=%01");

    site.write("pin", "a-wrong-pin");
    let serve = "serve --listen 127.0.0.1:0 --metrics off";
    let message = site.fails(&format!("{serve} --config lurkt.toml"), 3, "was refused");
    assert!(!message.contains("a-wrong-pin"));
    let flags = "--token-label own --token-pin-file pin --token-module";
    site.fails(&format!("{serve} {flags} absent.so"), 3, "absent.so");
    site.ok("key generate soft");
    site.fails("key csr site --dns localhost", 4, "was refused");

    site.write("pin", SoftHsm::PIN);
    site.serve(&format!("{flags} {}", SoftHsm::MODULE))
        .stop(Signal::TERM);
    site.ok("key csr site --dns localhost");
    assert!(!site.read("state/tokens.toml").contains(SoftHsm::PIN));
    site.serve("").stop(Signal::TERM);
    site.fails("key csr site --dns localhost", 4, "no such PKCS#11 token");
}

#[test]
#[ignore = "needs softhsm2"]
fn a_swapped_object_signs_nothing() {
    let (site, hsm, server) = start();
    let issue = || lurkt_testkit::Authority::shared().issue(KeyKind::P256, &["localhost"]);
    let (own, other) = (issue(), issue());
    let swap = |key| {
        hsm.objects()
            .iter()
            .for_each(|it| fs::remove_file(it).unwrap());
        hsm.import("own", "site", "01", key);
    };
    swap(&own.key_path);
    site.ok(&format!("key import site --pkcs11 {URI}"));
    let engine = certify(&site, &server, "site");
    swap(&other.key_path);
    site.ok(&format!("key import other --pkcs11 {URI}"));
    site.fails("key csr site --dns localhost", 4, "PKCS#11");
    swap(&own.key_path);
    assert!(serves(&site, &engine, "site"));
    swap(&other.key_path);
    server.stop(Signal::TERM);
    site.fails("key csr site --dns localhost", 4, "PKCS#11");
}

#[test]
#[ignore = "needs softhsm2"]
fn a_stalled_token_fails_only_its_own_keys() {
    let (site, hsm, server) = start();
    site.ok(&format!("key generate site --pkcs11 {URI}"));
    site.ok("key generate soft");
    let [hard, soft] = ["site", "soft"].map(|name| certify(&site, &server, name));
    assert!(serves(&site, &hard, "site"));
    // SoftHSM waits for this lock before it uses an object.
    let lock = |path| {
        let file = File::options().write(true).open(path).unwrap();
        fcntl_lock(&file, FlockOperation::LockExclusive).unwrap();
        file
    };
    let locks: Vec<_> = hsm.objects().into_iter().map(lock).collect();
    for _ in 0..20 {
        assert!(!serves(&site, &hard, "site"));
        assert!(serves(&site, &soft, "soft"));
    }
    drop(locks);
    eventually(|| serves(&site, &hard, "site"));
}

#[test]
#[ignore = "needs softhsm2, and root to read the child"]
fn a_new_child_signs_too_and_has_neither_module_nor_pin_nor_key() {
    let (site, hsm, server) = start();
    let key = lurkt_testkit::Authority::shared().issue(KeyKind::P256, &["localhost"]);
    hsm.import("own", "site", "01", &key.key_path);
    site.ok(&format!("key import site --pkcs11 {URI}"));
    let engine = certify(&site, &server, "site");
    let child = || {
        let status: serde_json::Value =
            serde_json::from_slice(&site.run("status --json").stdout).ok()?;
        let mut words = status["protection"]
            .as_str()?
            .split(|c: char| !c.is_ascii_digit());
        words.find_map(|word| word.parse::<i32>().ok())
    };
    let first = child().unwrap();
    kill_process(Pid::from_raw(first).unwrap(), Signal::KILL).unwrap();
    eventually(|| child().is_some_and(|pid| pid != first) && serves(&site, &engine, "site"));

    let pid = child().unwrap();
    let read = |pid, name| fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap();
    let status = read(pid, "status");
    assert!(status.contains("Seccomp:\t2"));
    let parent = status.lines().find_map(|line| line.strip_prefix("PPid:\t"));
    assert!(read(parent.unwrap().parse().unwrap(), "maps").contains("softhsm"));
    assert!(!read(pid, "maps").contains("softhsm"));
    let scalar = &key.pkcs8[36..68];
    assert!(!holds(pid, scalar) && !holds(pid, SoftHsm::PIN.as_bytes()));
    site.ok(&format!("key import soft {}", key.key_path.display()));
    assert!(holds(pid, scalar));
}

/// A server with the token `own`, and the token `lent` for the tenant `guest`.
fn start() -> (Site, SoftHsm, Serving) {
    let site = Site::new();
    let hsm = SoftHsm::new(&site.path(""), &["own", "lent"]);
    let table = format!(
        "[[token]]\nmodule = {:?}\npin_file = 'pin'",
        SoftHsm::MODULE
    );
    let config = format!("{table}\nlabel = 'own'\n{table}\nlabel = 'lent'\ntenant = 'guest'");
    site.write("lurkt.toml", config);
    let server = site.serve("--config lurkt.toml");
    (site, hsm, server)
}

/// Certifies a key by `NAME.pem`, and starts an Engine of the same name that has only this key.
fn certify(site: &Site, server: &Serving, name: &str) -> Engine {
    let (authority, address) = (Authority::new(), server.address());
    site.write(&format!("{name}.pem"), authority.pem());
    let request = site.ok(&format!("key csr {name} --dns localhost"));
    site.write("chain.pem", authority.sign(&request, 2100));
    site.ok(&format!("cert install {name} chain.pem"));
    site.ok(&format!(
        "engine add {name} --keys {name} --address {address} --out {name}.toml"
    ));
    let remote = Engine::remote(&site.path(&format!("{name}.toml")));
    engine_on(&remote.start().unwrap())
}

fn engine_on(service: &Service) -> Engine {
    let config = service.config_builder().with_no_client_auth();
    let acceptor = service
        .acceptor(config.with_cert_resolver(service.resolver()))
        .unwrap();
    Engine::serve(move |socket| {
        let accept = acceptor.accept(socket);
        async {
            let mut stream = accept.await?;
            stream.write_all(PAGE).await?;
            stream.shutdown().await?;
            Ok(stream)
        }
    })
}

fn client(
    site: &Site,
    name: &str,
    version: &'static SupportedProtocolVersion,
) -> Arc<ClientConfig> {
    use rustls::pki_types::{CertificateDer, pem::PemObject};
    let mut roots = rustls::RootCertStore::empty();
    let root = CertificateDer::from_pem_slice(site.read(&format!("{name}.pem")).as_bytes());
    roots.add(root.unwrap()).unwrap();
    let builder = ClientConfig::builder_with_provider(lurkt_testkit::client_provider().into());
    let builder = builder.with_protocol_versions(&[version]).unwrap();
    Arc::new(builder.with_root_certificates(roots).with_no_client_auth())
}

fn fetch(engine: &Engine, client: &Arc<ClientConfig>) -> io::Result<HandshakeKind> {
    let tls = ClientConnection::new(client.clone(), "localhost".try_into().unwrap()).unwrap();
    let socket = TcpStream::connect(engine.address)?;
    socket.set_nodelay(true)?;
    let mut stream = StreamOwned::new(tls, socket);
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    let mut page = Vec::new();
    stream.read_to_end(&mut page)?;
    assert_eq!(page, PAGE);
    Ok(stream.conn.handshake_kind().unwrap())
}

/// Whether a full handshake brings the page.
fn serves(site: &Site, engine: &Engine, name: &str) -> bool {
    fetch(engine, &client(site, name, &TLS13)).is_ok()
}

/// Whether `secret` is in a process's writable memory.
fn holds(pid: i32, secret: &[u8]) -> bool {
    let memory = File::open(format!("/proc/{pid}/mem")).unwrap();
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    maps.lines()
        .filter(|line| line.contains(" rw"))
        .any(|line| {
            let mut ends = line
                .split(['-', ' '])
                .map(|end| u64::from_str_radix(end, 16).unwrap());
            let (start, end) = (ends.next().unwrap(), ends.next().unwrap());
            let mut bytes = vec![0; (end - start) as usize];
            // A thread's stack goes when its lane closes.
            memory.read_exact_at(&mut bytes, start).is_ok()
                && memchr::memmem::find(&bytes, secret).is_some()
        })
}

const URI: &str = "pkcs11:token=own;object=site";
const PAGE: &[u8] = b"HTTP/1.0 200 OK\r\n\r\nsigned in a token\n";
