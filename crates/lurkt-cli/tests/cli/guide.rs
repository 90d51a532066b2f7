//! Runs the `sh` blocks of the operator's guide, in order.
//!
//! Ports become free ones, `file_server` is an Engine in this process, and `certbot` is a stand-in.

use std::{
    collections::HashMap,
    env, fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Command, Output},
};

use crate::support::{Authority, Engine, LURKT, Serving, Site, eventually, text};

#[test]
fn the_operators_guide_works() {
    let guide = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/operating.md");
    let guide = fs::read_to_string(guide).unwrap().replace("\\\n", "");
    let blocks = guide
        .split("```")
        .filter_map(|block| block.strip_prefix("sh\n"));
    let mut reader = Reader::new();
    for line in blocks.flat_map(str::lines).filter(|line| !line.is_empty()) {
        println!("$ {line}");
        reader.follow(line);
    }
    assert_eq!(reader.checked_years, [FIRST_YEAR + 1, FIRST_YEAR + 2]);
    assert!(reader.saw_revocation);
}

struct Reader {
    engines: Vec<Engine>,
    services: Vec<Serving>,
    site: Site,
    authority: Authority,
    exports: String,
    /// From the guide's addresses to the real ones.
    addresses: HashMap<String, String>,
    /// When the newest certificate ends. Each one lasts a year longer.
    year: i32,
    checked_years: Vec<i32>,
    saw_revocation: bool,
}

impl Reader {
    fn new() -> Self {
        let (site, authority) = (Site::empty(), Authority::new());
        site.write("roots.pem", authority.pem());
        site.write("certbot", "#!/bin/sh\necho \"$@\" > certbot.args\n");
        fs::set_permissions(site.path("certbot"), fs::Permissions::from_mode(0o700)).unwrap();
        Self {
            engines: Vec::new(),
            services: Vec::new(),
            site,
            authority,
            exports: String::new(),
            addresses: HashMap::new(),
            year: FIRST_YEAR,
            checked_years: Vec::new(),
            saw_revocation: false,
        }
    }

    fn follow(&mut self, line: &str) {
        if line.starts_with("export ") {
            self.exports += &format!("{line}\n");
        } else if let Some(line) = line.strip_suffix(" &") {
            self.start(line);
        } else if line.starts_with("lurkt check ") {
            let expiry = format!("until {}-01-01", self.year);
            eventually(|| text(&self.run(line).stdout).contains(&expiry));
            self.checked_years.push(self.year);
            self.checked_years.dedup();
        } else if let Some(line) = line.strip_prefix("! ") {
            assert_eq!(self.run(line).status.code(), Some(1));
            self.saw_revocation = true;
        } else {
            let output = self.run(line);
            assert!(output.status.success(), "{}", text(&output.stderr));
            self.answer_certbot();
        }
    }

    fn start(&mut self, line: &str) {
        let listen = value(line, "--listen");
        let real = if line.starts_with("file_server ") {
            let engine = Engine::start(&self.site.path(value(line, "--service")));
            self.engines.push_mut(engine).address.to_string()
        } else {
            let line = format!("exec {}", line.replace(listen, "127.0.0.1:0"));
            let service = Serving::start(&mut self.shell(&line));
            self.services.push_mut(service).address().to_owned()
        };
        self.addresses.insert(listen.to_owned(), real);
    }

    /// Every address must be that of a server which this test started.
    fn run(&self, line: &str) -> Output {
        let words = line.split(' ').map(|word| match word.rsplit_once(':') {
            Some((_, port)) if port.parse::<u16>().is_ok() => &self.addresses[word],
            _ => word,
        });
        self.shell(&words.collect::<Vec<_>>().join(" "))
            .output()
            .unwrap()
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

fn value<'a>(line: &'a str, flag: &str) -> &'a str {
    let mut words = line.split_whitespace().skip_while(|word| *word != flag);
    words
        .nth(1)
        .unwrap_or_else(|| panic!("no {flag} in {line}"))
}

const FIRST_YEAR: i32 = 2100;
