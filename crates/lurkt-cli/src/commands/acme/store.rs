//! The account file: for each directory, the account's key and the failed attempts.

use std::{
    collections::BTreeMap,
    fmt::Display,
    fs::{File, TryLockError},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use lurkt_host::files;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::{
    schedule::{self, Backoff},
    waiter::Waiter,
};
use crate::{
    error::{Error, Exit, Result},
    output::complain,
};

/// The file, which no other run uses while this lives.
pub(super) struct Store {
    path: PathBuf,
    directory: String,
    content: Content,
    lock: File,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Content {
    version: u32,
    directories: BTreeMap<String, Entry>,
}

/// What is kept for one directory.
#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    pub(super) account: Option<Registered>,
    /// By the key's name and the certificate's names.
    pub(super) attempts: BTreeMap<String, Backoff>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Registered {
    pub(super) url: String,
    /// PKCS#8, in hex.
    pub(super) key: Zeroizing<String>,
    pub(super) contact: Vec<String>,
}

impl Store {
    /// Waits for any other run, whose every step has a time limit.
    pub(super) fn open(path: &Path, directory: &str, waiter: &Waiter) -> Result<Self> {
        let lock = lock(&path.with_added_extension("lock"), waiter)?;
        Ok(Self {
            content: read(path)?,
            path: path.to_owned(),
            directory: directory.to_owned(),
            lock,
        })
    }

    pub(super) fn entry(&mut self) -> &mut Entry {
        let directories = &mut self.content.directories;
        directories.entry(self.directory.clone()).or_default()
    }

    pub(super) fn save(&mut self) -> Result {
        let now = schedule::now();
        self.entry().attempts.retain(|_, it| !it.is_stale(now));
        // Room enough that growing leaves no copy of the keys behind.
        let mut json = Zeroizing::new(Vec::with_capacity(LIMIT));
        serde_json::to_writer_pretty(&mut *json, &self.content)
            .map_err(|error| Exit::Write.because(error))?;
        files::replace(&self.path, &json).map_err(|error| Error::writing(&self.path, &error))
    }

    pub(super) fn damaged(&self, cause: impl Display) -> Error {
        damaged(&self.path, cause)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // Closing would not unlock it while a child that is being started shares the handle.
        let _ = self.lock.unlock();
    }
}

fn lock(path: &Path, waiter: &Waiter) -> Result<File> {
    let failed = |error| Error::writing(path, &error).advise("--account names another place");
    let mut options = File::options();
    // Root may be running this in a folder of the Service's user.
    options.custom_flags(rustix::fs::OFlags::NOFOLLOW.bits() as i32);
    let file = options.create(true).append(true).mode(0o600).open(path);
    let (file, mut told) = (file.map_err(failed)?, false);
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(failed(error)),
            Err(TryLockError::WouldBlock) if told => waiter.sleep(Duration::from_millis(100))?,
            Err(TryLockError::WouldBlock) => {
                complain("note", "waiting for another run that uses this account");
                told = true;
            }
        }
    }
}

fn read(path: &Path) -> Result<Content> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let json = files::read_if_present(path, LIMIT as u64).map_err(|error| damaged(path, error))?;
    let Some(json) = json.map(Zeroizing::new) else {
        return Ok(Content {
            version: VERSION,
            directories: BTreeMap::new(),
        });
    };
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json);
    // serde's own message could quote the key.
    let bad = |error: serde_json::Error| {
        let line = error.line();
        damaged(
            path,
            format!("line {line} is not that of an account file in UTF-8"),
        )
    };
    match serde_json::from_slice(json).map_err(bad)? {
        Versioned { version: VERSION } => serde_json::from_slice(json).map_err(bad),
        Versioned { version } => Err(Exit::Input
            .because(format!(
                "it has version {version}; use the lurkt that wrote it"
            ))
            .about(path.display())),
    }
}

fn damaged(path: &Path, cause: impl Display) -> Error {
    let error = Exit::Input.because(cause).about(path.display());
    error.advise("restore it, or name another file with --account for a new account")
}

const VERSION: u32 = 1;
/// Holds a failure of each of tens of thousands of certificates.
const LIMIT: usize = 8 << 20;
