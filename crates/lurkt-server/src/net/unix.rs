//! Unix sockets at paths of any length.

use std::{
    fs::{self, Metadata, Permissions},
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{
            fs::{FileTypeExt, MetadataExt, PermissionsExt},
            net::SocketAddr,
        },
    },
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags};
use tokio::net::{UnixListener, UnixStream};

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

/// A listener that removes its file when it is dropped.
pub(crate) struct Bound {
    pub(super) listener: UnixListener,
    path: PathBuf,
    file: Metadata,
}

impl Bound {
    /// Listens at `path`, in place of a socket that nobody listens on but of nothing else.
    pub(super) async fn new(path: &Path, mode: u32) -> io::Result<Self> {
        let short = ShortPath::to(path)?;
        if let Ok(file) = fs::symlink_metadata(path) {
            if !file.file_type().is_socket() {
                let cause = "a file that is not a socket is in the way";
                return Err(io::Error::new(io::ErrorKind::AlreadyExists, cause));
            }
            let probe = UnixStream::connect(&short.path).await;
            if probe.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused) {
                fs::remove_file(path)?;
            }
        }
        let bound = Self {
            listener: UnixListener::bind(&short.path)?,
            path: path.to_owned(),
            file: fs::symlink_metadata(path)?,
        };
        fs::set_permissions(path, Permissions::from_mode(mode))?;
        Ok(bound)
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        let id = |file: &Metadata| (file.dev(), file.ino());
        if fs::symlink_metadata(&self.path).is_ok_and(|file| id(&file) == id(&self.file)) {
            let _ = fs::remove_file(&self.path);
        }
    }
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
