//! `lurkt backup`.

mod create;
mod keygen;
mod merge;
mod restore;
mod verify;

use std::{
    io,
    path::{Path, PathBuf},
};

use clap::{Args, Subcommand};
use lurkt_proto::{CallError, Reply, admin::Admin};
use lurkt_server::backup::{self, RecoveryKey};

use crate::{
    args::Global,
    client::Client,
    error::{Error, Exit, Result},
};

#[derive(Subcommand)]
pub(crate) enum Backup {
    /// Write a recovery key for your tenant, and give the Service its public half
    Keygen(keygen::Keygen),
    /// Write a backup that only the recovery key opens
    Create {
        /// The file to write, which must not exist
        file: PathBuf,
    },
    /// Check a backup and list what it holds; this needs no Service
    Verify(Source),
    /// Make a state from a backup, or bring back what a state lacks
    Restore(Box<restore::Restore>),
}

impl Backup {
    pub(crate) fn run(self, global: &Global) -> Result {
        match self {
            Self::Keygen(command) => command.run(global),
            Self::Create { file } => create::run(global, &file),
            Self::Verify(source) => verify::run(global.output(), &source),
            Self::Restore(command) => command.run(global),
        }
    }
}

/// A backup, and the keys that open it.
#[derive(Args)]
pub(crate) struct Source {
    /// The backup
    file: PathBuf,
    /// The recovery key; repeat it to open other tenants' parts of an operator's backup
    #[arg(long, value_name = "KEY", required = true)]
    recovery_key: Vec<PathBuf>,
}

impl Source {
    fn open(&self) -> Result<(backup::Backup, Vec<RecoveryKey>)> {
        let (mut keys, mut paths) = (Vec::<RecoveryKey>::new(), Vec::new());
        for path in &self.recovery_key {
            let key = load_key(path)?;
            if keys.iter().all(|other| other.public() != key.public()) {
                keys.push(key);
                paths.push(path);
            }
        }
        let backup = backup::Backup::load(&self.file, &keys).map_err(|error| {
            let path = match error {
                backup::Error::WrongKey(place) => paths[place],
                _ => &self.file,
            };
            Exit::Input.because(error).about(path.display())
        })?;
        Ok((backup, keys))
    }
}

/// The fingerprint of the recovery key of the client's tenant, in hexadecimal.
pub(super) fn fingerprint(client: &Client) -> Result<Option<String>> {
    match client.admin(Admin::Overview)? {
        Reply::Overview(overview) => Ok(overview.recovery.map(hex::encode)),
        _ => Err(CallError::BadReply.into()),
    }
}

fn load_key(path: &Path) -> Result<RecoveryKey> {
    RecoveryKey::load(path).map_err(|error| Exit::Input.because(error).about(path.display()))
}

fn not_written(path: &Path, error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::AlreadyExists => Exit::Write.because(format!(
            "{} exists and is never overwritten; choose another name",
            path.display()
        )),
        _ => Error::writing(path, error),
    }
}
