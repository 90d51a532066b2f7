//! Where replicas share their state.

use std::{
    fmt,
    net::Ipv6Addr,
    path::{self, PathBuf},
    str::FromStr,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::Error;

/// The etcd cluster through which replicas share their state. It needs the feature `etcd`.
///
/// The files are read again for each connection, so they can be renewed while the server runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Store {
    /// Its members, and the fleet's prefix.
    pub url: StoreUrl,
    /// The authorities of etcd's certificates, as PEM. It turns TLS on. The default is the system's.
    pub ca: Option<PathBuf>,
    /// A client certificate, as PEM. It turns TLS on.
    pub cert: Option<PathBuf>,
    /// That certificate's key, as PEM.
    pub key: Option<PathBuf>,
    /// The password of the user in the URL, as one line.
    pub password_file: Option<PathBuf>,
    /// The name under which this replica founds or joins a fleet. The default is the machine's.
    #[serde(skip)]
    pub name: Option<String>,
    /// For how long the replica serves Engines after the store has last confirmed that it knows
    /// every change. It is at least a second, and the default is 5 minutes.
    pub max_stale: Duration,
}

impl Store {
    /// The store at `url`, with every default.
    pub fn new(url: StoreUrl) -> Self {
        Self {
            url,
            ca: None,
            cert: None,
            key: None,
            password_file: None,
            name: None,
            max_stale: Duration::from_secs(300),
        }
    }

    pub(crate) fn uses_tls(&self) -> bool {
        self.url.tls || self.ca.is_some() || self.cert.is_some()
    }

    /// The same with absolute paths, which a folder can remember, unless it contradicts itself.
    pub(crate) fn checked(&self) -> Result<Self, Error> {
        let fault = if self.cert.is_some() != self.key.is_some() {
            "give both a client certificate for the store and its key, or neither"
        } else if self.url.user.is_some() != self.password_file.is_some() {
            "give both a user in the store's address (etcd://USER@...) and a password file, or neither"
        } else if self.password_file.is_some() && !self.uses_tls() {
            "the store's password would cross the network in the clear; use etcds://, or give the store's CA"
        } else if !(1..=u32::MAX.into()).contains(&self.max_stale.as_secs()) {
            "the time that a replica may serve without its store is out of range; choose from a second to 100 years"
        } else {
            let absolute = |file: &Option<PathBuf>| {
                let absolute = |file: &PathBuf| path::absolute(file).map_err(Error::file(file));
                file.as_ref().map(absolute).transpose()
            };
            return Ok(Self {
                ca: absolute(&self.ca)?,
                cert: absolute(&self.cert)?,
                key: absolute(&self.key)?,
                password_file: absolute(&self.password_file)?,
                ..self.clone()
            });
        };
        Err(Error::Options(fault))
    }
}

/// `etcd://[USER@]HOST[:PORT][,HOST[:PORT]...]/PREFIX`, or `etcds://` for TLS. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct StoreUrl {
    pub(crate) tls: bool,
    pub(crate) user: Option<String>,
    /// Hosts and ports. An IPv6 address has its brackets.
    pub(crate) members: Vec<(String, u16)>,
    /// Without a slash at either end.
    pub(crate) prefix: String,
}

impl FromStr for StoreUrl {
    type Err = Error;

    /// No error repeats the text, which may hold a password.
    fn from_str(text: &str) -> Result<Self, Error> {
        let (tls, rest) = match text.split_once("://") {
            Some(("etcd", rest)) => (false, rest),
            Some(("etcds", rest)) => (true, rest),
            _ => return Err(Error::Options(FORM)),
        };
        let (user, rest) = match rest.rsplit_once('@') {
            Some((user, _)) if user.contains(':') => return Err(Error::Options(PASSWORD)),
            Some((user, rest)) => (Some(user), rest),
            None => (None, rest),
        };
        let (members, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let prefix = prefix.trim_end_matches('/');
        let members: Option<_> = members.split(',').map(member).collect();
        let valid = user.is_none_or(is_plain) && prefix.split('/').all(is_plain);
        Ok(Self {
            tls,
            user: user.map(Into::into),
            members: members.filter(|_| valid).ok_or(Error::Options(FORM))?,
            prefix: prefix.into(),
        })
    }
}

impl fmt::Display for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.tls { "etcds://" } else { "etcd://" })?;
        if let Some(user) = &self.user {
            write!(f, "{user}@")?;
        }
        for (index, (host, port)) in self.members.iter().enumerate() {
            write!(f, "{}{host}:{port}", if index == 0 { "" } else { "," })?;
        }
        write!(f, "/{}", self.prefix)
    }
}

impl TryFrom<String> for StoreUrl {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<StoreUrl> for String {
    fn from(url: StoreUrl) -> Self {
        url.to_string()
    }
}

fn member(text: &str) -> Option<(String, u16)> {
    let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok().filter(|port| *port != 0)?),
        None => (text, 2379),
    };
    let literal = host.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    let valid = is_plain(host) || literal.is_some_and(|it| it.parse::<Ipv6Addr>().is_ok());
    valid.then(|| (host.into(), port))
}

fn is_plain(word: &str) -> bool {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    !word.is_empty() && word.bytes().all(plain)
}

const FORM: &str = "write the store as etcd://[USER@]HOST[:PORT][,HOST[:PORT]...]/PREFIX, or etcds://... for TLS, with names of letters, digits and `._-`";
const PASSWORD: &str = "others can see a password in the store's address; leave only the user, and give a password file";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_completed_or_refused() {
        let url: StoreUrl = "etcds://me@a,[::1],[::2]:7/x/y/".parse().unwrap();
        assert_eq!(url.to_string(), "etcds://me@a:2379,[::1]:2379,[::2]:7/x/y");
        for bad in [
            "http://a/x",
            "etcd://a",
            "etcd://a/",
            "etcd:///x",
            "etcd://a,/x",
            "etcd://a:0/x",
            "etcd://a:65536/x",
            "etcd://::1/x",
            "etcd://@a/x",
            "etcd://a//x",
            "etcd://a/x?password=hunter2",
            "etcd://me:hunter2@a/x",
        ] {
            let error = bad.parse::<StoreUrl>().unwrap_err();
            assert!(!error.to_string().contains("hunter2"));
        }
    }

    #[test]
    fn a_password_needs_tls() {
        let store = |url: &str| Store {
            password_file: Some("password".into()),
            ..Store::new(url.parse().unwrap())
        };
        assert!(store("etcd://me@a/x").checked().is_err());
        assert!(store("etcds://me@a/x").checked().is_ok());
    }

    #[test]
    fn what_parses_is_written_so_that_it_parses_to_the_same() {
        let pieces = ["a", "b.c", ":", "7", ",", "/", "/p", "@", "[::1]", "]", "é"];
        let (mut random, mut parsed) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let rest = (0..random.usize(..8)).map(|_| pieces[random.usize(..pieces.len())]);
            if let Ok(url) = format!("etcd://{}", String::from_iter(rest)).parse::<StoreUrl>() {
                assert_eq!(url.to_string().parse::<StoreUrl>().unwrap(), url);
                parsed += 1;
            }
        }
        assert!(parsed > 100);
    }
}
