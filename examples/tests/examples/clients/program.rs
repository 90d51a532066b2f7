//! Runs an outside program. One that is missing fails the test.

use std::env;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::support::{KeyFiles, eventually};

/// A command without the user's proxy, or the system's choice of groups for OpenSSL.
pub(super) fn program(name: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(name);
    let kept = ["HOME", "PATH"].map(|name| Some((name, env::var_os(name)?)));
    command
        .env_clear()
        .envs(kept.into_iter().flatten())
        .env("OPENSSL_CONF", "/dev/null")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    command
}

/// Checks that the program succeeds, and returns all that it printed.
pub(super) async fn run(command: &mut Command, input: &str) -> String {
    let spawned = command.spawn();
    let mut child = spawned.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    // Kept open, so that it is the server that ends the connection.
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(input.as_bytes()).await.unwrap();

    let output = eventually(child.wait_with_output()).await.unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?} failed:\n{printed}");
    printed
}

/// Makes an NSS database that trusts the issuer of `keys`, and returns NSS's name for it.
pub(super) async fn nss_database(folder: &Path, keys: &KeyFiles) -> String {
    std::fs::create_dir_all(folder).unwrap();
    let database = format!("sql:{}", folder.display());
    let create = ["-N", "--empty-password", "-d", &database];
    run(program("certutil").args(create), "").await;
    let add = ["-A", "-n", "issuer", "-t", "C,,", "-d", &database, "-i"];
    run(program("certutil").args(add).arg(keys.authority()), "").await;
    database
}
