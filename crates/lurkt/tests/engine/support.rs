//! Servers, clients and the in-memory connections between them.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use lurkt::{AcceptError, Acceptor, Builder, KeyKind, Mode, Service};
use lurkt_testkit::{Authority, Identity, client_provider};
use rustls::{
    AlertDescription, CipherSuite, ClientConfig, ClientConnection, ConnectionCommon, HandshakeKind,
    NamedGroup, ServerConfig, ServerConnection, crypto::CryptoProvider, pki_types::ServerName,
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, Join, duplex, join},
    runtime::{self, Runtime},
};
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

/// How a server uses its Service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Acceptor,
    Plain,
}

impl Way {
    pub(crate) fn serve(self, service: &Service, config: ServerConfig) -> Server {
        match self {
            Self::Acceptor => Server::Lurkt(service.acceptor(config).unwrap()),
            Self::Plain => Server::Stock(service.plain_config(config).unwrap().into()),
        }
    }

    /// A server with the default settings.
    pub(crate) fn server(self, service: &Service) -> Server {
        self.serve(service, config(service))
    }
}

/// Both ways. Each is printed, so that a failed test shows which it was in.
pub(crate) fn ways() -> impl Iterator<Item = Way> {
    let ways = [Way::Acceptor, Way::Plain].into_iter();
    ways.inspect(|way| println!("{way:?}"))
}

/// Both ways in every mode.
pub(crate) fn cases() -> impl Iterator<Item = (Way, Mode)> {
    let modes = MODES.into_iter().inspect(|mode| println!("{mode}"));
    modes.flat_map(|mode| ways().map(move |way| (way, mode)))
}

#[derive(Clone)]
pub(crate) enum Server {
    Lurkt(Acceptor),
    Stock(TlsAcceptor),
}

impl Server {
    pub(crate) fn stock(config: ServerConfig) -> Self {
        Self::Stock(Arc::new(config).into())
    }

    pub(crate) async fn accept_with(
        &self,
        io: Pipe,
        configure: impl FnOnce(&mut ServerConnection),
    ) -> Result<server::TlsStream<Pipe>, AcceptError> {
        match self {
            Self::Lurkt(acceptor) => acceptor.accept_with(io, configure).await,
            Self::Stock(acceptor) => Ok(acceptor.accept_with(io, configure).await?),
        }
    }

    /// Runs a handshake and sends data both ways.
    #[track_caller]
    pub(crate) fn connect(&self, client: &Client) -> Pair {
        block_on(self.attempt(client)).unwrap()
    }

    /// As [`Self::connect`], for how the handshake went.
    #[track_caller]
    pub(crate) fn kind(&self, client: &Client) -> HandshakeKind {
        self.connect(client).kind()
    }

    #[track_caller]
    pub(crate) fn refuse(&self, client: &Client) -> Refused {
        block_on(self.attempt(client)).expect_err("the handshake succeeded")
    }

    pub(crate) async fn attempt(&self, client: &Client) -> Result<Pair, Refused> {
        let (near, far) = pipe(ROOMY);
        meet(client.connect(near), self.accept_with(far, |_| ())).await
    }

    /// The error and the output of a server whose client sends `bytes` and nothing more.
    pub(crate) fn answer(&self, bytes: &[u8]) -> (AcceptError, Vec<u8>) {
        block_on(async {
            let (mut near, far) = pipe(ROOMY);
            near.write_all(bytes).await.unwrap();
            near.shutdown().await.unwrap();
            let error = self.accept_with(far, |_| ()).await.unwrap_err();
            let mut answer = Vec::new();
            near.read_to_end(&mut answer).await.unwrap();
            (error, answer)
        })
    }
}

/// A client's settings and tickets, and the name that it asks for.
#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) config: Arc<ClientConfig>,
    pub(crate) name: ServerName<'static>,
}

impl Client {
    /// A client of the key that [`start`] gives this mode.
    pub(crate) fn new(mode: Mode) -> Self {
        Self::on(mode, client_provider())
    }

    pub(crate) fn on(mode: Mode, provider: CryptoProvider) -> Self {
        let config = Authority::shared().client(provider).with_no_client_auth();
        Self::with(mode, config)
    }

    pub(crate) fn with(mode: Mode, config: ClientConfig) -> Self {
        Self {
            config: config.into(),
            name: site(mode).try_into().unwrap(),
        }
    }

    pub(crate) fn to(mut self, name: &str) -> Self {
        self.name = name.to_owned().try_into().unwrap();
        self
    }

    pub(crate) fn edit(mut self, edit: impl FnOnce(&mut ClientConfig)) -> Self {
        edit(Arc::make_mut(&mut self.config));
        self
    }

    pub(crate) fn connect(&self, io: Pipe) -> tokio_rustls::Connect<Pipe> {
        TlsConnector::from(self.config.clone()).connect(self.name.clone(), io)
    }

    pub(crate) fn connection(&self) -> ClientConnection {
        ClientConnection::new(self.config.clone(), self.name.clone()).unwrap()
    }

    /// The record of a new ClientHello.
    pub(crate) fn hello(&self) -> Vec<u8> {
        output(&mut self.connection())
    }
}

/// Both ends of an open connection.
#[derive(Debug)]
pub(crate) struct Pair {
    pub(crate) client: client::TlsStream<Pipe>,
    pub(crate) server: server::TlsStream<Pipe>,
}

impl Pair {
    pub(crate) fn client(&self) -> &ClientConnection {
        self.client.get_ref().1
    }

    pub(crate) fn server(&self) -> &ServerConnection {
        self.server.get_ref().1
    }

    pub(crate) fn kind(&self) -> HandshakeKind {
        let kind = self.client().handshake_kind();
        assert_eq!(kind, self.server().handshake_kind());
        kind.unwrap()
    }

    pub(crate) fn group(&self) -> NamedGroup {
        let group = self.client().negotiated_key_exchange_group();
        group.unwrap().name()
    }

    pub(crate) fn suite(&self) -> CipherSuite {
        self.client().negotiated_cipher_suite().unwrap().suite()
    }

    #[track_caller]
    pub(crate) fn assert_presents(&self, identity: &Identity) {
        assert_eq!(self.client().peer_certificates().unwrap(), identity.chain);
    }

    /// Sends data both ways.
    pub(crate) fn talk(&mut self) {
        let both = async { tokio::try_join!(ask(&mut self.client), reply(&mut self.server)) };
        block_on(both).unwrap();
    }
}

/// What each end made of a failed handshake.
#[derive(Debug)]
pub(crate) struct Refused {
    pub(crate) client: io::Error,
    pub(crate) server: AcceptError,
}

impl Refused {
    /// The alert that the client received.
    pub(crate) fn alert(&self) -> Option<AlertDescription> {
        match self.client.get_ref()?.downcast_ref()? {
            rustls::Error::AlertReceived(alert) => Some(*alert),
            _ => None,
        }
    }

    /// The server's error, taken out of the `rustls::Error` in which a plain config reports it.
    pub(crate) fn cause(&self) -> &AcceptError {
        match &self.server {
            AcceptError::Tls(rustls::Error::Other(other)) => other.0.downcast_ref().unwrap(),
            error => error,
        }
    }
}

/// Runs both ends of a handshake, then sends data both ways.
pub(crate) async fn meet(
    connect: tokio_rustls::Connect<Pipe>,
    accept: impl Future<Output = Result<server::TlsStream<Pipe>, AcceptError>>,
) -> Result<Pair, Refused> {
    let client = async {
        let mut stream = connect.await?;
        ask(&mut stream).await.map(|()| stream)
    };
    let server = async {
        let mut stream = accept.await?;
        reply(&mut stream).await?;
        Ok(stream)
    };
    match tokio::join!(client, server) {
        (Ok(client), Ok(server)) => Ok(Pair { client, server }),
        (Err(client), Err(server)) => Err(Refused { client, server }),
        ends => panic!("only one end failed: {ends:?}"),
    }
}

pub(crate) async fn ask(stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<()> {
    // If the server has gone, its alert says more than the failed write.
    let sent = stream.write_all(b"ping").await.and(stream.flush().await);
    assert_eq!(&stream.read_u32().await?.to_be_bytes(), b"pong");
    sent
}

pub(crate) async fn reply(stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<()> {
    assert_eq!(&stream.read_u32().await?.to_be_bytes(), b"ping");
    stream.write_all(b"pong").await?;
    stream.flush().await
}

pub(crate) type Pipe = Join<DuplexStream, DuplexStream>;

/// The client's end and the server's, which gets at most `segment` bytes in a read.
pub(crate) fn pipe(segment: usize) -> (Pipe, Pipe) {
    let (up, down) = (duplex(segment), duplex(ROOMY));
    (join(down.0, up.0), join(up.1, down.1))
}

/// Starts a Service with a key in each mode, named for the mode and serving its [`site`].
pub(crate) fn start(builder: Builder) -> Service {
    let identities = MODES.map(identity);
    let keys = MODES.iter().zip(&identities);
    keys.fold(builder, |builder, (mode, identity)| {
        builder.key(identity.key().mode(*mode).name(mode.to_string()))
    })
    .start()
    .unwrap()
}

pub(crate) fn identity(mode: Mode) -> Identity {
    Authority::shared().issue(KeyKind::P256, &[&site(mode)])
}

pub(crate) fn site(mode: Mode) -> String {
    format!("{mode}.test")
}

pub(crate) fn config(service: &Service) -> ServerConfig {
    service
        .config_builder()
        .with_no_client_auth()
        .with_cert_resolver(service.resolver())
}

/// Stock rustls with a local key, which takes 0-RTT data.
pub(crate) fn local_key_config(mode: Mode) -> ServerConfig {
    let identity = identity(mode);
    let mut config = ServerConfig::builder_with_provider(client_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(identity.chain.clone(), identity.private_key())
        .unwrap();
    config.max_early_data_size = 1024;
    config
}

/// A provider with these groups, in this order.
pub(crate) fn with_groups(groups: &[NamedGroup]) -> CryptoProvider {
    let mut provider = client_provider();
    let find = |name: &_| provider.kx_groups.iter().find(|kx| kx.name() == *name);
    provider.kx_groups = groups.iter().map(|name| *find(name).unwrap()).collect();
    provider
}

/// A provider with these suites, in this order.
pub(crate) fn with_suites(suites: &[CipherSuite]) -> CryptoProvider {
    let mut provider = client_provider();
    let all = std::mem::take(&mut provider.cipher_suites);
    let find = |name: &_| *all.iter().find(|suite| suite.suite() == *name).unwrap();
    provider.cipher_suites = suites.iter().map(find).collect();
    provider
}

pub(crate) fn output<Side>(connection: &mut ConnectionCommon<Side>) -> Vec<u8> {
    let mut bytes = Vec::new();
    while connection.wants_write() {
        connection.write_tls(&mut bytes).unwrap();
    }
    bytes
}

/// Gives `to` everything that `from` has to send.
#[track_caller]
pub(crate) fn transfer<A, B>(from: &mut ConnectionCommon<A>, to: &mut ConnectionCommon<B>) {
    let mut bytes = &output(from)[..];
    while !bytes.is_empty() {
        to.read_tls(&mut bytes).unwrap();
        to.process_new_packets().unwrap();
    }
}

/// The record of a fatal alert in plaintext.
pub(crate) fn alert(description: AlertDescription) -> [u8; 7] {
    [21, 3, 3, 0, 2, 2, description.into()]
}

/// Runs `future` on this thread's own current-thread runtime.
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    thread_local! {
        static RUNTIME: Runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
    }
    RUNTIME.with(|runtime| runtime.block_on(future))
}

/// Polls `future` once, and lets no other task run.
pub(crate) fn poll_once<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    let future = std::pin::pin!(tokio::task::unconstrained(future));
    future.poll(&mut Context::from_waker(Waker::noop()))
}

pub(crate) const MODES: [Mode; 3] = [Mode::Active, Mode::Passive, Mode::Keyless];

/// More than any test has in flight.
pub(crate) const ROOMY: usize = 1 << 20;
