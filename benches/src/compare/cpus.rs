//! Which CPUs the server and the load client run on.

use anyhow::{Result, bail};
use clap::ValueEnum;
use nix::{
    sched::{CpuSet, sched_getaffinity, sched_setaffinity},
    unistd::Pid,
};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Placement {
    /// The server and all its processes on one CPU, the client on another
    Pinned,
    /// Both wherever the kernel puts them, with a server thread for each CPU
    Unpinned,
}

impl Placement {
    pub(crate) fn server(self) -> Result<Cpus> {
        self.cpus(|_, last| last)
    }

    pub(crate) fn client(self) -> Result<Cpus> {
        self.cpus(|first, _| first)
    }

    fn cpus(self, pick: fn(usize, usize) -> usize) -> Result<Cpus> {
        let all = Cpus::allowed()?;
        match (self, &all.0[..]) {
            (Self::Unpinned, _) => Ok(all),
            (Self::Pinned, &[first, .., last]) => Ok(Cpus(vec![pick(first, last)])),
            (Self::Pinned, _) => bail!("pinning the server and the client apart needs two CPUs"),
        }
    }
}

pub(crate) struct Cpus(Vec<usize>);

impl Cpus {
    /// Those that this thread may use.
    pub(crate) fn allowed() -> Result<Self> {
        let set = sched_getaffinity(THIS_THREAD)?;
        let all = 0..CpuSet::count();
        Ok(Self(
            all.filter(|&cpu| set.is_set(cpu) == Ok(true)).collect(),
        ))
    }

    pub(crate) fn count(&self) -> usize {
        self.0.len()
    }

    /// Runs `work` on these CPUs. The threads and processes that it starts stay on them.
    pub(crate) fn run<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let before = Self::allowed()?;
        self.enter()?;
        let result = work();
        before.enter()?;
        result
    }

    fn enter(&self) -> nix::Result<()> {
        let mut set = CpuSet::new();
        self.0.iter().try_for_each(|&cpu| set.set(cpu))?;
        sched_setaffinity(THIS_THREAD, &set)
    }
}

const THIS_THREAD: Pid = Pid::from_raw(0);
