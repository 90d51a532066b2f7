//! The handle through which a server uses its Crypto Service.

use std::{fmt, path::Path, sync::Arc, time::Duration};

use lurkt_host::{Host, Key, Protection};
use lurkt_proto::{CallError, KeyInfo, Reply, Request, attest::Ask};
use lurkt_rustls::{Channel, ConfigError, Engine};
use rustls::{
    ConfigBuilder, ServerConfig, WantsVerifier, crypto::CryptoProvider, server::ResolvesServerCert,
    sign::CertifiedKey,
};

use crate::{
    Acceptor, Builder, Error,
    attest::{self, Root},
    builder::default_provider,
    directory::{Directory, OneKey},
    self_test,
};

/// A running Crypto Service. It stops when its clones, configs and acceptors are all dropped.
#[derive(Clone)]
pub struct Service {
    host: Arc<dyn Host>,
    directory: Arc<Directory>,
    provider: Arc<CryptoProvider>,
}

impl Service {
    /// Starts an isolated Service with one key, in active mode. Only its process opens the files.
    pub fn load(cert: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self, Error> {
        Self::builder().key(Key::files(cert, key)).start()
    }

    /// Uses a Service that `lurkt serve` runs, given the file that `lurkt engine add` wrote.
    ///
    /// It blocks until the Service has listed its keys. New keys and certificates are picked up
    /// within a second, and a lost link is opened again.
    #[cfg(feature = "remote")]
    pub fn remote(credential: impl AsRef<Path>) -> Result<Self, Error> {
        crate::Remote::new(crate::link::Credential::load(credential)?).start()
    }

    /// Sets up a Service with several keys, or another host or mode.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Uses a Service that runs on a host of one's own making.
    pub fn on(host: Arc<dyn Host>) -> Self {
        Self {
            directory: Arc::new(Directory::new(host.clone())),
            provider: Arc::new(lurkt_rustls::provider(&default_provider())),
            host,
        }
    }

    /// Sets the library that protects the records and verifies clients, and so the suites and
    /// groups on offer. The default is the process's default provider, or else aws-lc-rs.
    pub fn with_base_provider(mut self, base: &CryptoProvider) -> Result<Self, Error> {
        self.provider = Arc::new(lurkt_rustls::provider(base));
        let versions = ServerConfig::builder_with_provider(self.provider())
            .with_protocol_versions(&[&rustls::version::TLS13]);
        versions.map_err(ConfigError::from)?;
        Ok(self)
    }

    /// What keeps the keys from this process.
    pub fn protection(&self) -> Protection {
        self.host.protection()
    }

    /// Whether the Service serves this Engine now, for a health check. It costs one call, and
    /// fails as a handshake would.
    pub async fn ping(&self) -> Result<(), CallError> {
        let request = match self.is_remote() {
            true => Request::Status,
            false => Request::Challenges { after: "" },
        };
        self.host.submit(&request).await.map(drop)
    }

    /// Has `root` attest this local Service, so that its acceptors answer clients that ask for
    /// [evidence](attest). It blocks for the first quote, and a thread gets a new one every
    /// [`attest::INTERVAL`]. A remote Service attests with `lurkt serve --attest`.
    pub fn attest(&self, root: Arc<dyn Root>) -> Result<(), Error> {
        self.attest_every(root, attest::INTERVAL)
    }

    /// As [`Self::attest`], with another interval.
    pub fn attest_every(&self, root: Arc<dyn Root>, interval: Duration) -> Result<(), Error> {
        if self.is_remote() {
            let advice = "a remote Service attests itself; serve it with --attest";
            return Err(attest::RootError(advice.into()).into());
        }
        attest::repeat(&self.host, move |host| {
            attest::endorse(host, &*root, interval)
        })
    }

    /// The public side of the keys.
    pub fn keys(&self) -> Vec<KeyInfo> {
        self.host.keys().to_vec()
    }

    /// The provider on which a config for this Service must be built. It is for servers only.
    pub fn provider(&self) -> Arc<CryptoProvider> {
        self.provider.clone()
    }

    /// Starts a rustls config on [`Self::provider`], in place of `ServerConfig::builder()`.
    ///
    /// # Panics
    ///
    /// As `ServerConfig::builder()` does, if the process's default provider has no suite or
    /// group that can be used.
    pub fn config_builder(&self) -> ConfigBuilder<ServerConfig, WantsVerifier> {
        ServerConfig::builder_with_provider(self.provider())
            .with_safe_default_protocol_versions()
            .expect("the default provider has a TLS 1.3 suite and a group that lurkt supports")
    }

    /// Picks a key by the client's server name and signature schemes.
    ///
    /// An exact name wins over a wildcard, and an elliptic-curve key over RSA. Clients that name
    /// no known site get the first key's.
    pub fn resolver(&self) -> Arc<dyn ResolvesServerCert> {
        self.directory.clone()
    }

    /// Gives every client the key of this name, with the certificate that it has at that moment.
    pub fn resolver_for(&self, name: &str) -> Arc<dyn ResolvesServerCert> {
        Arc::new(OneKey(self.directory.clone(), name.to_owned()))
    }

    /// The key of this name, for a resolver of one's own.
    pub fn certified_key(&self, name: &str) -> Option<Arc<CertifiedKey>> {
        self.directory.get(name)
    }

    /// Staples a DER OCSP response to the named key's present certificate; an empty one removes it.
    pub fn set_ocsp(&self, name: &str, response: Vec<u8>) -> Result<(), Error> {
        self.directory.staple(name, response)
    }

    /// An acceptor that makes one Service call for each handshake and never blocks a thread.
    ///
    /// It keeps every setting of `config` but two that the Service cannot check: 0-RTT and the
    /// compression of the server's certificate are turned off. It also answers the challenges of
    /// `lurkt cert acme`, whose connections end in [`Challenge`](crate::AcceptError::Challenge).
    pub fn acceptor(&self, mut config: ServerConfig) -> Result<Acceptor, Error> {
        self_test::passed()?;
        // Otherwise a client whose only ALPN id is its request for evidence would be refused.
        if !config.alpn_protocols.is_empty() {
            config.alpn_protocols.push(Ask::PROTOCOL.to_vec());
        }
        Ok(Acceptor::new(
            self.engine(config)?,
            self.host.clone(),
            self.is_remote(),
        ))
    }

    /// A config for the stock `TlsAcceptor`, or for a framework that takes one.
    ///
    /// Its hooks block their thread while they call the Service: twice for a full handshake and
    /// four times for a resumed one. Prefer [`Self::acceptor`] where there is a choice.
    ///
    /// rustls gives hooks no way to send `internal_error`. When a call fails, the client gets
    /// another alert or none, and the caller an [`AcceptError`](crate::AcceptError) inside
    /// `rustls::Error::Other`; a resumption may instead fail as a bad binder or Finished.
    pub fn plain_config(&self, config: ServerConfig) -> Result<Arc<ServerConfig>, Error> {
        if self.is_remote() {
            return Err(Error::PlainNeedsLocal);
        }
        self_test::passed()?;
        Ok(self.engine(config)?.plain_config())
    }

    /// The host, for requests of one's own.
    pub fn host(&self) -> &Arc<dyn Host> {
        &self.host
    }

    fn is_remote(&self) -> bool {
        matches!(self.protection(), Protection::Remote { .. })
    }

    pub(crate) fn engine(&self, config: ServerConfig) -> Result<Engine, Error> {
        Ok(Engine::new(
            config,
            Arc::new(HostChannel(self.host.clone())),
        )?)
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Service")
            .field("protection", &self.protection())
            .finish_non_exhaustive()
    }
}

struct HostChannel(Arc<dyn Host>);

impl Channel for HostChannel {
    fn call(&self, request: &Request<'_>) -> Result<Reply, CallError> {
        self.0.call(request)
    }

    fn notify(&self, request: &Request<'_>) {
        drop(self.0.submit(request));
    }

    fn challenge(&self, name: &str) -> Option<(KeyInfo, Vec<u8>)> {
        self.0.challenges().iter().find_map(|listed| {
            let mut challenges = listed.challenges.iter();
            let challenge = challenges.find(|it| it.name.eq_ignore_ascii_case(name))?;
            let keys = self.0.keys();
            let key = keys.iter().find(|key| key.name == listed.key)?;
            Some((key.clone(), challenge.certificate.clone()))
        })
    }
}
