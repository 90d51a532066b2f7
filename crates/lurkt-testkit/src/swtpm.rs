//! A TPM 2.0 in software.

use std::{
    fs,
    hash::{BuildHasher, RandomState},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use tempfile::TempDir;

/// A `swtpm` process on loopback with a new TPM, killed on drop. It panics on any failure.
pub struct Swtpm {
    child: Child,
    port: u16,
    dir: TempDir,
}

impl Swtpm {
    /// Starts one.
    pub fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        for _ in 0..20 {
            // It needs two ports in a row. These are below the ones that the kernel hands out.
            let port = 12_000 + 2 * (RandomState::new().hash_one(()) % 10_000) as u16;
            if let Some(child) = spawn(&dir, port) {
                return Self { child, port, dir };
            }
        }
        panic!("swtpm does not start: {}", log(&dir));
    }

    /// Its TCTI string, which a restart keeps.
    pub fn tcti(&self) -> String {
        format!("swtpm:host=127.0.0.1,port={}", self.port)
    }

    /// The port that takes TPM commands. The control port is one higher.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Extends a PCR of the SHA-256 bank, always with the same digest.
    pub fn extend(&self, pcr: u8) {
        let digest = format!("{pcr}:sha256={}", "5a".repeat(32));
        self.tool("tpm2_pcrextend", &[&digest]);
    }

    /// Runs a program of tpm2-tools on it, and gives what that prints.
    pub fn tool(&self, program: &str, args: &[&str]) -> String {
        let mut command = command(program);
        let output = command.args(["--tcti", &self.tcti()]).args(args).output();
        let output = output.expect("tpm2-tools is not installed");
        assert!(output.status.success(), "{program}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Cuts its power.
    pub fn stop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Cuts its power and starts it again: it keeps its seeds, and its PCRs are reset.
    pub fn restart(&mut self) {
        self.stop();
        self.child = spawn(&self.dir, self.port)
            .unwrap_or_else(|| panic!("swtpm does not restart: {}", log(&self.dir)));
    }
}

impl Drop for Swtpm {
    fn drop(&mut self) {
        self.stop();
    }
}

/// `None` if it exits, as it does when a port is taken.
fn spawn(dir: &TempDir, port: u16) -> Option<Child> {
    let pid = dir.path().join("pid");
    let _ = fs::remove_file(&pid);
    let tcp = |port| format!("type=tcp,bindaddr=127.0.0.1,port={port}");
    let mut child = command("swtpm")
        .args(["socket", "--tpm2", "--flags", "not-need-init,startup-clear"])
        .args(["--server", &tcp(port)])
        .args(["--ctrl", &tcp(port + 1)])
        .args(["--tpmstate", &format!("dir={}", dir.path().display())])
        .args(["--pid", &format!("file={}", pid.display())])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(fs::File::create(dir.path().join("log")).unwrap())
        .spawn()
        .expect("swtpm is not installed");
    let deadline = Instant::now() + Duration::from_secs(60);
    // It writes the file once it listens on both ports.
    while !pid.exists() {
        if child.try_wait().unwrap().is_some() || Instant::now() > deadline {
            let _ = child.kill();
            let _ = child.wait();
            return None;
        }
        thread::sleep(Duration::from_millis(5));
    }
    Some(child)
}

/// The TSS's sockets stay open across `exec`. A child that kept one of another thread's would
/// block that thread's swtpm, which takes one client at a time.
#[allow(unsafe_code)]
fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    // SAFETY: between `fork` and `exec`, this makes one system call, which takes no pointer.
    unsafe {
        command.pre_exec(|| {
            libc::syscall(
                libc::SYS_close_range,
                3,
                u32::MAX,
                libc::CLOSE_RANGE_CLOEXEC,
            );
            Ok(())
        });
    }
    command
}

fn log(dir: &TempDir) -> String {
    fs::read_to_string(dir.path().join("log")).unwrap_or_default()
}
