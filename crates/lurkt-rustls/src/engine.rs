//! Turns a user's `ServerConfig` into one whose hooks use the Service.

use std::{fmt, sync::Arc};

use lurkt_proto::{CallError, KeyInfo, Reply, Request, limits};
use rustls::{
    ServerConfig, ServerConnection,
    crypto::SecureRandom,
    server::{NoServerSessionStorage, ProducesTickets, ResolvesServerCert, StoresServerSessions},
};

use crate::{
    ConfigError, challenge,
    hooks::{self, KeyLogHook, ResolverHook, TicketHook},
    session::Sealer,
};

/// The way from the hooks to the Service.
pub trait Channel: Send + Sync {
    /// Makes a call and waits for its reply. Only a plain config does this.
    fn call(&self, request: &Request<'_>) -> Result<Reply, CallError>;

    /// Sends a request whose reply nobody needs, without waiting.
    fn notify(&self, request: &Request<'_>);

    /// The key and the DER certificate that answer an ACME challenge for this server name.
    fn challenge(&self, _name: &str) -> Option<(KeyInfo, Vec<u8>)> {
        None
    }
}

/// A `ServerConfig` bound to a Service.
#[derive(Clone, Debug)]
pub struct Engine {
    pub(crate) config: Arc<ServerConfig>,
    /// The same, but it sends data with the first flight, for clients that ask for evidence.
    pub(crate) eager: Arc<ServerConfig>,
    pub(crate) shared: Arc<Shared>,
}

impl Engine {
    /// Binds `config`, which must be built on [`provider`](crate::provider), to a Service.
    ///
    /// Every setting is kept but two that the Service cannot check: 0-RTT and the compression of
    /// the server's certificate are turned off. The config's own session store or ticketer
    /// serves keyless keys; for other keys it only says whether to resume at all.
    pub fn new(config: ServerConfig, channel: Arc<dyn Channel>) -> Result<Self, ConfigError> {
        let challenges = challenge::config(config.crypto_provider().clone(), channel.clone())?;
        let challenges = Self::bind(challenges, channel.clone(), None)?;
        Self::bind(config, channel, Some(challenges))
    }

    fn bind(
        mut config: ServerConfig,
        channel: Arc<dyn Channel>,
        challenges: Option<Self>,
    ) -> Result<Self, ConfigError> {
        let provider = config.crypto_provider();
        let random = hooks::base_random(provider).ok_or(ConfigError::Provider)?;
        if config.cert_resolver.only_raw_public_keys() {
            return Err(ConfigError::RawPublicKeys);
        }
        let resumes = config.ticketer.enabled() || config.session_storage.can_cache();
        let most = config.send_tls13_tickets.max(config.max_tls13_tickets);
        let shared = Arc::new(Shared {
            channel,
            challenges,
            random,
            groups: provider
                .kx_groups
                .iter()
                .map(|group| group.name())
                .collect(),
            resumes,
            tickets: if resumes {
                most.min(limits::TICKETS.into()) as u8
            } else {
                0
            },
            sealer: Sealer::new(random)?,
            resolver: config.cert_resolver.clone(),
            ticketer: config.ticketer.clone(),
            sessions: config.session_storage.clone(),
        });
        config.cert_resolver = Arc::new(ResolverHook(shared.clone()));
        config.ticketer = Arc::new(TicketHook(shared.clone()));
        config.key_log = Arc::new(KeyLogHook(config.key_log));
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.max_early_data_size = 0;
        config.cert_compressors.clear();
        let mut eager = config.clone();
        eager.send_half_rtt_data = true;
        let (config, eager) = (Arc::new(config), Arc::new(eager));
        ServerConnection::new(config.clone())?;
        Ok(Self {
            config,
            eager,
            shared,
        })
    }

    /// The config, for anything that takes one. Its hooks block while they call the Service.
    pub fn plain_config(&self) -> Arc<ServerConfig> {
        self.config.clone()
    }
}

/// What every hook of one Engine can reach.
pub(crate) struct Shared {
    pub(crate) channel: Arc<dyn Channel>,
    /// The Engine that takes over when a ClientHello validates an ACME challenge.
    pub(crate) challenges: Option<Engine>,
    pub(crate) random: &'static dyn SecureRandom,
    pub(crate) groups: Vec<rustls::NamedGroup>,
    /// Whether the user's config resumes at all.
    pub(crate) resumes: bool,
    /// How many tickets to ask the Service for.
    pub(crate) tickets: u8,
    pub(crate) sealer: Sealer,
    /// The user's own resolver.
    pub(crate) resolver: Arc<dyn ResolvesServerCert>,
    /// The user's own ticketer.
    pub(crate) ticketer: Arc<dyn ProducesTickets>,
    /// The user's own session store.
    pub(crate) sessions: Arc<dyn StoresServerSessions>,
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shared")
            .field("resolver", &self.resolver)
            .finish_non_exhaustive()
    }
}
