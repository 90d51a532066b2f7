//! `records/`: one file for each record, named by its id.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::SeqCst},
};

use lurkt_host::files;
use lurkt_proto::{
    limits,
    operate::{Record, Stored},
};

use super::folder::{Folder, RECORDS};
use crate::Error;

/// The stored records. Its callers take turns.
pub(crate) struct Records {
    dir: PathBuf,
    /// Whether every rename so far is known to be on the disk.
    synced: AtomicBool,
}

impl Records {
    pub(super) fn new(folder: &Folder) -> Self {
        Self {
            dir: folder.path().join(RECORDS),
            synced: AtomicBool::new(false),
        }
    }

    pub(super) fn dir(&self) -> &Path {
        &self.dir
    }

    /// The files that are records. It removes those of interrupted writes and leaves all others.
    pub(super) fn list(&self) -> Result<Vec<PathBuf>, Error> {
        let entries = match fs::read_dir(&self.dir) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(Error::damaged(&self.dir, "it is missing"));
            }
            entries => entries.map_err(Error::file(&self.dir))?,
        };
        let mut records = Vec::new();
        for entry in entries {
            let entry = entry.map_err(Error::file(&self.dir))?;
            let (name, path) = (entry.file_name(), entry.path());
            let name = name.as_encoded_bytes();
            let is_id =
                name.len() == 32 && name.iter().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'));
            if is_id && (entry.file_type().is_ok_and(|kind| kind.is_file()) || path.is_file()) {
                records.push(path);
            } else if !(name.starts_with(TEMPORARY.as_bytes()) && fs::remove_file(&path).is_ok()) {
                tracing::warn!(?path, "ignoring a file that is not a record");
            }
        }
        Ok(records)
    }

    /// Replaces a record, and says what came of it: `None` if even reading it back cannot tell.
    pub(crate) fn store(&self, record: &Record) -> Option<Stored> {
        let path = self.dir.join(hex::encode(record.id));
        let failed = |error: &io::Error| tracing::error!(?path, %error, "cannot store a record");
        let Ok((dir, file)) = self.prepare(&record.bytes).inspect_err(failed) else {
            return Some(Stored::No);
        };
        self.synced.store(false, SeqCst);
        if let Err(error) = file.persist(&path) {
            failed(&error.error);
            // A network file system can report the failure of a rename that it has made.
            let found = match files::read_if_present(&path, MAX_FILE as u64) {
                Err(error) if error.kind() == io::ErrorKind::IsADirectory => None,
                found => found.ok()?,
            };
            if found.as_deref() != Some(&record.bytes) {
                return Some(Stored::No);
            }
        }
        let synced = dir.sync_all().inspect_err(failed).is_ok();
        self.synced.store(synced, SeqCst);
        Some(if synced {
            Stored::Durably
        } else {
            Stored::Unsynced
        })
    }

    /// Every step that leaves the records as they were if it fails.
    fn prepare(&self, bytes: &[u8]) -> io::Result<(File, tempfile::NamedTempFile)> {
        let dir = File::open(&self.dir)?;
        // A record vouches for all before it, so it must not reach the disk ahead of them.
        if !self.synced.load(SeqCst) {
            dir.sync_all()?;
        }
        let mut file = tempfile::NamedTempFile::with_prefix_in(TEMPORARY, &self.dir)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        Ok((dir, file))
    }
}

/// The root or a record.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, Error> {
    match files::read_if_present(path, MAX_FILE as u64) {
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
            Err(Error::damaged(path, error))
        }
        bytes => bytes
            .map_err(Error::file(path))?
            .ok_or_else(|| Error::damaged(path, "it is missing")),
    }
}

/// The most that fits in a request with room for its headers. No real record comes near it.
pub(super) const MAX_FILE: usize = limits::FRAME - 64;

const TEMPORARY: &str = ".tmp";
