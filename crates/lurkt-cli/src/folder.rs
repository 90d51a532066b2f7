//! The state folder: what this program keeps there, and what it takes to start a Service on it.

use std::{
    env,
    fs::{File, TryLockError},
    io,
    os::unix::fs::MetadataExt,
    path::{self, Path, PathBuf},
    time::{Duration, Instant},
};

use lurkt_host::files;
use lurkt_server::{Meta, Options, Protect, Sealing};
use tokio::{net::UnixStream, time::sleep};

use crate::{
    args::Global,
    error::{Error, Exit, Result},
    host::{Host, Placement},
};

pub(crate) struct Folder {
    pub(crate) path: PathBuf,
    pub(crate) passphrase_file: Option<PathBuf>,
}

impl Folder {
    pub(crate) fn named(global: &Global) -> Result<Self> {
        let unnamed =
            || Exit::Usage.because("name the state folder with --state DIR or LURKT_STATE");
        let path = global.state.as_ref().ok_or_else(unnamed)?;
        Ok(Self {
            path: absolute(path)?,
            passphrase_file: global.state_passphrase_file.clone(),
        })
    }

    pub(crate) fn meta(&self) -> Result<Meta> {
        Ok(Meta::read(&self.path)?)
    }

    /// The credential of the first operator, unless `init` was given its key.
    pub(crate) fn operator(&self) -> PathBuf {
        self.path.join("operator.toml")
    }

    /// The options for a new state.
    pub(crate) fn options(&self, placement: &Placement) -> Result<Options> {
        let passphrase_file = self.passphrase_file.clone().or_else(systemd_credential);
        match (placement.in_enclave()?, passphrase_file) {
            (None, None) => Ok(Options::default()),
            (Some(options), None) => Ok(options),
            (None, Some(file)) => Ok(Options {
                protect: Protect::Passphrase(lurkt_keyfile::load_passphrase(&file)?),
                ..Options::default()
            }),
            (Some(_), Some(_)) => {
                Err(Exit::Usage
                    .because("an enclave seals the state itself; leave out the passphrase"))
            }
        }
    }

    /// The options that open the state that is there.
    pub(crate) fn reopening(&self, placement: &Placement) -> Result<Options> {
        let (mut options, meta) = (self.options(placement)?, self.meta()?);
        if let Protect::Nothing = options.protect {
            if meta.sealing == Sealing::Passphrase {
                return Err(Exit::State.because(
                    "the state is sealed with a passphrase; name its file with --state-passphrase-file or LURKT_STATE_PASSPHRASE_FILE",
                ));
            }
            if let Some((tcti, pcrs)) = meta.tpm() {
                let tcti = tcti.to_owned();
                options.protect = Protect::Tpm { tcti, pcrs };
            }
        }
        Ok(options)
    }

    /// Where the Service last ran.
    pub(crate) fn placement(&self) -> Result<Placement> {
        let path = self.path.join(PLACEMENT);
        let unreadable = |cause: &dyn std::fmt::Display| {
            let error = Exit::State.because(cause).about(path.display());
            error.advise("remove it, and give `lurkt serve` its --host and --enclave")
        };
        let bytes = files::read_if_present(&path, 1 << 16).map_err(|error| unreadable(&error))?;
        toml::from_slice(&bytes.unwrap_or_default()).map_err(|error| unreadable(&error.message()))
    }

    /// Notes the enclave, so that other commands need no flags to start it.
    pub(crate) fn remember(&self, placement: &Placement) -> Result {
        let placement = Placement {
            enclave: placement.enclave.as_deref().map(absolute).transpose()?,
            ..*placement
        };
        if placement.enclave.is_none() || self.placement().is_ok_and(|old| old == placement) {
            return Ok(());
        }
        let path = self.path.join(PLACEMENT);
        let text = toml::to_string(&placement).map_err(|error| Exit::Usage.because(error))?;
        files::replace(&path, text.as_bytes()).map_err(|error| Error::writing(&path, &error))
    }

    /// What protects the files, in words.
    pub(crate) fn at_rest(&self) -> Result<String> {
        let meta = self.meta()?;
        Ok(match (meta.sealing, self.placement()?.host) {
            (Sealing::Enclave, Some(Host::SgxSim)) => {
                "protected only by file modes (the SGX simulator's seal is no secret)".to_owned()
            }
            _ => meta.to_string(),
        })
    }

    /// Waits until no other command has the folder, and keeps them out while the result lives.
    ///
    /// A private Service exists only during its command's turn. So whoever has the turn and
    /// finds a Service has found `lurkt serve`, which will not leave in the middle of a call.
    pub(crate) async fn turn(&self) -> Result<Turn> {
        self.meta()?;
        let failed = |error| Exit::State.because(error).about(self.path.display());
        let path = self.path.join("state.toml");
        let patience = Patience::new(TURN_WAIT);
        loop {
            let file = File::open(&path).map_err(failed)?;
            match file.try_lock() {
                Ok(()) => {
                    let turn = Turn(file);
                    // `lurkt reseal` replaces the file.
                    let [held, named] = [turn.0.metadata(), path.metadata()];
                    if held.map_err(failed)?.ino() == named.map_err(failed)?.ino() {
                        return Ok(turn);
                    }
                }
                Err(TryLockError::Error(error)) => return Err(failed(error)),
                Err(TryLockError::WouldBlock) if patience.pause().await => {}
                Err(TryLockError::WouldBlock) => {
                    return Err(failed(io::Error::other(
                        "another command is still using it; try again",
                    )));
                }
            }
        }
    }

    /// A connection to the Service, if one is running.
    pub(crate) async fn connect(&self, _: &Turn) -> Result<Option<UnixStream>> {
        use io::ErrorKind::{ConnectionRefused, NotFound};
        match lurkt_server::connect_admin(&self.path).await {
            Ok(socket) => Ok(Some(socket)),
            Err(error) if matches!(error.kind(), NotFound | ConnectionRefused) => Ok(None),
            Err(error) => {
                let socket = lurkt_server::admin_socket(&self.path);
                Err(Exit::Unreachable.because(error).about(socket.display()))
            }
        }
    }
}

/// The right to start a Service on the folder.
pub(crate) struct Turn(File);

impl Drop for Turn {
    fn drop(&mut self) {
        // Closing would not unlock it while a child that is being started shares the handle.
        let _ = self.0.unlock();
    }
}

/// How long something is tried again.
pub(crate) struct Patience(Instant);

impl Patience {
    pub(crate) fn new(limit: Duration) -> Self {
        Self(Instant::now() + limit)
    }

    /// Waits a moment, and says whether to try again.
    pub(crate) async fn pause(&self) -> bool {
        sleep(Duration::from_millis(10)).await;
        Instant::now() < self.0
    }
}

fn systemd_credential() -> Option<PathBuf> {
    let file = Path::new(&env::var_os("CREDENTIALS_DIRECTORY")?).join("lurkt.passphrase");
    file.exists().then_some(file)
}

fn absolute(path: &Path) -> Result<PathBuf> {
    path::absolute(path).map_err(|error| Exit::Usage.because(error).about(path.display()))
}

/// How long a Service that is stopping may keep the folder after it has closed its socket.
pub(crate) const HANDOVER: Duration = Duration::from_secs(10);
/// Long enough for a queue of commands that each stretch a passphrase or make an RSA key.
const TURN_WAIT: Duration = Duration::from_secs(60);
const PLACEMENT: &str = "enclave.toml";
