//! Tests that steer the double of Intel's runtime. `enclave/rig/double/control.c` says how.

mod faults;
mod limits;

use std::{
    fs::{self, File},
    num::NonZeroUsize,
    os::unix::fs::symlink,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use lurkt::{Enclave, Key, Service};
use lurkt_host::Pending;
use lurkt_proto::{Request, enclave::Operation};
use lurkt_testkit::enclave::{DOUBLE, built};
use tempfile::TempDir;

use crate::support::on;

/// A rig under a name of its own, whose runtime this test controls.
pub(crate) struct Double(TempDir);

pub(crate) struct Setup {
    pub(crate) processor: u8,
    pub(crate) cpu_svn: u8,
    pub(crate) signer: u8,
    pub(crate) isv_svn: u8,
    pub(crate) heap: usize,
}

impl Setup {
    pub(crate) const USUAL: Self = Self {
        processor: 1,
        cpu_svn: 1,
        signer: 1,
        isv_svn: 1,
        heap: 64 << 20,
    };
}

impl Double {
    pub(crate) fn new() -> Self {
        Self::with("rig", Setup::USUAL)
    }

    pub(crate) fn with(rig: &str, setup: Setup) -> Self {
        let double = Self(TempDir::new().unwrap());
        symlink(built(rig), double.file()).unwrap();
        fs::create_dir(double.control("")).unwrap();
        double.write("log", "");
        double.set_up(setup);
        double
    }

    pub(crate) fn enclave(&self) -> Enclave {
        Enclave::simulation(self.file()).runtime(built(DOUBLE))
    }

    /// Starts a Service, and empties the log.
    fn start(&self, key: Key, workers: usize) -> Service {
        let workers = NonZeroUsize::new(workers).unwrap();
        let service = on(self.enclave())
            .key(key)
            .workers(workers)
            .start()
            .unwrap();
        self.write("log", "");
        service
    }

    fn set_up(&self, setup: Setup) {
        let Setup {
            processor,
            cpu_svn,
            signer,
            isv_svn,
            heap,
        } = setup;
        self.write(
            "setup",
            &format!("{processor} {cpu_svn} {signer} {isv_svn} {heap}"),
        );
    }

    fn fail_next_ecall(&self, status: u32) {
        self.write("ecall-status", &format!("{status:x}"));
    }

    /// Zero lets enclaves be created again.
    fn fail_every_create(&self, status: u32) {
        self.write("create-status", &format!("{status:x}"));
    }

    /// ECALLs wait inside the enclave until the result is dropped.
    fn close_gate(&self) -> Gate {
        let gate = File::create(self.control("gate")).unwrap();
        gate.lock().unwrap();
        Gate(gate)
    }

    /// Sends `count` workers into the enclave, each with one request, and holds them there.
    fn hold(&self, service: &Service, count: usize) -> (Gate, Vec<Pending>) {
        let (gate, before) = (self.close_gate(), self.ecalls(Operation::Batch));
        let enter = |n| {
            let pending = service.host().submit(&Request::Keys { after: "" });
            until(|| self.ecalls(Operation::Batch) == before + n);
            pending
        };
        (gate, (1..=count).map(enter).collect())
    }

    /// The lines of the log.
    fn events(&self) -> Vec<String> {
        fs::read_to_string(self.control("log"))
            .unwrap()
            .lines()
            .map(Into::into)
            .collect()
    }

    /// The events other than ECALLs.
    fn changes(&self) -> Vec<String> {
        self.events()
            .into_iter()
            .filter(|event| !event.starts_with("ecall"))
            .collect()
    }

    fn ecalls(&self, operation: Operation) -> usize {
        let start = format!("ecall {} ", operation as u32);
        self.events()
            .iter()
            .filter(|event| event.starts_with(&start))
            .count()
    }

    fn write(&self, name: &str, content: &str) {
        fs::write(self.control(name), content).unwrap();
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("rig")
    }

    fn control(&self, name: &str) -> PathBuf {
        self.0.path().join("control").join(name)
    }
}

struct Gate(File);

/// Closing is not enough, as a child that another test is starting may share the file.
impl Drop for Gate {
    fn drop(&mut self) {
        self.0.unlock().unwrap();
    }
}

/// Waits for `condition`. The limit only keeps a broken test from hanging.
#[track_caller]
fn until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "it never happened"
        );
        thread::sleep(Duration::from_millis(1));
    }
}

/// The outcome of a call, however long it takes.
fn outcome(pending: Pending) -> Result<lurkt_proto::Reply, lurkt::CallError> {
    tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(pending)
}
