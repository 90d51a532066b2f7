//! Picks one of the Service's keys by server name and signature scheme.

use std::{collections::HashMap, sync::Arc};

use lurkt_proto::{KeyInfo, Scheme, Suite};
use rustls::{
    pki_types::CertificateDer,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::hooks::{HeldKey, held};

/// The Service's keys as rustls takes them, and a resolver over their certificates' names.
///
/// An exact name wins over a wildcard, and among the keys that the client can verify an
/// elliptic-curve key wins over RSA. Other names, and no name, get the first key's site.
#[derive(Debug, Default)]
pub struct Certificates {
    by_key: HashMap<String, Arc<CertifiedKey>>,
    by_host: HashMap<String, Vec<Arc<CertifiedKey>>>,
    fallback: Vec<Arc<CertifiedKey>>,
}

impl Certificates {
    /// Indexes the keys that have a certificate. `ocsp` gives the response to staple for a key.
    pub fn new(keys: &[KeyInfo], ocsp: impl Fn(&KeyInfo) -> Option<Vec<u8>>) -> Self {
        let mut index = Self::default();
        let mut first_site = None;
        for info in keys.iter().filter(|info| !info.chain.is_empty()) {
            let key = Arc::new(CertifiedKey {
                cert: info
                    .chain
                    .iter()
                    .cloned()
                    .map(CertificateDer::from)
                    .collect(),
                key: Arc::new(HeldKey(Arc::new(info.clone()))),
                ocsp: ocsp(info),
            });
            let hosts = hosts(&key.cert[0]);
            if hosts.first()
                == first_site
                    .get_or_insert_with(|| hosts.first().cloned())
                    .as_ref()
            {
                index.fallback.push(key.clone());
            }
            for host in hosts {
                index.by_host.entry(host).or_default().push(key.clone());
            }
            index.by_key.insert(info.name.clone(), key);
        }
        for keys in index.by_host.values_mut().chain([&mut index.fallback]) {
            keys.sort_by_key(|key| key.key.algorithm() == rustls::SignatureAlgorithm::RSA);
        }
        index
    }

    /// The key of this name, for a resolver of one's own.
    pub fn get(&self, name: &str) -> Option<Arc<CertifiedKey>> {
        self.by_key.get(name).cloned()
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let host = hello
            .server_name()
            .unwrap_or_default()
            .trim_end_matches('.');
        let named = |host: &str| self.by_host.get(host).into_iter().flatten();
        let parent = host.find('.').map_or("", |dot| &host[dot..]);
        let mut keys = named(host).chain(named(parent)).peekable();
        let tls13 = hello
            .cipher_suites()
            .iter()
            .any(|suite| Suite::from_code((*suite).into()).is_some());
        // rustls lists the PKCS#1 schemes here even though TLS 1.3 cannot sign with them.
        let verifies = |scheme: &Scheme| hello.signature_schemes().contains(&scheme.code().into());
        let usable = |key: &&Arc<CertifiedKey>| {
            held(&*key.key).is_some_and(|info| {
                let older = !tls13 && verifies(&info.kind.x509_scheme());
                (tls13 || info.tls12) && (older || info.kind.schemes().iter().any(verifies))
            })
        };
        // With no usable key, rustls tells the client that no scheme is in common.
        match keys.peek().copied() {
            Some(first) => keys.find(usable).or(Some(first)),
            None => self.fallback.iter().find(usable).or(self.fallback.first()),
        }
        .cloned()
    }
}

/// The DNS names in a certificate, sorted, with `*.example.com` as `.example.com`.
fn hosts(leaf: &CertificateDer<'_>) -> Vec<String> {
    let Ok(leaf) = webpki::EndEntityCert::try_from(leaf) else {
        return Vec::new();
    };
    let host = |name: &str| name.trim_start_matches('*').to_ascii_lowercase();
    let mut hosts: Vec<_> = leaf.valid_dns_names().map(host).collect();
    hosts.sort();
    hosts
}
