//! Private files that appear whole or not at all.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use tempfile::NamedTempFile;

/// The content of a file of at most `limit` bytes, or `None` if there is no such file.
pub fn read_if_present(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file?,
    };
    let mut content = Vec::new();
    if file.take(limit + 1).read_to_end(&mut content)? as u64 > limit {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("the file is over {limit} bytes"),
        ));
    }
    Ok(Some(content))
}

/// Writes a new file that only its owner can read, durably. It fails if `path` exists.
pub fn create(path: &Path, content: &[u8]) -> io::Result<()> {
    write(path, content, |file| file.persist_noclobber(path))
}

/// As [`create`], but replaces any file at `path`.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    write(path, content, |file| file.persist(path))
}

fn write(
    path: &Path,
    content: &[u8],
    persist: impl FnOnce(NamedTempFile) -> Result<File, tempfile::PersistError>,
) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    persist(file)?;
    File::open(folder)?.sync_all()
}
