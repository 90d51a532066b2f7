//! Lurkt and stock rustls behind one interface.

use std::{io, sync::Arc};

use lurkt::Service;
use lurkt_crypto::Backend;
use lurkt_testkit::{Authority, Identity, TestHost};
use rustls::{
    ServerConfig,
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::{Case, Handshake, Library, SERVER_NAME, Server};

/// A case's server with its key loaded. Its acceptors take each other's tickets.
pub(crate) struct Site {
    config: ServerConfig,
    keeper: Keeper,
    /// An isolated Service reads the files again if it restarts.
    _identity: Option<Identity>,
}

/// Who has the key, and how connections reach it.
enum Keeper {
    Local,
    Acceptor(Service),
    Plain(Service),
}

impl Site {
    pub(crate) fn new(case: Case) -> Self {
        let identity = Authority::shared().issue(case.suite.key, &[SERVER_NAME]);
        let backend = match case.server.library() {
            Library::AwsLc => Backend::aws_lc_rs(),
            Library::Ring => Backend::ring(),
        };
        let start = |host: TestHost, mode| {
            host.builder()
                .key(identity.key().mode(mode))
                .start()
                .and_then(|service| service.with_base_provider(backend.provider()))
                .expect("the Service starts")
        };
        let keeper = match case.server {
            Server::Stock(_) => Keeper::Local,
            Server::Acceptor(host, mode) => Keeper::Acceptor(start(host, mode)),
            Server::Plain(host, mode) => Keeper::Plain(start(host, mode)),
        };
        let config = match &keeper {
            Keeper::Local => ServerConfig::builder_with_provider(backend.provider().clone())
                .with_safe_default_protocol_versions()
                .expect("the library has TLS 1.3")
                .with_no_client_auth()
                .with_cert_resolver(local_key(&backend, &identity)),
            Keeper::Acceptor(service) | Keeper::Plain(service) => lurkt_config(service),
        };
        Self {
            config,
            keeper,
            _identity: Some(identity),
        }
    }

    /// A site whose Service is already running, and has the key.
    #[cfg(target_os = "linux")]
    pub(crate) fn on(service: Service) -> Self {
        Self {
            config: lurkt_config(&service),
            keeper: Keeper::Acceptor(service),
            _identity: None,
        }
    }

    /// An acceptor that sends as many tickets as `handshake` calls for.
    pub(crate) fn acceptor(&self, handshake: Handshake) -> Acceptor {
        let mut config = self.config.clone();
        config.send_tls13_tickets = handshake.tickets();
        match &self.keeper {
            Keeper::Local => Ok(Acceptor::Stock(Arc::new(config).into())),
            Keeper::Acceptor(service) => service.acceptor(config).map(Acceptor::Lurkt),
            Keeper::Plain(service) => service
                .plain_config(config)
                .map(|config| Acceptor::Stock(config.into())),
        }
        .expect("lurkt takes the config")
    }
}

#[derive(Clone)]
pub(crate) enum Acceptor {
    Stock(TlsAcceptor),
    Lurkt(lurkt::Acceptor),
}

impl Acceptor {
    pub(crate) async fn accept<IO>(&self, io: IO) -> io::Result<TlsStream<IO>>
    where
        IO: AsyncRead + AsyncWrite + Unpin,
    {
        match self {
            Self::Stock(acceptor) => acceptor.accept(io).await,
            Self::Lurkt(acceptor) => acceptor.accept(io).await.map_err(io::Error::other),
        }
    }
}

pub(crate) fn lurkt_config(service: &Service) -> ServerConfig {
    let builder = service.config_builder().with_no_client_auth();
    builder.with_cert_resolver(service.resolver())
}

/// What `with_single_cert` makes, but loaded by `backend`, which also knows Ed448.
fn local_key(backend: &Backend, identity: &Identity) -> Arc<SingleCertAndKey> {
    let key = backend
        .load(&identity.pkcs8)
        .expect("the library takes the key");
    Arc::new(CertifiedKey::new(identity.chain.clone(), key.signer().clone()).into())
}
