//! A remote Service in the test's process, on loopback.

use std::{fs, path::Path};

use lurkt::{
    KeyKind,
    link::{Credential, Identity, PrivateHalf, Session},
};
use lurkt_proto::{
    Mode, Reply, Request,
    admin::{Admin, KeySource},
    link::{Grant, Role},
};
use lurkt_server::{Options, Protect, Server};
use tempfile::TempDir;

use crate::Authority;

/// A Service with a new state, served by the caller's runtime. It panics on any failure.
pub struct RemoteService {
    /// The operators' tenant.
    pub operator: Tenant,
    server: Option<Server>,
    state: TempDir,
}

impl RemoteService {
    /// Starts one with the default options.
    pub async fn start() -> Self {
        Self::with(Options::default()).await
    }

    /// Starts one on a free port, whatever `options` says.
    pub async fn with(mut options: Options) -> Self {
        let (state, identity) = (TempDir::new().unwrap(), Identity::generate().unwrap());
        let service = lurkt_server::init(&state, &Protect::Nothing, identity.public()).unwrap();
        options.listen = vec!["127.0.0.1:0".parse().unwrap()];
        let server = Server::start(&state, options).await.unwrap();
        Self {
            operator: Tenant(Credential {
                addresses: server.addresses().to_vec(),
                service,
                identity,
            }),
            server: Some(server),
            state,
        }
    }

    /// Creates a tenant.
    pub async fn tenant(&self, tenant: &str) -> Tenant {
        let identity = Identity::generate().unwrap();
        let (admin, key) = ("admin", identity.public());
        let request = Admin::AddTenant { tenant, admin, key };
        self.operator.admin(request).await;
        Tenant(Credential {
            addresses: self.operator.0.addresses.clone(),
            service: self.operator.0.service,
            identity,
        })
    }

    /// Stops serving.
    pub async fn stop(&mut self) {
        self.server.take().unwrap().shutdown().await;
    }

    /// Serves again at the same address, with the default options.
    pub async fn resume(&mut self) {
        let options = Options {
            listen: vec![self.operator.0.addresses[0].to_string().parse().unwrap()],
            ..Options::default()
        };
        self.server = Some(Server::start(&self.state, options).await.unwrap());
    }
}

/// A tenant of a [`RemoteService`], through its administrator.
pub struct Tenant(Credential);

impl Tenant {
    /// Makes a request that must succeed.
    pub async fn admin(&self, request: Admin<'_>) -> Reply {
        let mut session = Session::open(&self.0).await.unwrap();
        session.call(&Request::Admin(request)).await.unwrap()
    }

    /// Adds a P-256 key, which [`Authority::shared`] certifies for `hosts`.
    pub async fn add_key(&self, name: &str, hosts: &[&str]) -> crate::Identity {
        let identity = Authority::shared().issue(KeyKind::P256, hosts);
        let request = Admin::AddKey {
            name,
            mode: Mode::Active,
            tls12: false,
            source: KeySource::Pkcs8(&identity.pkcs8),
            chain: vec![identity.chain[0].to_vec()],
        };
        self.admin(request).await;
        identity
    }

    /// Adds an Engine that may use every key, and writes its credential to `file`.
    pub async fn add_engine(&self, name: &str, file: &Path) {
        let engine = Identity::generate().unwrap();
        let role = Role::Engine(Grant {
            keys: None,
            rate: None,
        });
        let key = engine.public();
        self.admin(Admin::AddMember { name, key, role }).await;
        let private = PrivateHalf::Inline(&engine);
        let text = Credential::text(&self.0.addresses, self.0.service, private);
        fs::write(file, text.unwrap()).unwrap();
    }
}
