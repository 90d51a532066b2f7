//! Which site a connection's request is for.

use std::sync::{Arc, Mutex, Weak};

use arc_swap::ArcSwap;
use hyper::{StatusCode, http::uri::Authority};
use rustls::{pki_types::ServerName, sign::CertifiedKey};

use crate::{
    config::host_name,
    lock,
    sites::{Site, Sites},
};

/// What a connection's handshake entitles it to.
pub(crate) struct Router {
    /// Empty if the client gave none.
    server_name: String,
    certificate: Arc<CertifiedKey>,
    last: Mutex<Option<Routed>>,
}

/// A host, and the site that it has in one configuration.
struct Routed {
    host: Authority,
    /// This keeps the address from being used again, and nothing else.
    sites: Weak<Sites>,
    site: Arc<Site>,
}

impl Router {
    pub(crate) fn new(server_name: String, certificate: Arc<CertifiedKey>) -> Self {
        Self {
            server_name,
            certificate,
            last: Mutex::default(),
        }
    }

    /// The site for a request, by today's configuration. `own` is the site of the handshake.
    ///
    /// A connection serves a host only if its certificate is for that host, and is the one that the
    /// host's own site would show. The name in the handshake may also have moved to another key of
    /// the same credential.
    pub(crate) fn route(
        &self,
        sites: &ArcSwap<Sites>,
        own: &Arc<Site>,
        host: &Authority,
    ) -> Result<Arc<Site>, StatusCode> {
        let (sites, mut last) = (sites.load(), lock(&self.last));
        if let Some(last) = &*last
            && last.sites.as_ptr() == Arc::as_ptr(&sites)
            && last.host == *host
        {
            return Ok(last.site.clone());
        }
        let name = host_name(host).ok_or(StatusCode::BAD_REQUEST)?;
        let text = name.to_str().to_ascii_lowercase();
        let named = self.server_name == text;
        let site = sites.find(&text).filter(|it| {
            Arc::ptr_eq(it, own)
                || it.signer == own.signer
                || (named && it.signer.0 == own.signer.0)
        });
        let site = site.filter(|_| covers(&self.certificate, &name));
        let site = site.ok_or(StatusCode::MISDIRECTED_REQUEST)?;
        *last = Some(Routed {
            host: host.clone(),
            sites: Arc::downgrade(&sites),
            site: site.clone(),
        });
        Ok(site.clone())
    }
}

/// Whether a key's certificate is for a host.
pub(crate) fn covers(key: &CertifiedKey, host: &ServerName<'_>) -> bool {
    let leaf = key.cert.first().map(webpki::EndEntityCert::try_from);
    matches!(leaf, Some(Ok(leaf)) if leaf.verify_is_valid_for_subject_name(host).is_ok())
}
