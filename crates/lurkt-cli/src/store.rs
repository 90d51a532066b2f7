//! The flags, and the config's table, that say how a replica reaches its store.

use std::{path::PathBuf, str::FromStr, time::Duration};

use clap::Args;
use lurkt_server::{Store, StoreUrl};
use serde::{Deserialize, Serialize};

use crate::{
    config::parsed,
    duration,
    error::{Exit, Result},
};

/// A choice of store, which may leave parts open.
#[derive(Args, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct StoreChoice {
    /// Share the state through etcd[s]://[USER@]HOST[:PORT][,HOST[:PORT]...]/PREFIX [default: as last time]
    #[arg(long = "store", value_name = "URL", value_parser = Quietly)]
    #[serde(deserialize_with = "parsed")]
    url: Option<StoreUrl>,
    /// The certificates that vouch for the store [default: the system's roots]
    #[arg(long = "store-ca", value_name = "FILE")]
    ca: Option<PathBuf>,
    /// A client certificate for the store
    #[arg(long = "store-cert", value_name = "FILE")]
    cert: Option<PathBuf>,
    /// That certificate's private key
    #[arg(long = "store-key", value_name = "FILE")]
    key: Option<PathBuf>,
    /// A file with the password of the user in the store's URL
    #[arg(long = "store-password-file", value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// The name under which this replica founds or joins a fleet [default: the machine's]
    #[arg(long, value_name = "NAME")]
    replica_name: Option<String>,
    /// For how long this replica serves when cut off from the store [default: as last time, at first 5m]
    #[arg(long, value_name = "DURATION")]
    #[serde(deserialize_with = "parsed")]
    max_stale: Option<Bound>,
}

impl StoreChoice {
    /// Takes what is open from `fallback`.
    pub(crate) fn or(self, fallback: Self) -> Self {
        Self {
            url: self.url.or(fallback.url),
            ca: self.ca.or(fallback.ca),
            cert: self.cert.or(fallback.cert),
            key: self.key.or(fallback.key),
            password_file: self.password_file.or(fallback.password_file),
            replica_name: self.replica_name.or(fallback.replica_name),
            max_stale: self.max_stale.or(fallback.max_stale),
        }
    }

    pub(crate) fn files(&mut self) -> [&mut Option<PathBuf>; 4] {
        [
            &mut self.ca,
            &mut self.cert,
            &mut self.key,
            &mut self.password_file,
        ]
    }

    /// The store, if there is one. What is open is as in the `last` one, but that one's files are
    /// never shown to another URL.
    pub(crate) fn store(self, last: Option<&Store>) -> Result<Option<Store>> {
        let base = match (self.url.clone(), last) {
            (None, None) if self == Self::default() => return Ok(None),
            (None, None) => {
                return Err(Exit::Usage.because("a replica's settings need --store URL"));
            }
            (Some(url), None) => Store::new(url),
            (Some(url), Some(last)) if url != last.url => Store {
                max_stale: last.max_stale,
                ..Store::new(url)
            },
            (_, Some(last)) => last.clone(),
        };
        Ok(Some(Store {
            url: base.url,
            ca: self.ca.or(base.ca),
            cert: self.cert.or(base.cert),
            key: self.key.or(base.key),
            password_file: self.password_file.or(base.password_file),
            name: self.replica_name.or(base.name),
            max_stale: (self.max_stale).map_or(base.max_stale, |it| it.0),
        }))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Bound(Duration);

impl FromStr for Bound {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let seconds = duration::parse(text).ok_or("write a time such as 30s, 5m or 2h")?;
        Ok(Self(Duration::from_secs(seconds.get().into())))
    }
}

/// A folder's store, as the commands print it.
#[derive(Serialize)]
pub(crate) struct Remembered {
    url: String,
    max_stale: u64,
}

impl Remembered {
    pub(crate) fn of(store: &Store) -> Self {
        Self {
            url: store.url.to_string(),
            max_stale: store.max_stale.as_secs(),
        }
    }

    pub(crate) fn line(&self) -> String {
        let Self { url, max_stale } = self;
        format!("Store: {url}, without which this replica serves for {max_stale} s")
    }
}

/// Parses a URL without repeating a bad one, which may hold a password.
#[derive(Clone)]
struct Quietly;

impl clap::builder::TypedValueParser for Quietly {
    type Value = StoreUrl;

    fn parse_ref(
        &self,
        _: &clap::Command,
        _: Option<&clap::Arg>,
        text: &std::ffi::OsStr,
    ) -> std::result::Result<StoreUrl, clap::Error> {
        text.to_string_lossy().parse().map_err(|error| {
            let kind = clap::error::ErrorKind::ValueValidation;
            clap::Error::raw(kind, format!("--store: {error}\n"))
        })
    }
}
