//! Why a state could not be made or served.

use std::{
    io,
    path::{Path, PathBuf},
};

use lurkt::attest::RootError;
use lurkt_proto::{CallError, Refusal};

use crate::{Meta, Sealing};

/// Why a state could not be made or served. Each message says what to do about it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The folder holds no state.
    #[error("there is no state in {0}; make one with `lurkt init`, or name another folder")]
    NoState(PathBuf),
    /// The folder already holds a state, or part of one.
    #[error("{0} already holds a state, which is never overwritten; choose another folder")]
    Exists(PathBuf),
    /// The root of trust gave no quote.
    #[error(transparent)]
    Attest(Box<lurkt::Error>),
    /// Another server holds this folder.
    #[error("another server holds {0}; stop it, or give this one a folder of its own")]
    Locked(PathBuf),
    /// Other users can reach the folder.
    #[error("other users can reach {dir} (mode {mode:04o}); run `chmod 700 {dir}`")]
    NotPrivate {
        /// The folder.
        dir: PathBuf,
        /// Its permission bits.
        mode: u32,
    },
    /// The folder is another user's.
    #[error("{dir} belongs to user {owner}; run as that user, or change its owner with `chown -R`")]
    NotOwner {
        /// The folder.
        dir: PathBuf,
        /// Its owner's user id.
        owner: u32,
    },
    /// A later version of lurkt wrote the state.
    #[error(
        "the state in {dir} has format {version}, and this lurkt reads format {}; upgrade lurkt",
        Meta::VERSION
    )]
    Newer {
        /// The folder.
        dir: PathBuf,
        /// The state's format.
        version: u32,
    },
    /// A file of the state is missing or does not read.
    #[error(
        "{path} is damaged: {cause}; put back a copy of the whole state folder, or restore a backup into an empty one"
    )]
    Damaged {
        /// The file, or the folder of records if one of them is missing.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The state is sealed in another way than the one given.
    #[error("the state is {state}, but was opened as if {given}; {}", state.advice())]
    WrongSealing {
        /// How the state is sealed.
        state: Sealing,
        /// What was given to open it.
        given: Sealing,
    },
    /// The passphrase does not open the state.
    #[error(
        "the passphrase is wrong (or the file `root` is damaged); use the one given to `lurkt init`, or to the last `lurkt reseal`"
    )]
    WrongPassphrase,
    /// The enclave cannot open the state.
    #[error("this enclave cannot open the state: {0}; use the machine and signer that sealed it")]
    WrongEnclave(Refusal),
    /// The TPM is missing, or sealed nothing.
    #[error("cannot seal the state to the TPM: {0}")]
    TpmSeal(RootError),
    /// The TPM is missing or is another one, or a PCR has changed.
    #[error("the TPM does not open the state: {0}")]
    TpmUnseal(RootError),
    /// `state.toml` names other PCRs than the TPM sealed the state to.
    #[error(
        "`pcrs` in {0} has been edited; undo that, and change the PCRs with `lurkt reseal --tpm --pcrs LIST`"
    )]
    EditedPcrs(PathBuf),
    /// A TPM is needed, and this build cannot use one.
    #[error("this build of lurkt cannot seal or unseal with a TPM; build it with `--features tpm`")]
    NoTpmFeature,
    /// A store is needed, and this build cannot use one.
    #[error("this build of lurkt cannot be a replica; build it with `--features etcd`")]
    NoEtcdFeature,
    /// The replicas' store does not answer, or does not hold what it should.
    #[error("cannot use the store {url}: {cause}")]
    Store {
        /// Its address.
        url: String,
        /// What is wrong, and what to do.
        cause: String,
    },
    /// The Service will not copy its state into a fleet.
    #[error("cannot found a fleet: {0}")]
    Found(Refusal),
    /// An option cannot be used, or contradicts another.
    #[error("{0}")]
    Options(&'static str),
    /// An address cannot be listened on.
    #[error("cannot listen on {address}: {cause}; {}", listen_advice(cause))]
    Listen {
        /// The address.
        address: String,
        /// What the system said.
        cause: io::Error,
    },
    /// A file could not be read or written.
    #[error("cannot use {path}: {cause}; check the path, its permissions and the free space")]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// The Service did not start, or stopped answering.
    #[error(transparent)]
    Host(#[from] lurkt_host::Error),
}

impl Error {
    pub(crate) fn file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File {
            path: path.to_owned(),
            cause,
        }
    }

    pub(crate) fn damaged(path: &Path, cause: impl ToString) -> Self {
        Self::Damaged {
            path: path.to_owned(),
            cause: cause.to_string(),
        }
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        Self::Host(error.into())
    }
}

fn listen_advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::AddrInUse => "stop the program that has it, or choose another address",
        io::ErrorKind::PermissionDenied => "choose a port above 1023, or a folder of this user's",
        _ => "choose another address",
    }
}
