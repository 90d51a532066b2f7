//! Remote Engines answer challenges whatever their configs say, and only to a validation.

use std::{
    cell::RefCell,
    io::Read,
    sync::{Arc, mpsc},
};

use lurkt::{
    AcceptError, Acceptor, Service,
    attest::Verifier,
    link::{Credential, Session},
};
use lurkt_host::x509;
use lurkt_proto::{
    Reply, Request,
    admin::{Admin, Challenge},
};
use lurkt_testkit::Authority;
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs::default_provider,
    server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier},
    sign::CertifiedKey,
};

use super::client::{ACME, connect, leaf};
use crate::support::{Engine, Serving, Site, eventually};

#[test]
fn any_config_answers_for_a_key_with_no_certificate_and_keeps_nothing() {
    let rig = Rig::new(Site::new());
    let service = &rig.service;
    let usual = || service.config_builder().with_no_client_auth();
    let mut web = usual().with_cert_resolver(service.resolver());
    web.alpn_protocols = vec![b"h2".to_vec()];
    let roots = Authority::shared().roots();
    let clients = WebPkiClientVerifier::builder_with_provider(roots, default_provider().into());
    let mutual = service
        .config_builder()
        .with_client_cert_verifier(clients.build().unwrap())
        .with_cert_resolver(service.resolver());
    let older = ServerConfig::builder_with_provider(service.provider())
        .with_protocol_versions(&[&rustls::version::TLS12])
        .unwrap()
        .with_no_client_auth()
        .with_cert_resolver(service.resolver());
    let own = usual().with_cert_resolver(Arc::new(NeverAsked));
    let acceptors = [web, mutual, older, own].map(|config| service.acceptor(config).unwrap());

    for (key, kind) in [
        ("active", "p256"),
        ("passive", "p384"),
        ("keyless", "rsa2048"),
    ] {
        let generate = format!("key generate {key} --mode {key} --type {kind}");
        rig.site.ok(&generate);
        let name = format!("{key}.test");
        let certificate = rig.challenge(key, &[&name]).remove(0);
        for acceptor in &acceptors {
            for attested in [false, true] {
                let (engine, outcomes) = watched(acceptor.clone(), attested);
                let mut stream = connect(engine.address, &name.to_uppercase(), &[ACME]).unwrap();
                assert_eq!(leaf(&stream), certificate);
                assert_eq!(stream.conn.alpn_protocol(), Some(ACME.as_bytes()));
                assert_eq!(stream.read(&mut [0]).unwrap(), 0);
                assert_eq!(stream.conn.tls13_tickets_received(), 0);
                let error = outcomes.recv().unwrap();
                assert!(matches!(error, AcceptError::Challenge), "{error}");
            }
        }
    }
}

#[test]
fn no_other_client_gets_the_certificate_and_clearing_ends_it() {
    let rig = Rig::new(Site::certified());
    let engine = Engine::start(&rig.site.path("edge.toml"));
    let served = |name, ids: &[&str]| connect(engine.address, name, ids).map(|it| leaf(&it));
    let usual = served("localhost", &[]).unwrap();
    let certificates = rig.challenge("site", &["localhost", "new.test"]);
    eventually(|| served("localhost", &[ACME]).unwrap() == certificates[0]);
    assert_eq!(served("new.test", &[ACME]).unwrap(), certificates[1]);
    for ids in [&[][..], &["h2"], &[ACME, "h2"], &["h2", ACME]] {
        for name in ["localhost", "new.test"] {
            assert_eq!(served(name, ids).unwrap(), usual, "{name} {ids:?}");
        }
    }
    for name in ["other.test", "127.0.0.1"] {
        assert_eq!(served(name, &[ACME]).unwrap(), usual, "{name}");
    }
    rig.challenge("site", &[]);
    // The Service refuses a cleared certificate before the Engine has heard.
    eventually(|| served("localhost", &[ACME]).is_ok_and(|leaf| leaf == usual));
}

struct Rig {
    service: Service,
    _server: Serving,
    site: Site,
}

impl Rig {
    fn new(site: Site) -> Self {
        let server = site.serve("");
        let address = server.address();
        site.ok(&format!("admin add me --address {address} --out me.toml"));
        Self {
            service: Service::remote(site.add_engine("edge", &server)).unwrap(),
            _server: server,
            site,
        }
    }

    /// Sets a key's challenges, and gives their certificates once `service` has them.
    fn challenge(&self, name: &str, hosts: &[&str]) -> Vec<Vec<u8>> {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let credential = Credential::load(self.site.path("me.toml")).unwrap();
        let session = RefCell::new(runtime.block_on(Session::open(&credential)).unwrap());
        let call = |request: &Request<'_>| runtime.block_on(session.borrow_mut().call(request));
        let Ok(Reply::Key(key)) = call(&Request::Admin(Admin::Key { name })) else {
            panic!("there is no key {name}");
        };
        let answer = |&host: &&str| Challenge {
            name: host.into(),
            certificate: x509::challenge(&key, host, &[7; 32], &call).unwrap(),
        };
        let set: Vec<_> = hosts.iter().map(answer).collect();
        let challenges = set.clone();
        call(&Request::Admin(Admin::SetChallenges { name, challenges })).unwrap();
        eventually(|| {
            let all = self.service.host().challenges();
            let listed = all.iter().find(|it| it.key == name);
            listed.map_or(set.is_empty(), |it| it.challenges == set)
        });
        set.into_iter().map(|it| it.certificate).collect()
    }
}

/// A server that must be handed no connection, and its errors.
fn watched(acceptor: Acceptor, attested: bool) -> (Engine, mpsc::Receiver<AcceptError>) {
    let (errors, outcomes) = mpsc::channel();
    let verifier = Verifier::new(format!("test:{}", "00".repeat(32)).parse().unwrap());
    let engine = Engine::serve(move |socket| {
        let (acceptor, verifier, errors) = (acceptor.clone(), verifier.clone(), errors.clone());
        async move {
            let error = match attested {
                true => acceptor.accept_attested(socket, &verifier).await.err(),
                false => acceptor.accept_with(socket, |_| panic!()).await.err(),
            };
            errors.send(error.unwrap_or(AcceptError::Mismatch)).unwrap();
            Err(std::io::ErrorKind::Other.into())
        }
    });
    (engine, outcomes)
}

#[derive(Debug)]
struct NeverAsked;

impl ResolvesServerCert for NeverAsked {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        panic!("the user's resolver was asked");
    }
}
