//! Why a command failed, and the exit code that says so.

use std::{fmt, io, path::Path};

use lurkt_proto::{CallError, Refusal};

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

/// A message that gives the cause and the fix.
pub(crate) struct Error {
    pub(crate) exit: Exit,
    message: String,
}

impl Error {
    /// Puts what the message is about before it.
    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        self.exit.because(format!("{subject}: {self}"))
    }

    /// Puts advice after the message.
    pub(crate) fn advise(self, advice: impl fmt::Display) -> Self {
        self.exit.because(format!("{self}; {advice}"))
    }

    pub(crate) fn writing(path: &Path, error: &io::Error) -> Self {
        let path = path.display();
        Exit::Write.because(match error.kind() {
            io::ErrorKind::AlreadyExists => {
                format!("{path} exists and is never overwritten; choose another --out")
            }
            io::ErrorKind::NotFound => format!("cannot write {path}: create its folder first"),
            kind => format!("cannot write {path}: {kind}"),
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Refused(Refusal::NotStored) => Exit::NotStored.because(Refusal::NotStored),
            CallError::Refused(refusal @ (Refusal::NotSynced | Refusal::NoStore)) => {
                Exit::Unreachable.because(refusal)
            }
            CallError::Refused(refusal) => Exit::Refused.because(refusal),
            CallError::Unattested(_) => Exit::Failed.because(error),
            other => Exit::Unreachable.because(other),
        }
    }
}

impl From<lurkt_keyfile::Error> for Error {
    fn from(error: lurkt_keyfile::Error) -> Self {
        Exit::Input.because(error)
    }
}

impl From<lurkt::link::CredentialError> for Error {
    fn from(error: lurkt::link::CredentialError) -> Self {
        Exit::Input.because(error)
    }
}

impl From<lurkt_server::Error> for Error {
    fn from(error: lurkt_server::Error) -> Self {
        use lurkt_server::Error::{Attest, Host, Listen, Options};
        match error {
            Attest(_) | Host(_) | Listen { .. } => Exit::Failed.because(error),
            Options(_) => Exit::Usage.because(error),
            _ => Exit::State.because(error),
        }
    }
}

/// The exit codes, which scripts rely on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    /// A handshake of `check` failed, evidence was refused, or the Service could not be started.
    Failed = 1,
    /// The command line is wrong. clap uses the same code.
    Usage = 2,
    /// A file that was to be read is unusable.
    Input = 3,
    /// The Service refused, so nothing changed.
    Refused = 4,
    /// The Service did not answer or could not sync, so a change may or may not last.
    Unreachable = 5,
    /// The state folder cannot be used.
    State = 6,
    /// The Service could not store a change.
    NotStored = 7,
    /// A file or standard output could not be written.
    Write = 8,
    /// A change is stored, but some replicas have not confirmed it.
    Unconfirmed = 9,
}

impl Exit {
    pub(crate) fn because(self, message: impl fmt::Display) -> Error {
        Error {
            exit: self,
            message: message.to_string(),
        }
    }
}
