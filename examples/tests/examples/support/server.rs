//! An example running as a child process.

use std::env;
use std::net::SocketAddr;
use std::path::Path;
use std::process::{ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStderr, Command};

use super::eventually;

/// The process is killed when this is dropped.
pub(crate) struct Server {
    child: Child,
    banner: Vec<String>,
    log: Lines<BufReader<ChildStderr>>,
    /// Its working directory and its `TMPDIR`. The name needs quoting in a shell.
    scratch: TempDir,
}

impl Server {
    /// Returns once the server has printed its banner.
    pub(crate) async fn start(command: &mut Command) -> Self {
        let scratch = TempDir::with_prefix("server's files ").unwrap();
        let mut child = command
            .current_dir(&scratch)
            .env("TMPDIR", scratch.path())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .unwrap();

        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut banner = Vec::new();
        while let Some(line) = eventually(lines.next_line()).await.unwrap() {
            let last = line.starts_with("Key protection: ");
            banner.push(line);
            if last {
                let log = BufReader::new(child.stderr.take().unwrap()).lines();
                return Self {
                    child,
                    banner,
                    log,
                    scratch,
                };
            }
        }
        let output = eventually(child.wait_with_output()).await.unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        panic!("the server did not start ({}): {log}", output.status);
    }

    /// The rest of the banner line that starts with `label`.
    pub(crate) fn printed(&self, label: &str) -> &str {
        let mut lines = self.banner.iter();
        let rest = lines.find_map(|line| line.strip_prefix(label)?.strip_prefix(": "));
        rest.unwrap_or_else(|| panic!("no {label} in {:?}", self.banner))
    }

    pub(crate) fn address(&self) -> SocketAddr {
        let url = self.printed("URL");
        let address = url.trim_start_matches("https://").trim_end_matches('/');
        address.parse().unwrap()
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().unwrap().cast_signed()).unwrap()
    }

    pub(crate) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Signals the server and its Service together, as a terminal or a service manager does.
    pub(crate) fn signal(&self, signal: Signal) {
        kill_process_group(self.pid(), signal).unwrap();
    }

    pub(crate) async fn wait_for_log(&mut self, text: &str) {
        while let Some(line) = eventually(self.log.next_line()).await.unwrap() {
            if line.contains(text) {
                return;
            }
        }
        panic!("the server ended without logging {text:?}");
    }

    pub(crate) async fn wait(&mut self) -> ExitStatus {
        eventually(self.child.wait()).await.unwrap()
    }
}

/// The file server, on a free port.
pub(crate) fn file_server() -> Command {
    let mut command = example("file_server");
    command.args(["--listen", "127.0.0.1:0"]);
    command
}

/// Cargo puts tests in `PROFILE/deps` and examples in `PROFILE/examples`.
pub(crate) fn example(name: &str) -> Command {
    let test = env::current_exe().unwrap();
    let path = test.ancestors().nth(2).unwrap().join("examples").join(name);
    assert!(
        path.exists(),
        "{} is missing: run `cargo test` without --test, or `cargo build --examples` first",
        path.display()
    );
    Command::new(path)
}
