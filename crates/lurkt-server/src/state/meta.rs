//! `state.toml`: what anyone who can read the folder may know about a state.

use std::{fmt, path::Path};

use lurkt::attest::Pcrs;
use lurkt_host::files;
use lurkt_proto::link::PublicKey;
use serde::{Deserialize, Serialize};

use super::{folder::META, passphrase::Argon2id, recipe::Recipe, reseal, tpm::TpmSeal};
use crate::{Error, Store};

/// What a state says about itself. It displays as what protects the state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meta {
    /// The format of the folder.
    pub version: u32,
    /// How it is sealed.
    pub sealing: Sealing,
    /// The key by which members know the Service.
    pub service: PublicKey,
    pub(super) recipe: Recipe,
    pub(super) replica: Option<Membership>,
}

/// The fleet of which a folder is a replica. Such a folder holds no records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Membership {
    #[serde(with = "hex")]
    pub(super) fleet: [u8; 16],
    pub(super) store: Store,
}

impl Meta {
    /// The format that this version of lurkt writes, and the newest that it reads.
    pub const VERSION: u32 = 2;

    pub(super) fn new(service: PublicKey, recipe: Recipe) -> Self {
        Self {
            version: Self::VERSION,
            sealing: recipe.sealing(),
            service,
            recipe,
            replica: None,
        }
    }

    /// Reads the state in `dir`. It takes no lock, so a server may be running there.
    pub fn read(dir: impl AsRef<Path>) -> Result<Self, Error> {
        let dir = dir.as_ref();
        let read = |name| {
            let path = dir.join(name);
            let bytes = files::read_if_present(&path, MAX_FILE).map_err(Error::file(&path))?;
            Ok::<_, Error>(bytes.map(|bytes| (path, bytes)))
        };
        let mut found = None;
        if reseal::is_committed(dir)? {
            found = read(reseal::NEW_META)?;
        }
        let (path, bytes) = match found {
            Some(found) => found,
            None => read(META)?.ok_or_else(|| Error::NoState(dir.to_owned()))?,
        };
        let path = &path;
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
        let recipe = match (file.sealing, file.argon2id, file.tpm) {
            (Sealing::Nothing, None, None) => Recipe::Nothing,
            (Sealing::Passphrase, Some(argon2id), None) => Recipe::Passphrase(argon2id),
            (Sealing::Tpm, None, Some(seal)) => Recipe::Tpm(seal),
            (Sealing::Enclave, None, None) => Recipe::Enclave,
            _ => {
                let cause = "`tpm` or `argon2id` does not fit `sealing`";
                return Err(Error::damaged(path, cause));
            }
        };
        Ok(Self {
            version,
            replica: file.replica,
            ..Self::new(PublicKey(file.service_key), recipe)
        })
    }

    /// The address and PCRs for [`Protect::Tpm`](crate::Protect::Tpm), if a TPM seals the state.
    pub fn tpm(&self) -> Option<(&str, Pcrs)> {
        match &self.recipe {
            Recipe::Tpm(seal) => Some((&seal.tcti, seal.pcrs)),
            _ => None,
        }
    }

    /// The store that the folder last used, if it is a replica's.
    pub fn store(&self) -> Option<&Store> {
        self.replica.as_ref().map(|replica| &replica.store)
    }

    pub(super) fn text(&self) -> std::io::Result<String> {
        let (argon2id, tpm) = match self.recipe.clone() {
            Recipe::Passphrase(argon2id) => (Some(argon2id), None),
            Recipe::Tpm(seal) => (None, Some(seal)),
            Recipe::Nothing | Recipe::Enclave => (None, None),
        };
        let file = File {
            version: self.version,
            sealing: self.sealing,
            service_key: self.service.0,
            argon2id,
            tpm,
            replica: self.replica.clone(),
        };
        toml::to_string(&file).map_err(std::io::Error::other)
    }
}

impl fmt::Display for Meta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.recipe {
            Recipe::Tpm(seal) => seal.fmt(f),
            _ => self.sealing.fmt(f),
        }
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
    /// A TPM opens it.
    Tpm,
}

impl Sealing {
    /// How to open a state of this kind.
    pub(crate) fn advice(self) -> &'static str {
        match self {
            Self::Nothing => "start without a passphrase or an enclave",
            Self::Passphrase => "give its passphrase, and no enclave",
            Self::Enclave => "start with `--host sgx` and the enclave that sealed it",
            Self::Tpm => "open it with that TPM, and no passphrase or enclave",
        }
    }
}

impl fmt::Display for Sealing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Nothing => "protected only by file modes",
            Self::Passphrase => "sealed with a passphrase",
            Self::Enclave => "sealed by an enclave",
            Self::Tpm => "sealed to a TPM",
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
    tpm: Option<TpmSeal>,
    replica: Option<Membership>,
}

const MAX_FILE: u64 = 64 * 1024;
