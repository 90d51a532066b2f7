//! What the sections share.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tempfile::TempDir;

use super::{args::Args, build::Program, interrupt};
use crate::Https;

pub(crate) struct Bench {
    pub(crate) args: Args,
    root: TempDir,
    built: RefCell<Vec<Program>>,
    versions: RefCell<BTreeMap<String, String>>,
}

impl Bench {
    pub(crate) fn new(args: Args) -> Result<Self> {
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
        let root = TempDir::new()?;
        for (_, len) in Https::BODIES {
            fs::write(root.path().join(len.to_string()), vec![b'x'; len])?;
        }
        Ok(Self {
            args,
            root,
            built: RefCell::default(),
            versions: RefCell::default(),
        })
    }

    /// The folder that the servers serve. Each file's name is its length.
    pub(crate) fn root(&self) -> &Path {
        self.root.path()
    }

    /// The path of `program`, which is built the first time that it is asked for.
    pub(crate) fn program(&self, program: Program) -> Result<PathBuf> {
        if !self.args.no_build && !self.built.borrow().contains(&program) {
            program.build()?;
            self.built.borrow_mut().push(program);
        }
        let path = program.path()?;
        ensure!(
            path.exists(),
            "{} is missing; run without --no-build",
            path.display()
        );
        Ok(path)
    }

    /// Records the version of a program that the current section uses.
    pub(crate) fn note_version(&self, program: &str, version: String) {
        self.versions.borrow_mut().insert(program.into(), version);
    }

    pub(crate) fn take_versions(&self) -> BTreeMap<String, String> {
        self.versions.take()
    }

    /// The length of a sample that takes `millis` in a full run.
    pub(crate) fn window(&self, millis: u64) -> Duration {
        Duration::from_millis(millis) / if self.args.quick { 2 } else { 1 }
    }

    /// As [`Self::interleave`], for an experiment that has no rival.
    pub(crate) fn repeat<T>(
        &self,
        label: &str,
        sample: impl FnMut() -> Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self
            .interleave(label, &mut [sample], |sample| sample())?
            .remove(0))
    }

    /// Samples each subject once a round, and returns each subject's samples.
    ///
    /// A first round warms up and is dropped. Each round starts one subject later than the last.
    pub(crate) fn interleave<S, T>(
        &self,
        label: &str,
        subjects: &mut [S],
        mut sample: impl FnMut(&mut S) -> Result<T>,
    ) -> Result<Vec<Vec<T>>> {
        let rounds = self.args.rounds();
        let mut samples: Vec<_> = subjects.iter().map(|_| Vec::new()).collect();
        for round in 0..=rounds {
            progress(label, round, rounds + 1);
            for turn in 0..subjects.len() {
                interrupt::check()?;
                let index = (round + turn) % subjects.len();
                let value = sample(&mut subjects[index])?;
                if round > 0 {
                    samples[index].push(value);
                }
            }
        }
        progress(label, rounds + 1, rounds + 1);
        Ok(samples)
    }
}

/// Redraws a bar on a terminal. Anything else gets one line as the step starts.
pub(crate) fn progress(label: &str, done: usize, total: usize) {
    if io::stderr().is_terminal() {
        let end = if done == total { "\n" } else { "" };
        eprint!("\r[{:total$}] {label}{end}", "#".repeat(done));
    } else if done == 0 {
        eprintln!("{label}");
    }
}
