//! The sites of one configuration, by name.

mod builder;
mod links;
mod tenants;

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use hyper::header::HeaderValue;
use lurkt::Acceptor;

pub(crate) use self::builder::Builder;
use self::links::Link;
use crate::{
    cache::{Cache, Realm},
    metrics::Counters,
    origin::Origin,
    tunnel::TcpOrigin,
    waf::{RuleSets, Waf},
};

#[derive(Default)]
pub(crate) struct Sites {
    pub(crate) all: Vec<Arc<Site>>,
    /// Each tenant's cache.
    pub(crate) caches: HashMap<String, Cache>,
    /// By the name of the credential.
    pub(crate) services: HashMap<PathBuf, Link>,
    /// The most connections of one client, and the most requests.
    pub(crate) client_limit: usize,
    pub(crate) rule_sets: RuleSets,
    /// As [`crate::config::Name`] has them. The site of all other names has the empty one.
    by_name: HashMap<String, Arc<Site>>,
}

/// What a cache hit reads comes first, so that it lies together.
#[repr(C)]
pub(crate) struct Site {
    pub(crate) counters: Arc<Counters>,
    pub(crate) backend: Backend,
    /// Its first name, for logs.
    pub(crate) label: Arc<str>,
    pub(crate) acceptor: Acceptor,
    /// Whose certificates vouch for it: the credential, and the key if it has one of its own.
    pub(crate) signer: (PathBuf, Option<String>),
    /// How long a client may make no progress.
    pub(crate) idle_timeout: Duration,
    /// The same for a WebSocket or TCP connection.
    pub(crate) tunnel_timeout: Duration,
    /// The most connections, and the most requests.
    pub(crate) limit: usize,
}

pub(crate) enum Backend {
    Http(Http),
    Tcp(TcpOrigin),
}

pub(crate) struct Http {
    pub(crate) origin: Origin,
    /// What the origin is given as `Host`, if not the client's.
    pub(crate) host: Option<HeaderValue>,
    pub(crate) cache: Option<Cache>,
    pub(crate) waf: Option<Box<Waf>>,
    pub(crate) realm: Realm,
}

impl Sites {
    /// The site of a name in lower case. An exact name wins over a wildcard, which is for one label.
    pub(crate) fn find(&self, name: &str) -> Option<&Arc<Site>> {
        let parent = name.find('.').map_or("", |dot| &name[dot..]);
        let mut sites = [name, parent, ""].into_iter();
        sites.find_map(|name| self.by_name.get(name))
    }
}
