//! A TLS client that verifies the server's Service, attests itself, or both.

use std::{
    collections::HashMap,
    fmt, io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use lurkt_evidence::{Claim, Policy, Refused, Role};
use lurkt_proto::attest::{Ask, Preamble};
use rustls::{AlertDescription, ClientConfig, pki_types::ServerName};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::{Attester, Verified, Verifier, binding, preamble};

/// Opens attested connections, as `tokio_rustls::TlsConnector` opens plain ones.
///
/// The certificate is checked as its config says, whatever the evidence. Clones share their
/// cache of quotes, so keep one connector for many connections.
#[derive(Clone)]
pub struct Connector {
    tls: TlsConnector,
    verifier: Option<Verifier>,
    attester: Option<Attester>,
    patience: Duration,
    /// Each server's latest attestation keys, newest first.
    known: Arc<Mutex<HashMap<ServerName<'static>, Vec<Verified>>>>,
}

/// Why there is no attested connection.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The connection or its TLS failed, as it would have without attestation.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The evidence was missing or was not accepted.
    #[error(transparent)]
    Refused(#[from] Refused),
}

impl Connector {
    /// How long to wait for evidence after the handshake, unless [`Self::with_patience`] says
    /// otherwise. Only a server that knows nothing of attestation makes a client wait it out.
    pub const DEFAULT_PATIENCE: Duration = Duration::from_secs(3);

    /// Verifies that the Service behind each server meets `policy`.
    pub fn new(config: ClientConfig, policy: Policy) -> Self {
        Self::with(config, Some(Verifier::new(policy)), None)
    }

    /// Also attests this machine to servers that ask.
    #[must_use]
    pub fn attest(mut self, attester: Attester) -> Self {
        self.attester = Some(attester);
        self
    }

    /// Sets how long to wait for evidence after the handshake.
    #[must_use]
    pub fn with_patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Runs a handshake, and gives the stream only if the Service has proved itself on it.
    pub async fn connect<IO>(
        &self,
        name: ServerName<'static>,
        io: IO,
    ) -> Result<(TlsStream<IO>, Verified), ConnectError>
    where
        IO: AsyncRead + AsyncWrite + Unpin,
    {
        let (stream, verified) = self.open(name, io).await?;
        Ok((stream, verified.expect("`new` sets a verifier")))
    }

    fn with(
        mut config: ClientConfig,
        verifier: Option<Verifier>,
        attester: Option<Attester>,
    ) -> Self {
        // Early data would be sent before anything is verified.
        config.enable_early_data = false;
        Self {
            tls: Arc::new(config).into(),
            verifier,
            attester,
            patience: Self::DEFAULT_PATIENCE,
            known: Arc::default(),
        }
    }

    async fn open<IO>(
        &self,
        name: ServerName<'static>,
        io: IO,
    ) -> Result<(TlsStream<IO>, Option<Verified>), ConnectError>
    where
        IO: AsyncRead + AsyncWrite + Unpin,
    {
        let known = self.known().get(&name).cloned().unwrap_or_default();
        let ask = Ask::new(known.iter().map(|it| it.claims().subject().key));
        let own = &self.tls.config().alpn_protocols;
        let protocols = own.iter().cloned().chain(ask.protocols()).collect();
        let connecting = self.tls.with_alpn(protocols).connect(name.clone(), io);
        let mut stream = match connecting.await {
            // Our request was the only protocol on offer, so it is what the server refused.
            Err(error) if own.is_empty() && refuses_protocols(&error) => {
                return Err(Claim::Missing.because("the server does not attest").into());
            }
            connected => connected?,
        };

        let connection = stream.get_ref().1;
        // A server that has protocols falls back on ours, where it would have refused a plain client.
        if !own.is_empty()
            && connection
                .alpn_protocol()
                .is_some_and(|chosen| !own.iter().any(|it| it == chosen))
        {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                rustls::Error::NoApplicationProtocol,
            )
            .into());
        }
        let bound = binding(connection, Role::Server)?;
        let read =
            tokio::time::timeout(self.patience, preamble::read::<ConnectError>(&mut stream)).await;
        let theirs = read.map_err(|_| Claim::Missing.because("the server sent none"))??;

        let verify = |verifier: &Verifier| {
            verifier.verify(theirs.presentation, &known, Role::Server, &bound)
        };
        let verified = self.verifier.as_ref().map(verify).transpose()?;
        if let Some(new) = verified
            .as_ref()
            .filter(|it| !ask.knows(it.claims().subject().key))
        {
            self.remember(name, new, known);
        }
        if theirs.asks {
            let attester = (self.attester.as_ref()).ok_or_else(|| {
                Claim::Missing
                    .because("the server asks for this client's; give the connector an attester")
            })?;
            let presentation =
                attester.present(Role::Client, &binding(stream.get_ref().1, Role::Client)?);
            let ours = Preamble {
                presentation,
                asks: false,
            };
            stream.write_all(&preamble::encode(&ours)).await?;
            stream.flush().await?;
        }
        Ok((stream, verified))
    }

    fn remember(&self, name: ServerName<'static>, new: &Verified, mut known: Vec<Verified>) {
        known.insert(0, new.clone());
        known.truncate(Ask::MAX_KNOWN);
        let mut all = self.known();
        if all.len() >= MAX_SERVERS {
            all.clear();
        }
        all.insert(name, known);
    }

    fn known(&self) -> MutexGuard<'_, HashMap<ServerName<'static>, Vec<Verified>>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connector")
            .field("verifier", &self.verifier)
            .field("attester", &self.attester)
            .finish_non_exhaustive()
    }
}

/// A client that attests itself, and asks nothing of the server but its certificate.
#[derive(Clone, Debug)]
pub struct AttestingConnector(Connector);

impl AttestingConnector {
    /// Attests this machine to servers that ask.
    pub fn new(config: ClientConfig, attester: Attester) -> Self {
        Self(Connector::with(config, None, Some(attester)))
    }

    /// Runs a handshake with a lurkt server.
    pub async fn connect<IO>(
        &self,
        name: ServerName<'static>,
        io: IO,
    ) -> Result<TlsStream<IO>, ConnectError>
    where
        IO: AsyncRead + AsyncWrite + Unpin,
    {
        Ok(self.0.open(name, io).await?.0)
    }
}

fn refuses_protocols(error: &io::Error) -> bool {
    let alert = rustls::Error::AlertReceived(AlertDescription::NoApplicationProtocol);
    error.get_ref().and_then(|cause| cause.downcast_ref()) == Some(&alert)
}

const MAX_SERVERS: usize = 1024;
