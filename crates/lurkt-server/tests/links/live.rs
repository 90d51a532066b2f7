//! A real server on loopback, its operator, and Engines that serve rustls clients.

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use lurkt::{
    AcceptError, Acceptor, Mode, Remote, Service,
    link::{Address, Credential, Identity, PublicKey, Session},
};
use lurkt_proto::{Reply, Request, admin::Admin, link::Role};
use lurkt_server::{Host, Options, Server};
use lurkt_testkit::{Authority, client_provider};
use rustls::{ClientConfig, ClientConnection, HandshakeKind, ServerConfig};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
use tokio_rustls::TlsConnector;

use crate::peer::{ALL, import};

pub(crate) struct Live {
    server: Option<Server>,
    options: Options,
    service: PublicKey,
    pub(crate) operator: Identity,
    pub(crate) folder: TempDir,
}

impl Live {
    /// A server with one worker and a key named `site`, for `localhost`.
    pub(crate) async fn new(site: &lurkt_testkit::Identity) -> Self {
        let live = Self::with(Options {
            host: Host::InProcess,
            ..Options::default()
        })
        .await;
        live.admin(import("site", Mode::Active, site)).await;
        live
    }

    /// A server with one worker and no key.
    pub(crate) async fn with(options: Options) -> Self {
        let workers = NonZeroUsize::MIN;
        Self::exactly(Options { workers, ..options }).await
    }

    /// A server with no key.
    pub(crate) async fn exactly(mut options: Options) -> Self {
        let (folder, operator) = (TempDir::new().unwrap(), Identity::generate().unwrap());
        let state = folder.path().join("state");
        let service = lurkt_server::init(state, &options.protect, operator.public()).unwrap();
        let socket = Address::Unix(folder.path().join("socket"));
        options.listen = vec!["127.0.0.1:0".parse().unwrap(), socket];
        let mut live = Self {
            server: None,
            options,
            service,
            operator,
            folder,
        };
        live.start().await;
        live
    }

    pub(crate) async fn start(&mut self) {
        let server = Server::start(self.folder.path().join("state"), self.options.clone());
        self.server = Some(server.await.unwrap());
    }

    pub(crate) async fn stop(&mut self) {
        self.server.take().unwrap().shutdown().await;
    }

    pub(crate) fn protection(&self) -> lurkt::Protection {
        self.server.as_ref().unwrap().protection()
    }

    pub(crate) fn tcp(&self) -> Address {
        self.server.as_ref().unwrap().addresses()[0].clone()
    }

    /// This address stays the same over a restart.
    pub(crate) fn unix(&self) -> Address {
        self.options.listen[1].clone()
    }

    pub(crate) fn credential(&self, identity: &Identity, address: Address) -> Credential {
        Credential {
            addresses: vec![address],
            service: self.service,
            identity: identity.clone(),
        }
    }

    pub(crate) async fn admin(&self, request: Admin<'_>) -> Reply {
        let credential = self.credential(&self.operator, self.tcp());
        let mut session = Session::open(&credential).await.unwrap();
        session.call(&Request::Admin(request)).await.unwrap()
    }

    /// Adds an Engine that may use every key.
    pub(crate) async fn enrol(&self, name: &str, address: Address) -> Credential {
        let identity = Identity::generate().unwrap();
        let (key, role) = (identity.public(), Role::Engine(ALL));
        self.admin(Admin::AddMember { name, key, role }).await;
        self.credential(&identity, address)
    }

    pub(crate) async fn engine(&self, name: &str) -> Service {
        start(Remote::new(self.enrol(name, self.tcp()).await))
            .await
            .unwrap()
    }
}

pub(crate) async fn start(remote: Remote) -> Result<Service, lurkt::Error> {
    tokio::task::spawn_blocking(|| remote.start())
        .await
        .unwrap()
}

pub(crate) fn config(service: &Service) -> ServerConfig {
    service
        .config_builder()
        .with_no_client_auth()
        .with_cert_resolver(service.resolver())
}

pub(crate) fn acceptor(service: &Service) -> Acceptor {
    let acceptor = service.acceptor(config(service)).unwrap();
    acceptor.with_deadline(PATIENCE)
}

/// A client's settings and tickets, and the name that it asks for.
#[derive(Clone)]
pub(crate) struct Client(pub(crate) Arc<ClientConfig>, pub(crate) &'static str);

impl Client {
    pub(crate) fn new(name: &'static str) -> Self {
        let config = Authority::shared().client(client_provider());
        Self(config.with_no_client_auth().into(), name)
    }

    /// Runs a handshake, and reads the tickets and one byte.
    pub(crate) async fn connect(
        &self,
        acceptor: &Acceptor,
    ) -> Result<ClientConnection, AcceptError> {
        let (near, far) = duplex(1 << 16);
        let client = async {
            let connector = TlsConnector::from(self.0.clone());
            let mut stream = connector.connect(self.1.try_into().unwrap(), near).await?;
            stream.read_u8().await.map(|_| stream.into_inner().1)
        };
        let server = async {
            let mut stream = acceptor.accept(far).await?;
            stream.write_u8(1).await?;
            Ok::<_, AcceptError>(stream.flush().await?)
        };
        let (client, server) = tokio::join!(client, server);
        server.map(|()| client.unwrap())
    }

    pub(crate) async fn kind(&self, acceptor: &Acceptor) -> HandshakeKind {
        self.connect(acceptor)
            .await
            .unwrap()
            .handshake_kind()
            .unwrap()
    }
}

/// A new client's handshake with `localhost`.
pub(crate) async fn visit(acceptor: &Acceptor) -> Result<(), AcceptError> {
    Client::new("localhost").connect(acceptor).await.map(drop)
}

/// Waits until `condition` holds.
pub(crate) async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait)
        .await
        .expect("it never happened");
}

/// Far longer than anything here should take, so that a hang fails its test.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
