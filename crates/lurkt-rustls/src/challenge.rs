//! ACME's TLS-ALPN-01 challenge (RFC 8737), which is answered apart from the user's config.

use std::{fmt, sync::Arc};

use lurkt_proto::KeyInfo;
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    server::{ClientHello, NoServerSessionStorage, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::{Channel, hooks::HeldKey};

/// A config that serves challenge certificates alone, asks for none, and never resumes.
pub(crate) fn config(
    provider: Arc<CryptoProvider>,
    channel: Arc<dyn Channel>,
) -> Result<ServerConfig, rustls::Error> {
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(Resolver(channel)));
    config.alpn_protocols = vec![PROTOCOL.to_vec()];
    config.session_storage = Arc::new(NoServerSessionStorage {});
    (config.send_tls13_tickets, config.max_tls13_tickets) = (0, 0);
    Ok(config)
}

/// The key and certificate that answer `hello`, if it is a validation of a challenged name.
pub(crate) fn find(channel: &dyn Channel, hello: &ClientHello<'_>) -> Option<(KeyInfo, Vec<u8>)> {
    // A validation offers this protocol and no other (RFC 8737, 3).
    if !hello.alpn()?.eq([PROTOCOL]) {
        return None;
    }
    channel.challenge(hello.server_name()?)
}

struct Resolver(Arc<dyn Channel>);

impl ResolvesServerCert for Resolver {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let (key, certificate) = find(&*self.0, &hello)?;
        let key = Arc::new(HeldKey(Arc::new(key)));
        Some(Arc::new(CertifiedKey::new(vec![certificate.into()], key)))
    }
}

impl fmt::Debug for Resolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resolver").finish_non_exhaustive()
    }
}

const PROTOCOL: &[u8] = b"acme-tls/1";
