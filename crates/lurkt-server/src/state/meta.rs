//! `state.toml`: what anyone who can read the folder may know about a state.

use std::{fmt, path::Path};

use lurkt_host::files;
use lurkt_proto::link::PublicKey;
use serde::{Deserialize, Serialize};

use super::{folder::META, passphrase::Argon2id};
use crate::Error;

/// What a state says about itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meta {
    /// The format of the folder.
    pub version: u32,
    /// How it is sealed.
    pub sealing: Sealing,
    /// The key by which members know the Service.
    pub service: PublicKey,
    /// Present exactly if it is sealed with a passphrase.
    pub(super) argon2id: Option<Argon2id>,
}

impl Meta {
    /// The format that this version of lurkt writes, and the newest that it reads.
    pub const VERSION: u32 = 1;

    /// Reads the state in `dir`. It takes no lock, so a server may be running there.
    pub fn read(dir: impl AsRef<Path>) -> Result<Self, Error> {
        let dir = dir.as_ref();
        let path = &dir.join(META);
        let bytes = files::read_if_present(path, MAX_FILE)
            .map_err(Error::file(path))?
            .ok_or_else(|| Error::NoState(dir.to_owned()))?;
        let damaged = |error: toml::de::Error| Error::damaged(path, error.message().escape_debug());
        let Version { version } = toml::from_slice(&bytes).map_err(damaged)?;
        if version > Self::VERSION {
            let dir = dir.to_owned();
            return Err(Error::Newer { dir, version });
        }
        let file: File = toml::from_slice(&bytes).map_err(damaged)?;
        if version == 0 {
            return Err(Error::damaged(path, "there is no format 0"));
        }
        if (file.sealing == Sealing::Passphrase) != file.argon2id.is_some() {
            return Err(Error::damaged(path, "`argon2id` does not fit `sealing`"));
        }
        Ok(Self {
            version,
            sealing: file.sealing,
            service: PublicKey(file.service_key),
            argon2id: file.argon2id,
        })
    }

    pub(super) fn text(&self) -> std::io::Result<String> {
        let file = File {
            version: self.version,
            sealing: self.sealing,
            service_key: self.service.0,
            argon2id: self.argon2id.clone(),
        };
        toml::to_string(&file).map_err(std::io::Error::other)
    }
}

/// The kind of a state's sealing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sealing {
    /// Only file modes protect it.
    Nothing,
    /// A passphrase opens it.
    Passphrase,
    /// An enclave opens it.
    Enclave,
}

impl Sealing {
    /// How to open a state of this kind.
    pub(crate) fn advice(self) -> &'static str {
        match self {
            Self::Nothing => "start without a passphrase or an enclave",
            Self::Passphrase => "give its passphrase, and no enclave",
            Self::Enclave => "start with `--host sgx` and the enclave that sealed it",
        }
    }
}

impl fmt::Display for Sealing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Nothing => "protected only by file modes",
            Self::Passphrase => "sealed with a passphrase",
            Self::Enclave => "sealed by an enclave",
        })
    }
}

#[derive(Deserialize)]
struct Version {
    version: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: u32,
    sealing: Sealing,
    #[serde(with = "hex")]
    service_key: [u8; 32],
    argon2id: Option<Argon2id>,
}

const MAX_FILE: u64 = 64 * 1024;
