//! Replicas on a real etcd.

mod changes;
mod founding;
mod joining;
mod store;

use std::{fs, num::NonZeroUsize, path::PathBuf, time::Duration};

use lurkt::{
    Acceptor, CallError, Mode, Remote, Service,
    link::{Address, Credential, Identity, PublicKey, Session},
};
use lurkt_proto::{Reply, Request, admin::Admin, fleet::Fleet, link::Role};
use lurkt_server::{Error, Host, Joining, Options, Protect, Server, Store};
use lurkt_testkit::etcd::Etcd;
use tempfile::TempDir;
use tokio::{sync::oneshot, time::timeout};

use crate::{
    live::*,
    peer::{ALL, identity, import},
    proxy::Proxy,
};

/// A state folder, and the server on it.
struct Node {
    server: Option<Server>,
    options: Options,
    service: PublicKey,
    operator: Identity,
    folder: TempDir,
}

impl Node {
    /// A Service that is no replica, with a key named `site` for `localhost`.
    async fn plain() -> Self {
        let (folder, operator) = (TempDir::new().unwrap(), Identity::generate().unwrap());
        let state = folder.path().join("state");
        let service = lurkt_server::init(state, &Protect::Nothing, operator.public()).unwrap();
        let mut node = Self::new(folder, service, operator);
        node.start(None).await.unwrap();
        node.admin(import("site", Mode::Active, &identity())).await;
        node
    }

    /// The same, as the first replica of a fleet.
    async fn founder(store: Store) -> Self {
        let mut node = Self::plain().await;
        node.start(Some(store)).await.unwrap();
        node
    }

    /// An empty folder for another replica of the same Service.
    fn sibling(&self) -> Self {
        Self::new(TempDir::new().unwrap(), self.service, self.operator.clone())
    }

    /// Another replica, which this one's operator approves.
    async fn approved(&self, store: Store) -> Self {
        let mut node = self.sibling();
        let joining = Joining::new(store, self.service);
        self.approve(&node, joining).await.unwrap();
        node.start(None).await.unwrap();
        node
    }

    async fn approve(&self, node: &Self, joining: Joining) -> Result<String, Error> {
        let (tell, told) = oneshot::channel();
        let applied = |id: &str| tell.send(id.to_owned()).unwrap();
        let join = lurkt_server::join(node.dir(), joining, applied);
        let approve = async {
            let id = &told.await.unwrap();
            until(async || self.try_admin(Admin::Admit { id }).await.is_ok()).await;
        };
        tokio::join!(timeout(PATIENCE, join), approve).0.unwrap()
    }

    fn new(folder: TempDir, service: PublicKey, operator: Identity) -> Self {
        let options = Options {
            listen: vec![Address::Unix(folder.path().join("socket"))],
            host: Host::InProcess,
            workers: NonZeroUsize::MIN,
            metrics: Some("127.0.0.1:0".parse().unwrap()),
            ..Options::default()
        };
        Self {
            server: None,
            options,
            service,
            operator,
            folder,
        }
    }

    /// Starts or restarts it.
    async fn start(&mut self, store: Option<Store>) -> Result<(), Error> {
        self.stop().await;
        let options = Options {
            store,
            ..self.options.clone()
        };
        self.server = Some(Server::start(self.dir(), options).await?);
        Ok(())
    }

    /// Why it does not start.
    async fn failure(&mut self, store: Option<Store>) -> String {
        self.start(store).await.unwrap_err().to_string()
    }

    async fn stop(&mut self) {
        if let Some(server) = self.server.take() {
            server.shutdown().await;
        }
    }

    fn dir(&self) -> PathBuf {
        self.folder.path().join("state")
    }

    fn healthy(&self) -> bool {
        self.server.as_ref().unwrap().healthy()
    }

    async fn metric(&self, name: &str) -> f64 {
        use tokio::io::{AsyncReadExt, AsyncWriteExt};
        let address = self.server.as_ref().unwrap().metrics_address().unwrap();
        let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
        let mut text = String::new();
        (stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await).unwrap();
        stream.read_to_string(&mut text).await.unwrap();
        let value = text.lines().find_map(|line| line.strip_prefix(name));
        value.unwrap().trim().parse().unwrap()
    }

    fn audit(&self) -> String {
        fs::read_to_string(self.dir().join("audit.log")).unwrap_or_default()
    }

    async fn session(&self, identity: &Identity) -> Result<Session, CallError> {
        Session::open(&credential(&[self], identity)).await
    }

    async fn try_admin(&self, request: Admin<'_>) -> Result<Reply, CallError> {
        let mut session = self.session(&self.operator).await?;
        session.call(&Request::Admin(request)).await
    }

    async fn admin(&self, request: Admin<'_>) -> Reply {
        self.try_admin(request).await.unwrap()
    }

    async fn fleet(&self) -> Fleet {
        match self.admin(Admin::Fleet).await {
            Reply::Fleet(Some(fleet)) => fleet,
            other => panic!("{other:?}"),
        }
    }

    /// Waits until every replica has confirmed this one's latest change.
    async fn settle(&self) {
        until(async || {
            let fleet = self.fleet().await;
            (fleet.replicas.iter()).all(|it| it.confirmed == Some(fleet.sequence))
        })
        .await;
    }

    async fn try_enrol(&self, name: &str) -> Result<Identity, CallError> {
        let identity = Identity::generate().unwrap();
        let (key, role) = (identity.public(), Role::Engine(ALL));
        self.try_admin(Admin::AddMember { name, key, role }).await?;
        Ok(identity)
    }

    async fn enrol(&self, name: &str) -> Identity {
        self.try_enrol(name).await.unwrap()
    }

    async fn revoke(&self, name: &str) {
        self.admin(Admin::Revoke { tenant: None, name }).await;
    }

    /// Whether it answers a member.
    async fn serves(&self, identity: &Identity) -> bool {
        let status = async { self.session(identity).await?.call(&Request::Status).await };
        status.await.is_ok()
    }

    /// The names of the members, or nothing while the Service is being replaced.
    async fn members(&self) -> Vec<String> {
        let members = async { self.session(&self.operator).await?.members(None).await };
        let members = members.await.unwrap_or_default();
        members.into_iter().map(|it| it.name).collect()
    }
}

fn credential(nodes: &[&Node], identity: &Identity) -> Credential {
    Credential {
        addresses: (nodes.iter().map(|it| it.options.listen[0].clone())).collect(),
        service: nodes[0].service,
        identity: identity.clone(),
    }
}

async fn engine(nodes: &[&Node], identity: &Identity) -> (Service, Acceptor) {
    let service = start(Remote::new(credential(nodes, identity)))
        .await
        .unwrap();
    let acceptor = acceptor(&service);
    (service, acceptor)
}

fn store(etcd: &Etcd) -> Store {
    Store::new(etcd.url("lurkt").parse().unwrap())
}

/// The same store, by a way that can be cut.
async fn proxied(etcd: &Etcd, max_stale: u64) -> (Proxy, Store) {
    let proxy = Proxy::to(&Address::Tcp(etcd.address(0).to_string())).await;
    let store = Store {
        max_stale: Duration::from_secs(max_stale),
        ..Store::new(format!("etcd://{}/lurkt", proxy.address).parse().unwrap())
    };
    (proxy, store)
}

/// The keys in etcd under a prefix.
fn keys(etcd: &Etcd, prefix: &str) -> Vec<String> {
    let text = String::from_utf8(etcd.ctl(&["get", "--prefix", "--keys-only", prefix])).unwrap();
    text.split_whitespace().map(Into::into).collect()
}

#[track_caller]
fn assert_says(message: &str, words: &str) {
    assert!(message.contains(words), "{message}");
}
