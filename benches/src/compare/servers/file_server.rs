//! The example server.

use std::{net::SocketAddr, process::Command};

use anyhow::Result;
use tempfile::TempDir;

use crate::compare::{bench::Bench, build::Program};

/// A command that still lacks the flags for its key.
pub(crate) fn file_server(
    bench: &Bench,
    program: Program,
    address: SocketAddr,
    folder: &TempDir,
) -> Result<Command> {
    let mut command = Command::new(bench.program(program)?);
    command.arg("--listen").arg(address.to_string());
    command.arg("--root").arg(bench.root());
    // It leaves a file behind if it has to be killed.
    command.env("TMPDIR", folder.path());
    Ok(command)
}
