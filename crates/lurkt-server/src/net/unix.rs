//! Unix sockets at paths of any length.

use std::{
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::net::SocketAddr,
    },
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags};
use tokio::net::UnixStream;

/// The socket on which a server always takes links from its own machine.
///
/// The path may be too long for a socket address; [`connect_admin`] works in any case.
pub fn admin_socket(dir: impl AsRef<Path>) -> PathBuf {
    dir.as_ref().join("admin.sock")
}

/// Connects to the [`admin_socket`] of `dir`, for [`Connector::over`](lurkt::link::Connector::over).
///
/// If no server is running, the error is `NotFound` or `ConnectionRefused`.
pub async fn connect_admin(dir: impl AsRef<Path>) -> io::Result<UnixStream> {
    UnixStream::connect(&ShortPath::to(&admin_socket(dir))?.path).await
}

/// A path that fits in a socket address, for as long as this lives.
struct ShortPath {
    path: PathBuf,
    _folder: Option<OwnedFd>,
}

impl ShortPath {
    fn to(path: &Path) -> io::Result<Self> {
        let (Err(_), Some(folder), Some(name)) = (
            SocketAddr::from_pathname(path),
            path.parent(),
            path.file_name(),
        ) else {
            return Ok(Self {
                path: path.to_owned(),
                _folder: None,
            });
        };
        let folder = rustix::fs::open(folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        Ok(Self {
            path: Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name),
            _folder: Some(folder),
        })
    }
}
