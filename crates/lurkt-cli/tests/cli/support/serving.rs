//! `lurkt serve` as a child process.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::eventually;

/// The process is killed when this is dropped.
pub(crate) struct Serving {
    child: Child,
    banner: Vec<String>,
}

impl Serving {
    /// Returns once the server has printed its banner.
    pub(crate) fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        command.stdout(Stdio::piped()).stderr(log.reopen().unwrap());
        let mut server = Self {
            child: command.spawn().unwrap(),
            banner: Vec::new(),
        };
        for line in BufReader::new(server.child.stdout.take().unwrap()).lines() {
            server.banner.push(line.unwrap());
            if server.printed("Key protection").is_some() {
                return server;
            }
        }
        panic!("it did not start: {}", fs::read_to_string(log).unwrap());
    }

    /// The same for `lurkt-edge`, whose banner is on standard error, which goes to `log`.
    pub(crate) fn start_edge(command: &mut Command, log: &Path) -> Self {
        (command.stdout(Stdio::null())).stderr(fs::File::create(log).unwrap());
        let mut server = Self {
            child: command.spawn().unwrap(),
            banner: Vec::new(),
        };
        eventually(|| {
            let ended = server.child.try_wait().unwrap().is_some();
            let log = fs::read_to_string(log).unwrap();
            assert!(!ended, "it did not start: {log}");
            server.banner = log.lines().map(str::to_owned).collect();
            server.printed("Sites").is_some()
        });
        server
    }

    /// The rest of the first banner line that starts with `label`.
    pub(crate) fn printed(&self, label: &str) -> Option<&str> {
        let mut lines = self.banner.iter();
        lines.find_map(|line| line.strip_prefix(label)?.strip_prefix(": "))
    }

    pub(crate) fn address(&self) -> &str {
        self.printed("Listening").unwrap()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn stop(mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        self.child.wait().unwrap()
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
