//! A private folder that one process holds at a time.

use std::{
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags};

use crate::Error;

/// A state folder, locked until this is released or dropped.
pub(crate) struct Folder {
    path: PathBuf,
    /// The lock is on the folder itself, so there is no lock file to delete by mistake.
    handle: File,
}

impl Folder {
    /// Locks `dir`, if it is this user's and nobody else can reach it.
    pub(crate) fn lock(dir: &Path) -> Result<Self, Error> {
        let path = std::path::absolute(dir).map_err(Error::file(dir))?;
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        // The owner comes first, because another user's folder does not open.
        let metadata = match fs::metadata(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(Error::NoState(path));
            }
            metadata => metadata.map_err(Error::file(&path))?,
        };
        check_owner(&path, &metadata)?;
        let handle = rustix::fs::open(&path, flags, Mode::empty());
        let handle = File::from(
            handle
                .map_err(io::Error::from)
                .map_err(Error::file(&path))?,
        );
        let mode = metadata.mode() & 0o7777;
        if mode & 0o077 != 0 {
            return Err(Error::NotPrivate { dir: path, mode });
        }
        match handle.try_lock() {
            Ok(()) => Ok(Self { path, handle }),
            Err(TryLockError::WouldBlock) => Err(Error::Locked(path)),
            Err(TryLockError::Error(cause)) => Err(Error::File { path, cause }),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn sync(&self) -> Result<(), Error> {
        self.handle.sync_all().map_err(Error::file(&self.path))
    }

    /// Unlocks the folder. Closing would not while a child that is being started shares the handle.
    pub(crate) fn release(&self) {
        let _ = self.handle.unlock();
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.release();
    }
}

pub(super) fn check_owner(dir: &Path, metadata: &fs::Metadata) -> Result<(), Error> {
    match metadata.uid() {
        owner if owner == rustix::process::geteuid().as_raw() => Ok(()),
        owner => Err(Error::NotOwner {
            dir: dir.to_owned(),
            owner,
        }),
    }
}

pub(super) const META: &str = "state.toml";
pub(super) const ROOT: &str = "root";
pub(super) const RECORDS: &str = "records";
