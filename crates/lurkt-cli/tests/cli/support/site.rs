//! A working directory whose state folder is `state`.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Command, Output, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

use super::{Authority, Serving};

pub(crate) const LURKT: &str = env!("CARGO_BIN_EXE_lurkt");

pub(crate) struct Site(TempDir);

impl Site {
    pub(crate) fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn new() -> Self {
        let site = Self::empty();
        site.ok("init");
        site
    }

    /// With the key `site`, certified for localhost by `ca.pem`.
    pub(crate) fn certified() -> Self {
        let (site, authority) = (Self::new(), Authority::new());
        site.write("ca.pem", authority.pem());
        site.ok("key generate site --type p256");
        let request = site.ok("key csr site --dns localhost,127.0.0.1");
        site.write("chain.pem", authority.sign(&request, 2100));
        site.ok("cert install site chain.pem");
        site
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub(crate) fn mode(&self, name: &str) -> u32 {
        self.path(name).metadata().unwrap().permissions().mode() & 0o777
    }

    /// A program that runs here, without the user's settings.
    pub(crate) fn program(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        let libraries = env::var("LD_LIBRARY_PATH").unwrap_or_default();
        command
            .current_dir(self.0.path())
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap())
            .env("LD_LIBRARY_PATH", format!(".:{libraries}"))
            .env("SOFTHSM2_CONF", "softhsm2.conf")
            .env("LURKT_STATE", "state");
        command
    }

    /// `lurkt` with the words of `line`.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = self.program(LURKT);
        command.args(line.split_whitespace());
        command
    }

    pub(crate) fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> String {
        let output = self.run(line);
        assert!(output.status.success(), "{line}: {}", text(&output.stderr));
        text(&output.stdout)
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    /// Returns the message.
    #[track_caller]
    pub(crate) fn fails(&self, line: &str, code: i32, mention: &str) -> String {
        let output = self.run(line);
        let message = text(&output.stderr);
        assert_eq!(output.status.code(), Some(code), "{line}: {message}");
        assert!(message.contains(mention), "{line}: {message}");
        assert_eq!(text(&output.stdout), "", "{line}");
        message
    }

    pub(crate) fn serve(&self, flags: &str) -> Serving {
        let line = format!("serve --listen 127.0.0.1:0 --metrics off {flags}");
        Serving::start(&mut self.command(&line))
    }

    /// Writes `NAME.toml` for an Engine that may use every key.
    pub(crate) fn add_engine(&self, name: &str, server: &Serving) -> PathBuf {
        let address = server.address();
        self.ok(&format!(
            "engine add {name} --keys * --address {address} --out {name}.toml"
        ));
        self.path(&format!("{name}.toml"))
    }
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
