//! A fleet in one working directory. Each replica's folder has its name; the first is `state`.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader},
    process::{Child, ChildStdout, Stdio},
};

use lurkt::{KeyKind, Remote, link::Credential};
use lurkt_testkit::Authority;
use rustix::process::Signal;
use serde_json::Value;

use super::load::serves;
use crate::support::{Engine, Serving, Site, eventually};

pub(super) const NAMES: [&str; 3] = ["state", "b", "c"];

pub(super) struct Fleet {
    running: BTreeMap<&'static str, Serving>,
    addresses: BTreeMap<&'static str, String>,
    pub(super) site: Site,
    /// The Service's key.
    pub(super) key: String,
}

impl Fleet {
    /// A state with the key `site` and the Engine `edge`, which is not being served yet.
    pub(super) fn new() -> Self {
        let site = Site::empty();
        let key = word(&site.json("init")["service_key"]);
        let identity = Authority::shared().issue(KeyKind::P256, &["localhost"]);
        let (file, cert) = (identity.key_path.display(), identity.cert_path.display());
        site.ok(&format!("key import site {file} --cert {cert}"));
        let fleet = Self {
            running: BTreeMap::new(),
            addresses: BTreeMap::new(),
            site,
            key,
        };
        fleet.add_engine("edge");
        fleet
    }

    /// A fleet of one. `store` is what follows `--store`.
    pub(super) fn found(store: &str) -> Self {
        let mut fleet = Self::new();
        fleet.serve("state", &format!("--replica-name state --store {store}"));
        fleet
    }

    pub(super) fn of_three(store: &str) -> Self {
        let mut fleet = Self::found(store);
        fleet.join("b", store);
        fleet.join("c", store);
        fleet
    }

    /// Applies, is approved, and serves.
    pub(super) fn join(&mut self, name: &'static str, store: &str) -> String {
        let applicant = self.apply(name, &format!("--replica-name {name} --store {store}"));
        self.site.ok(&format!("replica approve {}", applicant.id));
        let id = applicant.joined();
        self.serve(name, "");
        id
    }

    pub(super) fn apply(&self, folder: &str, flags: &str) -> Applicant {
        let line = format!("init --state {folder} --join {} {flags}", self.key);
        let mut command = self.site.command(&line);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, mut line) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        output.read_line(&mut line).unwrap();
        Applicant {
            child,
            _output: output,
            id: line.trim().strip_prefix("Replica id: ").unwrap().to_owned(),
        }
    }

    /// Starts a replica, on the address that it had before if it had one.
    pub(super) fn serve(&mut self, name: &'static str, flags: &str) {
        // No other socket is on this address, so none takes the port while a replica is down.
        let listen = self.addresses.get(name).map_or("127.0.8.1:0", |it| it);
        let line = format!("serve --state {name} --listen {listen} --metrics off {flags}");
        let server = Serving::start(&mut self.site.command(&line));
        self.addresses.insert(name, server.address().to_owned());
        self.running.insert(name, server);
    }

    pub(super) fn stop(&mut self, name: &str, signal: Signal) {
        self.running.remove(name).unwrap().stop(signal);
    }

    /// [`Self::engine`] replaces the address.
    pub(super) fn add_engine(&self, name: &str) {
        self.site.ok(&format!(
            "engine add {name} --keys * --address unix:none --out {name}.toml"
        ));
    }

    /// An Engine that prefers these replicas in this order, once it serves.
    pub(super) fn engine(&self, name: &str, replicas: &[&str]) -> Engine {
        let addresses = replicas
            .iter()
            .map(|it| self.addresses[it].parse().unwrap());
        let engine = Engine::of(Remote::new(Credential {
            addresses: addresses.collect(),
            ..Credential::load(self.site.path(&format!("{name}.toml"))).unwrap()
        }));
        eventually(|| serves(&engine));
        engine
    }

    /// For each of the three replicas, an Engine that prefers it and knows the others.
    pub(super) fn engines(&self) -> [Engine; 3] {
        [0, 1, 2].map(|first| self.engine("edge", &[0, 1, 2].map(|n| NAMES[(first + n) % 3])))
    }

    /// Waits until every replica has confirmed the first one's latest change.
    pub(super) fn settle(&self) {
        eventually(|| {
            let rows = self.site.json("replica list");
            (rows.as_array().unwrap().iter()).all(|row| row["current"] != false)
        });
    }
}

/// The operator's command `line`, on a replica's folder.
pub(super) fn on(name: &str, line: &str) -> String {
    format!("--state {name} --credential state/operator.toml {line}")
}

pub(super) fn word(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// One field of each item, sorted.
pub(super) fn column(list: &Value, field: &str) -> Vec<String> {
    let items = list.as_array().unwrap().iter();
    let mut words: Vec<_> = items.map(|item| word(&item[field])).collect();
    words.sort();
    words
}

/// `lurkt init --join`, which is killed when this is dropped.
pub(super) struct Applicant {
    child: Child,
    _output: BufReader<ChildStdout>,
    pub(super) id: String,
}

impl Applicant {
    pub(super) fn is_waiting(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits for the command to succeed, and gives the id.
    pub(super) fn joined(mut self) -> String {
        eventually(|| !self.is_waiting());
        assert!(self.child.wait().unwrap().success());
        self.id.clone()
    }
}

impl Drop for Applicant {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
