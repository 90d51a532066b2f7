//! Runs the `sh` blocks of the guides, in order.
//!
//! Ports become free ones, `file_server` is an Engine in this process, `swtpm` and `etcd` are
//! started by the test kit, and `certbot` is a stand-in.

use std::{
    collections::HashMap,
    env, fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Child, Command, Output},
};

use lurkt::attest::{Attester, RootName, load_policy};
use lurkt_testkit::{Swtpm, etcd::Etcd};
use rustix::process::Signal;

use crate::support::{Authority, Engine, LURKT, Serving, Site, eventually, text};

#[test]
fn the_operators_guide_works() {
    let reader = Reader::read("operating.md");
    assert_eq!(reader.checked_years, [FIRST_YEAR + 1, FIRST_YEAR + 2]);
    reader.assert_refusals(&[(1, "handshake failed")]);
}

#[test]
#[cfg(feature = "tpm")]
#[ignore = "needs swtpm, tpm2-tools and openssl"]
fn the_attestation_guide_works() {
    Reader::read("attestation.md").assert_refusals(&[
        (1, "the measurement differs"),
        (1, "PCR 11: expected"),
        (1, "PCR 11: expected"),
        (6, "PCR 7"),
    ]);
}

#[test]
#[cfg(feature = "etcd")]
#[ignore = "needs etcd"]
fn the_fleet_guide_works() {
    Reader::read("fleet.md").assert_refusals(&[(4, "no other replica"), (1, "handshake failed")]);
    let site = Site::empty();
    site.write("lurkt.toml", blocks("fleet.md", "toml"));
    site.ok("config check lurkt.toml");
}

#[test]
fn the_policy_in_the_attestation_guide_loads() {
    let site = Site::empty();
    site.write("policy.toml", blocks("attestation.md", "toml"));
    let policy = load_policy(site.path("policy.toml")).unwrap();
    assert_eq!(policy.expectations().len(), 2);
}

/// `lurkt-edge` is another package's, which `cargo test --workspace` builds beside `lurkt`.
#[test]
#[cfg(feature = "tpm")]
#[ignore = "needs --workspace --all-features, modsecurity-crs, curl, swtpm, tpm2-tools and openssl"]
fn the_edge_guide_works() {
    use std::io::{BufRead, BufReader, Write};

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut tcp in listener.incoming().flatten() {
            let lines = BufReader::new(&tcp).lines().map_while(Result::ok);
            lines.take_while(|line| !line.is_empty()).count();
            let _ = tcp.write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n");
        }
    });
    let mut reader = Reader::new();
    let config = blocks("edge.md", "toml").replace("127.0.0.1:8080", &origin);
    (reader.site).write("sites.toml", config.replace(":9090", ":0"));
    (reader.addresses).insert("http://127.0.0.1:8080".into(), format!("http://{origin}"));
    for checked in ["127.0.0.1:8444", "127.0.0.1:8446"] {
        (reader.addresses).insert(checked.into(), "127.0.0.1:0".into());
    }
    reader.read_on("edge.md");
    reader.assert_refusals(&[(22, "403"), (1, "evidence"), (1, "evidence")]);
}

/// A guide's blocks in one language, with continued lines joined.
fn blocks(guide: &str, language: &str) -> String {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    let guide = fs::read_to_string(docs.join(guide)).unwrap();
    let blocks = guide.split("```");
    let blocks = blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    blocks.collect::<String>().replace("\\\n", "")
}

struct Reader {
    engines: Vec<Engine>,
    services: Vec<Serving>,
    tpm: Option<Swtpm>,
    etcd: Option<Etcd>,
    /// `lurkt init --join`, in the background.
    applicant: Option<Applicant>,
    site: Site,
    authority: Authority,
    exports: String,
    /// From the guide's addresses to the real ones.
    addresses: HashMap<String, String>,
    /// When the newest certificate ends. Each one lasts a year longer.
    year: i32,
    checked_years: Vec<i32>,
    /// Whether the line before was a `sleep`, in place of which the next one is tried again.
    waiting: bool,
    /// What the lines that start with `!` gave.
    refusals: Vec<Output>,
}

impl Reader {
    fn read(guide: &str) -> Self {
        let mut reader = Self::new();
        reader.read_on(guide);
        reader
    }

    fn read_on(&mut self, guide: &str) {
        for line in blocks(guide, "sh").lines().filter(|line| !line.is_empty()) {
            println!("$ {line}");
            self.follow(line);
        }
    }

    /// Each refusal's exit code, and a part of its message.
    fn assert_refusals(&self, expected: &[(i32, &str)]) {
        assert_eq!(self.refusals.len(), expected.len());
        for (output, (code, mention)) in self.refusals.iter().zip(expected) {
            assert_eq!(output.status.code(), Some(*code), "{output:?}");
            assert!(text(&output.stderr).contains(mention), "{output:?}");
        }
    }

    fn new() -> Self {
        let (site, authority) = (Site::empty(), Authority::new());
        site.write("roots.pem", authority.pem());
        let key = rcgen::KeyPair::generate().unwrap();
        let names = rcgen::CertificateParams::new(["example.com".into()]).unwrap();
        let request = names.serialize_request(&key).unwrap().pem().unwrap();
        site.write("site.key", key.serialize_pem());
        site.write("site.pem", authority.sign(&request, FIRST_YEAR));
        site.write("certbot", "#!/bin/sh\necho \"$@\" > certbot.args\n");
        fs::set_permissions(site.path("certbot"), fs::Permissions::from_mode(0o700)).unwrap();
        Self {
            engines: Vec::new(),
            services: Vec::new(),
            tpm: None,
            etcd: None,
            applicant: None,
            site,
            authority,
            exports: String::new(),
            addresses: HashMap::new(),
            year: FIRST_YEAR,
            checked_years: Vec::new(),
            waiting: false,
            refusals: Vec::new(),
        }
    }

    fn follow(&mut self, line: &str) {
        if line.starts_with("export ") {
            let tcti = self.tpm.as_ref().map(Swtpm::tcti).unwrap_or_default();
            let store = self.etcd.as_ref().map(|etcd| etcd.url("lurkt"));
            let line = line.replace(GUIDES_STORE, &store.unwrap_or_default());
            self.exports += &format!("{line}\n").replace(GUIDES_TPM, &tcti);
        } else if line.starts_with("etcd ") {
            self.etcd = Some(Etcd::start(1));
        } else if let Some(line) = line.strip_suffix(" &").filter(|it| it.contains("--join")) {
            self.applicant = Some(Applicant(
                self.shell(&format!("exec {line}")).spawn().unwrap(),
            ));
        } else if line.starts_with("wait ") {
            assert!(self.applicant.take().unwrap().0.wait().unwrap().success());
        } else if line.starts_with("swtpm ") {
            self.tpm = Some(Swtpm::start());
        } else if line == "kill -HUP $!" {
            self.services.last().unwrap().signal(Signal::HUP);
            eventually(|| self.site.read("edge.log").contains("reloaded"));
        } else if line.starts_with("sleep ") {
            self.waiting = true;
        } else if let Some(line) = line.strip_suffix(" &") {
            self.start(line);
        } else if line.starts_with("lurkt check ") && self.year > FIRST_YEAR {
            let expiry = format!("until {}-01-01", self.year);
            eventually(|| text(&self.run(line).stdout).contains(&expiry));
            self.checked_years.push(self.year);
            self.checked_years.dedup();
        } else if let Some(line) = line.strip_prefix("! ") {
            if std::mem::take(&mut self.waiting) {
                eventually(|| !self.run(line).status.success());
            }
            self.refusals.push(self.run(line));
        } else if std::mem::take(&mut self.waiting) {
            eventually(|| self.run(line).status.success());
        } else {
            let output = self.run(line);
            assert!(output.status.success(), "{}", text(&output.stderr));
            self.answer_certbot();
        }
    }

    fn start(&mut self, line: &str) {
        let listen = value(line, "--listen");
        let real = if line.starts_with("file_server ") {
            let engine = self.engine(line);
            self.engines.push_mut(engine).address.to_string()
        } else {
            self.addresses.insert(listen.into(), "127.0.0.1:0".into());
            let mut shell = self.shell(&format!("exec {}", self.localise(line)));
            let service = match line.starts_with("lurkt-edge ") {
                true => Serving::start_edge(&mut shell, &self.site.path("edge.log")),
                false => Serving::start(&mut shell),
            };
            self.services.push_mut(service).address().to_owned()
        };
        // As curl's `--connect-to` has it.
        (self.addresses).insert(format!("::{listen}"), format!("::{real}"));
        self.addresses.insert(listen.to_owned(), real);
    }

    fn engine(&self, line: &str) -> Engine {
        let line = &text(&self.shell(&format!("echo {line}")).output().unwrap().stdout);
        let mut remote = Engine::remote(&self.site.path(value(line, "--service")));
        if line.contains("--policy") {
            remote = remote.expect(load_policy(self.site.path(value(line, "--policy"))).unwrap());
        }
        if line.contains("--attest") {
            let root: RootName = value(line, "--attest").parse().unwrap();
            remote = remote.attest(Attester::start(root.root()).unwrap());
        }
        Engine::of(remote)
    }

    fn run(&self, line: &str) -> Output {
        self.shell(&self.localise(line)).output().unwrap()
    }

    /// Every address must be that of a server which this test started.
    fn localise(&self, line: &str) -> String {
        let words = line.split(' ').map(|word| match word.rsplit_once(':') {
            Some((_, port)) if port.parse::<u16>().is_ok() => &self.addresses[word],
            _ => word,
        });
        words.collect::<Vec<_>>().join(" ")
    }

    fn shell(&self, line: &str) -> Command {
        let first = [self.site.path(""), Path::new(LURKT).with_file_name("")];
        let usual = env::var_os("PATH").unwrap();
        let path = env::join_paths(first.into_iter().chain(env::split_paths(&usual))).unwrap();
        let mut shell = self.site.program("sh");
        shell.env_remove("LURKT_STATE").env("PATH", path);
        shell.env("SSL_CERT_FILE", self.site.path("roots.pem"));
        shell.args(["-ec", &format!("{}{line}", self.exports)]);
        shell
    }

    /// Does what the stand-in was asked to. Like certbot, it overwrites nothing.
    fn answer_certbot(&mut self) {
        let Ok(args) = fs::read_to_string(self.site.path("certbot.args")) else {
            return;
        };
        fs::remove_file(self.site.path("certbot.args")).unwrap();
        self.year += 1;
        let leaf = self
            .authority
            .sign(&self.site.read(value(&args, "--csr")), self.year);
        let issuer = self.authority.pem();
        for (flag, content) in [
            ("--fullchain-path", leaf.clone() + &issuer),
            ("--cert-path", leaf),
            ("--chain-path", issuer),
        ] {
            assert!(!self.site.path(value(&args, flag)).exists());
            self.site.write(value(&args, flag), content);
        }
    }
}

/// It is killed when this is dropped.
struct Applicant(Child);

impl Drop for Applicant {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn value<'a>(line: &'a str, flag: &str) -> &'a str {
    let mut words = line.split_whitespace().skip_while(|word| *word != flag);
    words
        .nth(1)
        .unwrap_or_else(|| panic!("no {flag} in {line}"))
}

const FIRST_YEAR: i32 = 2100;
const GUIDES_TPM: &str = "swtpm:host=127.0.0.1,port=2321";
const GUIDES_STORE: &str = "etcd://127.0.0.1:2379/lurkt";
