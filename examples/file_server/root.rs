//! The folder being served, as a file system that no path can leave.

use std::future::{Ready, ready};
use std::io::{self, Cursor, ErrorKind, Read, SeekFrom};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
use std::time::SystemTime;

use cap_std::fs::{Dir, Metadata, OpenOptions};
use tokio::io::{AsyncRead, AsyncSeek, ReadBuf};
use tokio_util::either::Either;
use tower_http::services::fs;

/// Opens files relative to a directory handle, so there is no gap between checking a path and
/// using it. A symbolic link is followed only if it is relative and stays inside.
///
/// Opening a file, and reading a small one, happen on the calling thread: from the page cache
/// they cost far less than a trip to tokio's blocking pool, and there is no copy to go stale. On a
/// slow network file system they would hold up that thread's other connections.
#[derive(Clone)]
pub(crate) struct Root(Arc<Dir>);

/// One request's view of a [`Root`].
///
/// A request asks whether its path is a folder and then opens it. The first question opens the
/// file already, which halves the system calls.
#[derive(Clone)]
pub(crate) struct Visit {
    dir: Arc<Dir>,
    opened: Arc<Mutex<Option<(PathBuf, File)>>>,
}

impl Root {
    pub(crate) fn new(path: &Path) -> io::Result<Self> {
        let dir = Dir::open_ambient_dir(path, cap_std::ambient_authority())?;
        Ok(Self(Arc::new(dir)))
    }

    pub(crate) fn visit(&self) -> Visit {
        Visit {
            dir: self.0.clone(),
            opened: Arc::default(),
        }
    }
}

impl Visit {
    fn stat(&self, path: PathBuf) -> io::Result<Stat> {
        let Ok(file) = self.file(&path) else {
            return Stat::new(&self.dir.metadata(path)?);
        };
        let stat = file.stat;
        *self.opened.lock().unwrap_or_else(PoisonError::into_inner) = Some((path, file));
        Ok(stat)
    }

    fn file(&self, path: &Path) -> io::Result<File> {
        let opened = self
            .opened
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        if let Some((_, file)) = opened.filter(|(opened, _)| opened == path) {
            return Ok(file);
        }
        let mut options = OpenOptions::new();
        // Opening a named pipe would otherwise wait for a writer.
        #[cfg(unix)]
        cap_std::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
        let file = self.dir.open_with(path, options.read(true))?;

        let stat = Stat::new(&file.metadata()?)?;
        if stat.is_dir {
            return Err(ErrorKind::NotFound.into());
        }
        let content = if stat.len <= SMALL_FILE {
            let mut bytes = Vec::with_capacity(stat.len as usize);
            file.take(stat.len).read_to_end(&mut bytes)?;
            Either::Left(Cursor::new(bytes))
        } else {
            Either::Right(file.into_std().into())
        };
        Ok(File { content, stat })
    }
}

impl fs::Backend for Visit {
    type File = File;
    type Metadata = Stat;
    type OpenFuture = Ready<io::Result<File>>;
    type MetadataFuture = Ready<io::Result<Stat>>;

    fn open(&self, path: PathBuf) -> Self::OpenFuture {
        ready(self.file(&path).map_err(bad_path_as_not_found))
    }

    fn metadata(&self, path: PathBuf) -> Self::MetadataFuture {
        ready(self.stat(path).map_err(bad_path_as_not_found))
    }
}

pub(crate) struct File {
    content: Either<Cursor<Vec<u8>>, tokio::fs::File>,
    stat: Stat,
}

impl fs::File for File {
    type Metadata = Stat;
    type MetadataFuture<'a> = Ready<io::Result<Stat>>;

    fn metadata(&self) -> Self::MetadataFuture<'_> {
        ready(Ok(self.stat))
    }
}

impl AsyncRead for File {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.content).poll_read(cx, buf)
    }
}

impl AsyncSeek for File {
    fn start_seek(mut self: Pin<&mut Self>, position: SeekFrom) -> io::Result<()> {
        Pin::new(&mut self.content).start_seek(position)
    }

    fn poll_complete(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
        Pin::new(&mut self.content).poll_complete(cx)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Stat {
    is_dir: bool,
    len: u64,
    modified: SystemTime,
}

impl Stat {
    /// Pipes, sockets and devices count as missing.
    fn new(metadata: &Metadata) -> io::Result<Self> {
        if !metadata.is_file() && !metadata.is_dir() {
            return Err(ErrorKind::NotFound.into());
        }
        Ok(Self {
            is_dir: metadata.is_dir(),
            len: metadata.len(),
            modified: metadata.modified()?.into_std(),
        })
    }
}

impl fs::Metadata for Stat {
    fn is_dir(&self) -> bool {
        self.is_dir
    }

    fn modified(&self) -> io::Result<SystemTime> {
        Ok(self.modified)
    }

    fn len(&self) -> u64 {
        self.len
    }
}

/// Turns the errors of a path that can name no file into a 404, where they would give a 500.
fn bad_path_as_not_found(error: io::Error) -> io::Error {
    #[cfg(unix)]
    if error.raw_os_error() == Some(libc::ELOOP) {
        return ErrorKind::NotFound.into();
    }
    match error.kind() {
        ErrorKind::InvalidFilename | ErrorKind::InvalidInput => ErrorKind::NotFound.into(),
        _ => error,
    }
}

/// Files up to this size are read in one go; larger ones are streamed from the blocking pool.
const SMALL_FILE: u64 = 64 * 1024;
