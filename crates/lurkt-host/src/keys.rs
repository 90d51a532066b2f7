//! The keys that a Service starts with.

use std::{
    ffi::OsString,
    fmt::Display,
    path::{Path, PathBuf},
};

use lurkt_proto::{
    CallError, KeyInfo, KeyKind, Mode, Reply, Request,
    admin::{Admin, KeySource},
};
use serde::{Deserialize, Serialize};

use crate::{Error, x509};

/// A key for the Service to hold, and where it comes from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Key {
    name: Option<String>,
    mode: Mode,
    origin: Origin,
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
        // A restarted Service must find the same files after the program changes its directory.
        let absolute = |path: &Path| {
            std::path::absolute(path)
                .unwrap_or(PathBuf::from(path))
                .into()
        };
        Self::new(Origin::Files {
            cert: absolute(cert.as_ref()),
            key: absolute(key.as_ref()),
        })
    }

    /// A key made inside the Service, with a self-signed certificate for these DNS names and IP
    /// addresses. It is never stored, so a restarted Service makes another.
    pub fn generate(kind: KeyKind, hosts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let hosts = hosts.into_iter().map(Into::into).collect();
        Self::new(Origin::Generate { kind, hosts })
    }

    /// Sets how much of each handshake the Service keeps from the Engine. The default keeps most.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = mode;
        self
    }

    /// Names the key. The default is `key-1` for the first, `key-2` for the second, and so on.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    fn new(origin: Origin) -> Self {
        Self {
            name: None,
            mode: Mode::default(),
            origin,
        }
    }

    fn add(&self, name: &str, call: &Call<'_>) -> Result<KeyInfo, Error> {
        let failed = |cause: &dyn Display| Error::Key {
            key: name.to_owned(),
            cause: cause.to_string(),
        };
        let change = |admin| match call(&Request::Admin(admin)) {
            Ok(Reply::Key(info)) => Ok(info),
            Ok(_) => Err(failed(&CallError::BadReply)),
            Err(error) => Err(failed(&error)),
        };
        let mode = self.mode;
        match &self.origin {
            Origin::Files { cert, key } => {
                let identity = lurkt_keyfile::load_identity(cert.as_ref(), key.as_ref())?;
                let source = KeySource::Pkcs8(identity.key.pkcs8());
                let chain = identity.chain.clone();
                change(Admin::AddKey {
                    name,
                    mode,
                    source,
                    chain,
                })
            }
            Origin::Generate { kind, hosts } => {
                let source = KeySource::Generate(*kind);
                let info = change(Admin::AddKey {
                    name,
                    mode,
                    source,
                    chain: Vec::new(),
                })?;
                let certificate =
                    x509::self_signed(&info, hosts, call).map_err(|error| failed(&error))?;
                change(Admin::InstallChain {
                    name,
                    chain: vec![certificate],
                })
            }
        }
    }
}

/// A blocking call to a Service.
pub(crate) type Call<'a> = dyn Fn(&Request<'_>) -> Result<Reply, CallError> + 'a;

/// Gives a new Service its keys through `call`, then locks it so that no caller can change them.
pub fn provision(keys: &[Key], call: &Call<'_>) -> Result<Vec<KeyInfo>, Error> {
    let add = |(key, number): (&Key, usize)| {
        key.add(&key.name.clone().unwrap_or(format!("key-{number}")), call)
    };
    let infos = keys.iter().zip(1..).map(add).collect::<Result<_, _>>()?;
    call(&Request::Admin(Admin::Lock))?;
    Ok(infos)
}
