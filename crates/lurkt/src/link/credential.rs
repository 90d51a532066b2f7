//! The file that tells a member where its Service is, how to know it, and how to be known.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

use lurkt_proto::link::PublicKey;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::{Address, Identity, format_key, parse_key};

/// All that an Engine or administrator needs to reach its Service.
#[derive(Clone, Debug)]
pub struct Credential {
    /// Where the Service is, in order of preference.
    pub addresses: Vec<Address>,
    /// The Service's key.
    pub service: PublicKey,
    /// The member's own key.
    pub identity: Identity,
}

/// Where a credential file has the member's private key.
#[derive(Clone, Copy, Debug)]
pub enum PrivateHalf<'a> {
    /// In the file itself.
    Inline(&'a Identity),
    /// In another file, which holds 64 hexadecimal digits. A relative path starts beside the credential.
    File(&'a Path),
}

/// A credential file that cannot be used. It never shows the file's content.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct CredentialError {
    path: PathBuf,
    problem: String,
}

impl Credential {
    /// Reads a file that `lurkt engine add` wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, CredentialError> {
        let path = path.as_ref();
        let text = read(path)?;
        // Only the line is given: the parser's own message could quote the private key.
        let malformed = |error: toml::de::Error| {
            let line = text
                .get(..error.span().map_or(0, |span| span.start))
                .unwrap_or_default()
                .split('\n')
                .count();
            problem(
                path,
                format!(
                    "line {line} is not that of a credential; use the file that `lurkt engine add` wrote"
                ),
            )
        };
        let Version { version } = toml::from_str(&text).map_err(malformed)?;
        if version != VERSION {
            return Err(problem(
                path,
                format!("it is of version {version}; upgrade lurkt"),
            ));
        }
        let file: File = toml::from_str(&text).map_err(malformed)?;
        let identity = match (&file.private_key, &file.private_key_file) {
            (Some(key), None) => key
                .parse()
                .map_err(|error| problem(path, format!("private_key: {error}")))?,
            (None, Some(name)) if parse_key(&name.to_string_lossy()).is_ok() => {
                return Err(problem(
                    path,
                    "private_key_file holds a key, not a file's name; rename it to private_key",
                ));
            }
            (None, Some(name)) => {
                let path = path.parent().unwrap_or(path).join(name);
                read(&path)?.parse().map_err(|error| {
                    problem(
                        &path,
                        format!("{error}; use the file that `lurkt keygen` wrote"),
                    )
                })?
            }
            _ => {
                return Err(problem(
                    path,
                    "it needs one of private_key and private_key_file",
                ));
            }
        };
        let address = |(text, number): (&String, usize)| {
            let advice = "write HOST:PORT, [IPV6]:PORT or unix:/PATH";
            let bad = |_| {
                problem(
                    path,
                    format!("entry {number} of `addresses` is not an address; {advice}"),
                )
            };
            text.parse().map_err(bad)
        };
        let addresses = file.addresses.iter().zip(1..).map(address);
        let addresses = addresses.collect::<Result<Vec<_>, _>>()?;
        if addresses.is_empty() {
            return Err(problem(path, "it has no address; add one to `addresses`"));
        }
        let service = parse_key(&file.service_key)
            .map_err(|error| problem(path, format!("service_key: {error}")))?;
        Ok(Self {
            addresses,
            service,
            identity,
        })
    }

    /// The text of a credential file. It fails if a path is not UTF-8.
    pub fn text(
        addresses: &[Address],
        service: PublicKey,
        private: PrivateHalf<'_>,
    ) -> std::io::Result<Zeroizing<String>> {
        let (private_key, private_key_file) = match private {
            PrivateHalf::Inline(identity) => (Some(identity.expose()), None),
            PrivateHalf::File(path) => (None, Some(path.to_owned())),
        };
        let file = File {
            version: VERSION,
            addresses: addresses.iter().map(Address::to_string).collect(),
            service_key: format_key(service),
            private_key,
            private_key_file,
        };
        toml::to_string(&file)
            .map(Zeroizing::new)
            .map_err(std::io::Error::other)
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
    addresses: Vec<String>,
    service_key: String,
    private_key: Option<Zeroizing<String>>,
    private_key_file: Option<PathBuf>,
}

fn read(path: &Path) -> Result<Zeroizing<String>, CredentialError> {
    let bytes =
        lurkt_host::files::read_if_present(path, MAX_FILE).map_err(|error| problem(path, error))?;
    let bytes = Zeroizing::new(bytes.ok_or_else(|| problem(path, "there is no such file"))?);
    Ok(Zeroizing::new(
        encoding_rs::UTF_8.decode(&bytes).0.into_owned(),
    ))
}

fn problem(path: &Path, problem: impl Display) -> CredentialError {
    CredentialError {
        path: path.to_owned(),
        problem: problem.to_string(),
    }
}

const VERSION: u32 = 1;
const MAX_FILE: u64 = 64 * 1024;
