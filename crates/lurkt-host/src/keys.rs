//! The keys that a Service starts with.

use std::{
    ffi::OsString,
    fmt::Display,
    path::{Path, PathBuf},
};

use lurkt_proto::{
    CallError, KeyInfo, KeyKind, Mode, Refusal, Reply, Request,
    admin::{Admin, KeySource},
};
use serde::{Deserialize, Serialize};

use crate::{Error, files, x509};

/// A key for the Service to hold, and where it comes from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Key {
    name: Option<String>,
    mode: Mode,
    tls12: bool,
    origin: Origin,
    sealed: Option<OsString>,
}

/// Paths are `OsString`s because serde takes only UTF-8 in a `PathBuf`.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Origin {
    Files { cert: OsString, key: OsString },
    Generate { kind: KeyKind, hosts: Vec<String> },
}

impl Key {
    /// A certificate chain and its private key, from files that may be the same one.
    pub fn files(cert: impl AsRef<Path>, key: impl AsRef<Path>) -> Self {
        Self::new(Origin::Files {
            cert: absolute(cert.as_ref()),
            key: absolute(key.as_ref()),
        })
    }

    /// A key made inside the Service, with a self-signed certificate for these DNS names and IP
    /// addresses. Unless it is [sealed](Self::sealed), the next Service makes another.
    pub fn generate(kind: KeyKind, hosts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let hosts = hosts.into_iter().map(Into::into).collect();
        Self::new(Origin::Generate { kind, hosts })
    }

    /// Sets how much of each handshake the Service keeps from the Engine. The default keeps most.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = mode;
        self
    }

    /// Also serves TLS 1.2 with ECDHE. For those connections the Service only signs, whatever the mode.
    pub fn tls12(mut self) -> Self {
        self.tls12 = true;
        self
    }

    /// Names the key. The default is `key-1` for the first, `key-2` for the second, and so on.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Keeps the key sealed in `file`, which needs an enclave.
    ///
    /// If the file exists, the key comes from it: none is generated, and no key file is read.
    /// Otherwise it is written. It is never changed or replaced.
    pub fn sealed(mut self, file: impl AsRef<Path>) -> Self {
        self.sealed = Some(absolute(file.as_ref()));
        self
    }

    fn new(origin: Origin) -> Self {
        Self {
            name: None,
            mode: Mode::default(),
            tls12: false,
            origin,
            sealed: None,
        }
    }

    fn add(&self, name: &str, call: &Call<'_>) -> Result<KeyInfo, Error> {
        let sealed = self.sealed.as_ref().map(Path::new);
        let failed = |cause: &dyn Display| Error::Key {
            key: sealed.map_or(name.to_owned(), |file| {
                format!("{name} (sealed in {})", file.display())
            }),
            cause: cause.to_string(),
        };
        let mode = self.mode;
        let add = |source| {
            change(
                call,
                Admin::AddKey {
                    name,
                    mode,
                    tls12: self.tls12,
                    source,
                    chain: Vec::new(),
                },
            )
            .map_err(|error| match error {
                CallError::Refused(Refusal::WrongMode) => failed(&format!(
                    "it was not sealed in {mode} mode with this TLS 1.2 setting"
                )),
                error => failed(&error),
            })
        };

        let blob = sealed
            .map(|file| files::read_if_present(file, MAX_SEALED))
            .transpose();
        let blob = blob.map_err(|error| failed(&error))?.flatten();
        let identity = match &self.origin {
            Origin::Files { cert, key } if blob.is_none() => {
                Some(lurkt_keyfile::load_identity(cert.as_ref(), key.as_ref())?)
            }
            _ => None,
        };
        let info = match (&blob, &identity, &self.origin) {
            (Some(blob), ..) => add(KeySource::Sealed(blob))?,
            (_, _, Origin::Generate { kind, .. }) => add(KeySource::Generate(*kind))?,
            (_, identity, _) => add(KeySource::Pkcs8(
                identity
                    .as_ref()
                    .map_or(&[], |identity| identity.key.pkcs8()),
            ))?,
        };
        let chain = match (&identity, &self.origin) {
            (Some(identity), _) => identity.chain.clone(),
            (_, Origin::Files { cert, .. }) => lurkt_keyfile::load_chain(cert.as_ref(), &info.spki)
                .map_err(|error| failed(&error))?,
            (_, Origin::Generate { kind, .. }) if *kind != info.kind => {
                return Err(failed(&format!("it is of type {}, not {kind}", info.kind)));
            }
            (_, Origin::Generate { hosts, .. }) => {
                vec![x509::self_signed(&info, hosts, call).map_err(|error| failed(&error))?]
            }
        };
        let info =
            change(call, Admin::InstallChain { name, chain }).map_err(|error| failed(&error))?;
        if let Some(file) = sealed.filter(|_| blob.is_none()) {
            let blob = seal(call, name).map_err(|error| failed(&error))?;
            files::create(file, &blob).map_err(|error| failed(&error))?;
        }
        Ok(info)
    }
}

/// A blocking call to a Service.
pub(crate) type Call<'a> = dyn Fn(&Request<'_>) -> Result<Reply, CallError> + 'a;

/// Gives a new Service its keys through `call`, then locks it so that no caller can change them.
pub(crate) fn provision(keys: &[Key], call: &Call<'_>) -> Result<Vec<KeyInfo>, Error> {
    let infos = add_all(keys, call)?;
    call(&Request::Admin(Admin::Lock))?;
    Ok(infos)
}

pub(crate) fn add_all(keys: &[Key], call: &Call<'_>) -> Result<Vec<KeyInfo>, Error> {
    let add = |(key, number): (&Key, usize)| {
        key.add(&key.name.clone().unwrap_or(format!("key-{number}")), call)
    };
    keys.iter().zip(1..).map(add).collect()
}

pub(crate) fn seal(call: &Call<'_>, name: &str) -> Result<Vec<u8>, CallError> {
    match call(&Request::Admin(Admin::Seal { name }))? {
        Reply::Bytes(blob) => Ok(blob.into_vec()),
        _ => Err(CallError::BadReply),
    }
}

fn change(call: &Call<'_>, admin: Admin<'_>) -> Result<KeyInfo, CallError> {
    match call(&Request::Admin(admin))? {
        Reply::Key(info) => Ok(info),
        _ => Err(CallError::BadReply),
    }
}

/// A restarted Service must find the same files after the program changes its directory.
fn absolute(path: &Path) -> OsString {
    std::path::absolute(path)
        .unwrap_or(PathBuf::from(path))
        .into()
}

/// A sealed RSA-4096 key takes under 3 KiB.
const MAX_SEALED: u64 = 64 * 1024;
