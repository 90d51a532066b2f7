//! Reads the small files that roots and policies come from.

use std::{fmt::Display, fs::File, io::Read, path::Path};

use crate::RootError;

/// Collateral, the largest file, takes about 25 KB.
const MAX_FILE_LEN: u64 = 1 << 20;

pub(crate) fn about(path: &Path, problem: impl Display) -> RootError {
    RootError(format!("{}: {problem}", path.display()))
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>, RootError> {
    let mut content = Vec::new();
    let len = File::open(path)
        .and_then(|file| file.take(MAX_FILE_LEN + 1).read_to_end(&mut content))
        .map_err(|error| about(path, error))?;
    match len as u64 <= MAX_FILE_LEN {
        true => Ok(content),
        false => Err(about(path, "the file is over 1 MiB")),
    }
}
