//! The Service's certificates as they are now, with the OCSP responses to staple.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex, PoisonError},
};

use arc_swap::{ArcSwap, Guard};
use lurkt_host::Host;
use lurkt_proto::KeyInfo;
use lurkt_rustls::Certificates;
use rustls::{
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::Error;

pub(crate) struct Directory {
    host: Arc<dyn Host>,
    index: ArcSwap<Index>,
    /// By the leaf certificate that they are about, so that none outlives a renewal.
    staples: Mutex<HashMap<Vec<u8>, Vec<u8>>>,
}

#[derive(Default)]
struct Index {
    keys: Arc<Vec<KeyInfo>>,
    certificates: Certificates,
}

impl Directory {
    pub(crate) fn new(host: Arc<dyn Host>) -> Self {
        let directory = Self {
            host,
            index: ArcSwap::default(),
            staples: Mutex::default(),
        };
        directory.current();
        directory
    }

    pub(crate) fn get(&self, name: &str) -> Option<Arc<CertifiedKey>> {
        self.current().certificates.get(name)
    }

    pub(crate) fn staple(&self, name: &str, response: Vec<u8>) -> Result<(), Error> {
        let key = self
            .get(name)
            .ok_or_else(|| Error::UnknownKey(name.to_owned()))?;
        let mut staples = self.staples.lock().unwrap_or_else(PoisonError::into_inner);
        staples.insert(key.cert[0].to_vec(), response);
        self.rebuild(&mut staples);
        Ok(())
    }

    fn current(&self) -> Guard<Arc<Index>> {
        let stale = || !Arc::ptr_eq(&self.index.load().keys, &self.host.keys());
        // While one thread rebuilds, the others go on with the old index.
        if stale()
            && let Ok(mut staples) = self.staples.try_lock()
            && stale()
        {
            self.rebuild(&mut staples);
        }
        self.index.load()
    }

    fn rebuild(&self, staples: &mut HashMap<Vec<u8>, Vec<u8>>) {
        let keys = self.host.keys();
        let leaves = keys.iter().filter_map(|key| key.chain.first());
        *staples = leaves
            .filter_map(|leaf| staples.remove_entry(leaf))
            .collect();
        let staple = |key: &KeyInfo| {
            staples
                .get(key.chain.first()?)
                .filter(|der| !der.is_empty())
                .cloned()
        };
        let certificates = Certificates::new(&keys, staple);
        self.index.store(Arc::new(Index { keys, certificates }));
    }
}

impl ResolvesServerCert for Directory {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.current().certificates.resolve(hello)
    }
}

impl fmt::Debug for Directory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Directory").finish_non_exhaustive()
    }
}

/// Resolves to the key of one name.
#[derive(Debug)]
pub(crate) struct OneKey(pub(crate) Arc<Directory>, pub(crate) String);

impl ResolvesServerCert for OneKey {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.get(&self.1)
    }
}
