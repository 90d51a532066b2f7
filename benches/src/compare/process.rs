//! Child processes: their lifetime, and what they and their descendants use.

use std::{
    fs,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    sys::{
        prctl::set_pdeathsig,
        signal::{Signal, kill},
    },
    time::clock_getcpuclockid,
    unistd::Pid,
};
use tempfile::NamedTempFile;

/// A running program. It ends when this is dropped, or when the thread that started it dies.
pub(crate) struct Process {
    child: Child,
    name: String,
    log: NamedTempFile,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Result<Self> {
        let name = command.get_program().display().to_string();
        let log = NamedTempFile::new()?;
        command
            .stdin(Stdio::null())
            .stdout(log.as_file().try_clone()?)
            .stderr(log.as_file().try_clone()?)
            // Out of the terminal's reach, so that Ctrl-C does not look like a failed server.
            .process_group(0);
        #[expect(unsafe_code)]
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe {
            command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGTERM)?));
        }
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {name}"))?;
        Ok(Self { child, name, log })
    }

    /// Fails with the program's output if it has ended.
    pub(crate) fn check(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("{} ended with {status}:\n{}", self.name, self.log()),
            None => Ok(()),
        }
    }

    /// The last lines of its output.
    pub(crate) fn log(&self) -> String {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(10)..].join("\n")
    }

    /// This process, and then its descendants.
    pub(crate) fn family(&self) -> Vec<Pid> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let parents: Vec<_> = pids
            .map(Pid::from_raw)
            .filter_map(|pid| Some((pid, status(pid, "PPid:")?)))
            .collect();
        let mut family = vec![self.pid()];
        let mut next = 0;
        while let Some(&member) = family.get(next) {
            let children = parents
                .iter()
                .filter(|(_, parent)| *parent == i64::from(member.as_raw()));
            family.extend(children.map(|(pid, _)| pid));
            next += 1;
        }
        family
    }

    /// Sends `signal` to the whole family.
    pub(crate) fn signal(&self, signal: Signal) {
        for pid in self.family() {
            // It fails only for a member that has just ended.
            let _ = kill(pid, signal);
        }
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let start = Instant::now();
        if let Ok(None) = self.child.try_wait() {
            self.signal(Signal::SIGCONT);
            let _ = kill(self.pid(), Signal::SIGTERM);
        }
        while let Ok(None) = self.child.try_wait() {
            if start.elapsed() > GRACE_PERIOD {
                self.signal(Signal::SIGKILL);
            }
            thread::sleep(Duration::from_millis(2));
        }
    }
}

/// The user and system time of all the threads that these processes have or had.
pub(crate) fn cpu_time(pids: &[Pid]) -> Result<Duration> {
    let time = |&pid| Ok(Duration::from(clock_getcpuclockid(pid)?.now()?));
    let total: nix::Result<_> = pids.iter().map(time).sum();
    total.context("a process ended while it was being measured")
}

/// The resident memory of a process, in MiB.
pub(crate) fn memory(pid: Pid) -> Result<f64> {
    let kibibytes = status(pid, "VmRSS:").context("a process ended while it was being measured")?;
    Ok(kibibytes as f64 / 1024.0)
}

/// Runs a program to its end, and returns what it printed on both streams.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let name = command.get_program().display().to_string();
    let output = command
        .output()
        .with_context(|| format!("cannot run {name}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(
        output.status.success(),
        "{name} ended with {}:\n{text}",
        output.status
    );
    Ok(text.trim().to_owned())
}

/// A number from `/proc/PID/status`.
fn status(pid: Pid, field: &str) -> Option<i64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(field))?;
    value.split_whitespace().next()?.parse().ok()
}

const GRACE_PERIOD: Duration = Duration::from_secs(1);
