//! Builds the programs under test.

use std::{
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::process::output;

/// A release build of one of the workspace's programs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Program {
    /// The name of its copy, which keeps builds with different features apart.
    name: &'static str,
    cargo_args: &'static str,
}

impl Program {
    pub(crate) const FILE_SERVER: Self = Self {
        name: "file_server",
        cargo_args: "--package lurkt-examples --example file_server",
    };
    pub(crate) const MULTI_BUFFER: Self = Self {
        name: "file_server-multi-buffer",
        cargo_args: "--package lurkt-examples --example file_server --features multi-buffer",
    };
    pub(crate) const EDGE: Self = Self {
        name: "lurkt-edge",
        cargo_args: "--package lurkt-edge --bin lurkt-edge",
    };
    pub(crate) const LURKT_MULTI_BUFFER: Self = Self {
        name: "lurkt-multi-buffer",
        cargo_args: "--package lurkt-cli --bin lurkt --features multi-buffer",
    };

    pub(crate) const LURKT: Self = Self {
        name: "lurkt",
        cargo_args: "--package lurkt-cli --bin lurkt",
    };
    pub(crate) const REPLICA: Self = Self {
        name: "lurkt-etcd",
        cargo_args: "--package lurkt-cli --bin lurkt --features etcd",
    };

    pub(crate) fn path(self) -> Result<PathBuf> {
        Ok(programs()?.join(self.name))
    }

    pub(crate) fn build(self) -> Result<()> {
        eprintln!("building {}", self.name);
        let output = Command::new(env!("CARGO"))
            .current_dir(workspace())
            .args([
                "build",
                "--release",
                "--message-format=json-render-diagnostics",
            ])
            .args(self.cargo_args.split(' '))
            .stderr(Stdio::inherit())
            .output()?;
        ensure!(output.status.success(), "cannot build {}", self.name);
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Message>();
        let built = messages
            .flatten()
            .filter_map(|message| message.executable)
            .last();

        // A file cannot be overwritten while it runs, but it can be replaced.
        let copy = self.path()?.with_extension("new");
        fs::copy(built.context("cargo built no program")?, &copy)?;
        Ok(fs::rename(copy, self.path()?)?)
    }
}

/// Runs one of the scripts in `enclave/`.
pub(crate) fn enclave(script: &str, args: &[&OsStr]) -> Result<()> {
    eprintln!("running enclave/{script}");
    let built = output(Command::new(workspace().join("enclave").join(script)).args(args));
    built
        .map(drop)
        .context("cannot build the enclave; see docs/sgx.md, or pass --no-enclave")
}

pub(crate) fn workspace() -> &'static Path {
    let benches = Path::new(env!("CARGO_MANIFEST_DIR"));
    benches.parent().expect("the package is in the workspace")
}

/// The folder for what the comparison builds, beside its own executable.
pub(crate) fn programs() -> Result<PathBuf> {
    let folder = env::current_exe()?.with_file_name("compared");
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

/// A line of cargo's JSON output.
#[derive(Deserialize)]
struct Message {
    executable: Option<PathBuf>,
}
