//! Recovery keys and backup files. `docs/backup.md` gives their formats.
//!
//! The Service encrypts each page. A [`Writer`] puts the pages in a file, a [`Backup`] is such a
//! file once it has been opened and found whole, and [`restore`](crate::restore) makes a state of it.

mod chain;
mod file;
mod key;

use std::io;

pub use self::{
    chain::{Backup, Reach, Tenant},
    file::Writer,
    key::RecoveryKey,
};

/// Why a recovery key or a backup cannot be used. It never shows a file's content.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file cannot be read.
    #[error("cannot read it: {0}")]
    Read(#[from] io::Error),
    /// The file is no recovery key.
    #[error(
        "it is not a recovery key, or is damaged; use the file that `lurkt backup keygen` wrote"
    )]
    NoKey,
    /// The file is no backup.
    #[error("it is not a backup; use the file that `lurkt backup create` wrote")]
    NoBackup,
    /// A later version of lurkt wrote the file.
    #[error("it has format {0}, which this lurkt does not read; upgrade lurkt")]
    Newer(u32),
    /// The backup is over [`Writer::LIMIT`].
    #[error("a backup may have at most {} bytes", Writer::LIMIT)]
    TooLarge,
    /// The backup is not as the Service made it.
    #[error("it is damaged: {0}; use another copy, or an earlier backup")]
    Damaged(&'static str),
    /// The recovery key at this place in the list opens no part of the backup.
    #[error(
        "this recovery key opens no part of the backup; use the one that was set when the backup was made"
    )]
    WrongKey(usize),
    /// The cryptographic library failed.
    #[error("cannot make a recovery key")]
    Generate,
}
