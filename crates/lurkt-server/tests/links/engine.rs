//! An Engine whose Service is remote.

use std::{fs, num::NonZeroUsize};

use lurkt::{
    AcceptError, CallError, Error, KeyKind, Mode, Protection, Refusal, Remote, Service,
    link::{Credential, Identity, PrivateHalf, Session},
};
use lurkt_proto::{
    Reply, Request,
    admin::{Admin, Settings},
};
use lurkt_server::{Host, Options};
use lurkt_testkit::{Authority, Counted, client_provider};
use rustls::{ClientConfig, HandshakeKind::*, ProtocolVersion, version::TLS12};

use crate::{
    live::*,
    peer::{identity, import},
    tickets::STATELESS,
};

#[tokio::test]
async fn it_learns_its_certificates_and_makes_one_call_for_each_handshake() {
    let live = Live::with(Options::default()).await;
    let sites = [
        (Mode::Active, "a.test"),
        (Mode::Passive, "b.test"),
        (Mode::Keyless, "c.test"),
    ];
    for (mode, name) in sites {
        let identity = Authority::shared().issue(KeyKind::P256, &[name]);
        live.admin(import(name, mode, &identity)).await;
    }
    for (number, address) in [live.tcp(), live.unix()].into_iter().enumerate() {
        let credential = live.enrol(&number.to_string(), address.clone()).await;
        let private = PrivateHalf::Inline(&credential.identity);
        let text = Credential::text(&credential.addresses, credential.service, private).unwrap();
        let file = live.folder.path().join("engine.toml");
        fs::write(&file, &*text).unwrap();
        let service = tokio::task::spawn_blocking(|| Service::remote(file)).await;
        let (service, calls) = Counted::wrap(&service.unwrap().unwrap());
        assert!(
            matches!(service.protection(), Protection::Remote { address: shown, .. } if shown == address.to_string())
        );
        assert!(matches!(
            service.plain_config(config(&service)),
            Err(Error::PlainNeedsLocal)
        ));
        let acceptor = acceptor(&service);
        for (_, name) in sites {
            let client = Client::new(name);
            for kind in [Full, Resumed] {
                assert_eq!((client.kind(&acceptor).await, calls.take()), (kind, 1));
            }
        }
    }
}

#[tokio::test]
async fn it_picks_up_a_new_key_a_renewal_and_a_removal() {
    let live = Live::new(&identity()).await;
    let service = live.engine("edge").await;
    let (acceptor, name) = (acceptor(&service), "new");
    let new = Authority::shared().issue(KeyKind::Rsa2048, &["new.test"]);
    live.admin(import(name, Mode::Active, &new)).await;
    until(async || service.certified_key(name).is_some()).await;
    let presented = async || {
        let connection = Client::new("new.test").connect(&acceptor).await.unwrap();
        connection.peer_certificates().unwrap().to_vec()
    };
    assert_eq!(presented().await, new.chain);

    // The test authority has one RSA key of each size, so this certifies the same key.
    let renewed = Authority::shared().issue(KeyKind::Rsa2048, &["new.test"]);
    assert_ne!(renewed.chain, new.chain);
    live.admin(Admin::InstallChain {
        name,
        chain: vec![renewed.chain[0].to_vec()],
    })
    .await;
    until(async || presented().await == renewed.chain).await;

    live.admin(Admin::RemoveKey { name }).await;
    until(async || service.certified_key(name).is_none()).await;
    visit(&acceptor).await.unwrap();
}

#[tokio::test]
async fn a_ticket_resumes_at_another_engine() {
    for settings in [Settings::default(), STATELESS] {
        let live = Live::with(Options {
            settings,
            ..Options::default()
        })
        .await;
        live.admin(import("site", Mode::Active, &identity())).await;
        let links = NonZeroUsize::new(3).unwrap();
        let second = Remote::new(live.enrol("second", live.unix()).await).links(links);
        let engines = [live.engine("first").await, start(second).await.unwrap()];
        let client = Client::new("localhost");
        for (engine, kind) in [(0, Full), (1, Resumed), (0, Resumed)] {
            assert_eq!(client.kind(&acceptor(&engines[engine])).await, kind);
        }
    }
}

#[tokio::test]
async fn tls12_works_once_it_is_allowed() {
    let live = Live::new(&identity()).await;
    let rsa = Authority::shared().issue(KeyKind::Rsa2048, &["rsa.test"]);
    live.admin(import("rsa", Mode::Active, &rsa)).await;
    let (service, calls) = Counted::wrap(&live.engine("edge").await);
    let acceptor = acceptor(&service);
    for (name, site) in [("site", "localhost"), ("rsa", "rsa.test")] {
        let config = ClientConfig::builder_with_provider(client_provider().into())
            .with_protocol_versions(&[&TLS12])
            .unwrap()
            .with_root_certificates(Authority::shared().roots());
        let client = Client(config.with_no_client_auth().into(), site);
        let refused = client.connect(&acceptor).await;
        assert!(matches!(refused, Err(AcceptError::Tls12(key)) if key == name));

        live.admin(Admin::AllowTls12 { name, tls12: true }).await;
        until(async || client.connect(&acceptor).await.is_ok()).await;
        calls.take();
        let connection = client.connect(&acceptor).await.unwrap();
        assert_eq!(
            connection.protocol_version(),
            Some(ProtocolVersion::TLSv1_2)
        );
        assert_eq!((connection.handshake_kind(), calls.take()), (Some(Full), 1));
    }
}

#[tokio::test]
async fn it_says_when_the_service_is_down_and_reconnects_after_a_restart() {
    let mut live = Live::new(&identity()).await;
    let remote = Remote::new(live.enrol("edge", live.unix()).await);
    let acceptor = acceptor(&start(remote.clone()).await.unwrap());
    visit(&acceptor).await.unwrap();
    live.stop().await;
    let named = |cause: &str| cause.contains(&live.unix().to_string());
    let error = visit(&acceptor).await.unwrap_err();
    assert!(
        matches!(&error, AcceptError::Service(CallError::Unavailable(cause)) if named(cause)),
        "{error}"
    );
    let error = start(remote).await.unwrap_err();
    assert!(
        matches!(&error, Error::Connect(CallError::Unavailable(cause)) if named(cause)),
        "{error}"
    );
    live.start().await;
    until(async || visit(&acceptor).await.is_ok()).await;
}

#[tokio::test]
async fn it_starts_only_as_an_engine_of_the_service_in_its_credential() {
    let live = Live::new(&identity()).await;
    let (good, stranger) = (
        live.enrol("edge", live.tcp()).await,
        Identity::generate().unwrap(),
    );
    for (credential, message) in [
        (
            Credential {
                service: stranger.public(),
                ..good.clone()
            },
            "it is another Service",
        ),
        (
            Credential {
                addresses: Vec::new(),
                ..good.clone()
            },
            "no address",
        ),
        (
            live.credential(&stranger, live.tcp()),
            "unknown to the Service",
        ),
        (
            live.credential(&live.operator, live.tcp()),
            "an administrator's",
        ),
    ] {
        let error = start(Remote::new(credential)).await.unwrap_err();
        assert!(
            matches!(error, Error::Connect(_)) && error.to_string().contains(message),
            "{error}"
        );
    }
    assert_eq!(start(Remote::new(good)).await.unwrap().keys().len(), 1);
}

#[tokio::test]
async fn revocation_in_process() {
    revocation(Options {
        host: Host::InProcess,
        ..Options::default()
    })
    .await;
}

#[tokio::test]
async fn revocation_isolated() {
    revocation(Options::default()).await;
}

#[tokio::test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs the rig that enclave/check builds"]
async fn revocation_enclave() {
    let protect = lurkt_server::Protect::Enclave(lurkt_testkit::enclave::usual());
    revocation(Options {
        host: Host::Sgx,
        protect,
        ..Options::default()
    })
    .await;
}

/// Once a revocation is answered, no handshake of any kind completes, and the error says why.
async fn revocation(options: Options) {
    let live = Live::with(options).await;
    let clients = [Client::new("active.test"), Client::new("keyless.test")];
    for (mode, Client(_, name)) in [Mode::Active, Mode::Keyless].into_iter().zip(&clients) {
        live.admin(import(
            name,
            mode,
            &Authority::shared().issue(KeyKind::P256, &[name]),
        ))
        .await;
    }
    let credential = live.enrol("edge", live.tcp()).await;
    let revoked = acceptor(&start(Remote::new(credential.clone())).await.unwrap());
    let other = acceptor(&live.engine("other").await);
    let mut idle = Session::open(&credential).await.unwrap();
    assert!(matches!(
        idle.call(&Request::Status).await,
        Ok(Reply::Status(_))
    ));
    for client in &clients {
        assert_eq!(
            [client.kind(&revoked).await, client.kind(&revoked).await],
            [Full, Resumed]
        );
    }

    live.admin(Admin::Revoke {
        tenant: None,
        name: "edge",
    })
    .await;
    for client in clients.iter().chain([&Client::new("active.test")]) {
        let error = client.connect(&revoked).await.unwrap_err();
        assert!(
            matches!(
                error,
                AcceptError::Service(CallError::Refused(Refusal::Unauthorised))
            ),
            "{error}"
        );
    }
    // The server closed this link, or the Service would have answered on it.
    assert!(matches!(
        idle.call(&Request::Status).await,
        Err(CallError::Unavailable(_))
    ));
    assert_eq!(clients[0].kind(&other).await, Resumed);
}
