//! Evidence counts only on the connection that it was made for, and only beside a certificate.

use std::{future::pending, sync::Arc, time::Duration};

use lurkt::{
    Acceptor, KeyKind, Mode,
    attest::{Claim, Connector, TestRoot},
};
use lurkt_evidence::Role;
use lurkt_proto::attest::Ask;
use lurkt_testkit::{Authority, TestHost, client_provider, on_every_host};
use rustls::{CertificateError, ClientConfig, ServerConfig, version::TLS12};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};

use crate::{rig::*, support::*};

on_every_host!(
    a_relay_that_has_the_sites_key_is_refused,
    replayed_evidence_is_refused,
    a_request_that_the_network_strips_fails_the_handshake,
    true_evidence_does_not_excuse_a_bad_certificate,
);

fn a_relay_that_has_the_sites_key_is_refused(host: TestHost) {
    let (server, relay) = site_and_thief(host);
    let client = connector(good());
    // The later rounds resume, with a client that has accepted this evidence before.
    for _ in 0..3 {
        let passed_on = async |_: &_| encode(fetch(&server).await.presentation);
        assert_eq!(
            refused(visit_impostor(&client, &relay, passed_on)),
            Claim::Binding
        );
        visit(&client, &server).unwrap();
    }
}

fn replayed_evidence_is_refused(host: TestHost) {
    let (server, thief) = site_and_thief(host);
    let recorded = block_on(fetch(&server)).presentation.unwrap();
    let (forger, client) = (Forger::new(), connector(good()));
    let mut bare = recorded.clone();
    bare.evidence = None;
    let replay = |it: &lurkt_evidence::Presentation| {
        refused(visit_impostor(&client, &thief, async |_| {
            encode(it.clone())
        }))
    };
    assert_eq!(
        [&recorded, &bare].map(replay),
        [Claim::Binding, Claim::Missing]
    );
    visit(&client, &server).unwrap();
    assert_eq!([&recorded, &bare].map(replay), [Claim::Binding; 2]);

    // A fresh proof by the thief's own key, beside the Service's quote.
    for (signer, subject, claim) in [
        (
            forger.evidence.subject.key,
            recorded.proof.signer,
            Claim::Binding,
        ),
        (recorded.proof.signer, recorded.proof.signer, Claim::Binding),
        (
            forger.evidence.subject.key,
            forger.evidence.subject.key,
            Claim::Quote,
        ),
    ] {
        let result = visit_impostor(&client, &thief, async |connection| {
            let mut mixed = forger.present(connection);
            mixed.proof.signer = signer;
            let evidence = mixed.evidence.insert(recorded.evidence.clone().unwrap());
            evidence.subject.key = subject;
            encode(mixed)
        });
        assert_eq!(refused(result), claim);
    }
}

fn a_request_that_the_network_strips_fails_the_handshake(host: TestHost) {
    let server = acceptor(&attested(host));
    let through_network = |strip: bool| {
        let ((near, mut down), (mut up, far)) = (pipe(ROOMY), pipe(ROOMY));
        let network = async move {
            let mut hello = Vec::with_capacity(ROOMY);
            down.read_buf(&mut hello).await.unwrap();
            let mut ids = hello.windows(Ask::PROTOCOL.len());
            let at = ids.position(|id| id == Ask::PROTOCOL).unwrap();
            hello[at] ^= u8::from(strip);
            up.write_all(&hello).await.unwrap();
            let _ = copy_bidirectional(&mut down, &mut up).await;
        };
        let client = async {
            let name = site(Mode::Active).try_into().unwrap();
            connector(good()).connect(name, near).await.map(drop)
        };
        let server = async { drop(server.accept(far).await) };
        block_on(async { tokio::join!(client, network, server).0 })
    };
    through_network(false).unwrap();
    assert_eq!(
        tls_error(through_network(true)),
        rustls::Error::DecryptError
    );
}

fn true_evidence_does_not_excuse_a_bad_certificate(host: TestHost) {
    let (server, stranger) = (acceptor(&attested(host)), Authority::new("stranger"));
    let config = stranger.client(client_provider()).with_no_client_auth();
    let error = tls_error(visit(&Connector::new(config, good()), &server));
    assert_eq!(error, CertificateError::UnknownIssuer.into());
    visit(&connector(good()), &server).unwrap();
}

#[test]
fn forged_evidence_does_not_excuse_a_bad_certificate() {
    let (forger, site) = (Forger::new(), site(Mode::Active));
    let with = |authority: &Authority, name: &str| {
        let config = stock(&authority.issue(KeyKind::P256, &[name]));
        visit_impostor(&connector(good()), &config, async |it| {
            encode(forger.present(it))
        })
    };
    with(Authority::shared(), &site).unwrap();
    for bad in [
        with(&Authority::new("stranger"), &site),
        with(Authority::shared(), "other.test"),
    ] {
        assert!(matches!(
            tls_error(bad),
            rustls::Error::InvalidCertificate(_)
        ));
    }
}

#[test]
fn a_server_that_ignores_the_request_is_refused() {
    let (forger, mut config) = (Forger::new(), stock(&identity(Mode::Active)));
    let client = connector(good());
    visit_impostor(&client, &config, async |it| encode(forger.present(it))).unwrap();
    for first in [Vec::new(), b"220 mail.test ESMTP\r\n".into(), encode(None)] {
        let result = visit_impostor(&client, &config, async |_| first);
        assert_eq!(refused(result), Claim::Missing);
    }

    let hasty = client.clone().with_patience(Duration::from_millis(10));
    let (near, far) = pipe(ROOMY);
    let silent = async {
        let _open = Server::stock(config.clone()).accept_with(far, |_| ()).await;
        pending().await
    };
    let result = block_on(async {
        tokio::select! {
            result = hasty.connect(site(Mode::Active).try_into().unwrap(), near) => result,
            result = silent => result,
        }
    });
    assert_eq!(refused(result), Claim::Missing);

    // A server that has protocols of its own refuses a client that offers only the request.
    config.alpn_protocols = vec![b"h2".into()];
    let result = visit_impostor(&client, &config, async |_| Vec::new());
    assert_eq!(refused(result), Claim::Missing);
}

#[test]
fn a_proof_in_another_role_is_refused() {
    let (forger, config) = (Forger::new(), stock(&identity(Mode::Active)));
    let roles = [
        Role::Server,
        Role::Client,
        Role::Service,
        Role::Member,
        Role::Receipt,
    ];
    for (signed, exported) in roles.iter().flat_map(|a| roles.map(|b| (*a, b))) {
        let result = visit_impostor(&connector(good()), &config, async |connection| {
            encode(forger.sign(signed, &exporter(connection, exported)))
        });
        match (signed, exported) {
            (Role::Server, Role::Server) => drop(result.unwrap()),
            _ => assert_eq!(refused(result), Claim::Binding),
        }
    }
}

#[test]
fn a_flipped_bit_or_a_cut_is_refused_at_every_byte() {
    let (forger, config) = (Forger::new(), stock(&identity(Mode::Active)));
    let (client, mut rng) = (connector(good()), fastrand::Rng::with_seed(7));
    let changed = |change: &dyn Fn(&mut Vec<u8>)| {
        visit_impostor(&client, &config, async |connection| {
            let mut bytes = encode(forger.present(connection));
            change(&mut bytes);
            bytes
        })
    };
    // The client has the true evidence in its caches from here on.
    changed(&|_| ()).unwrap();
    for at in 0..encode(forger.sign(Role::Server, &[0; 32])).len() {
        let bit = 1 << rng.u8(..8);
        println!("byte {at}, bit {bit:#x}");
        refused(changed(&|bytes| bytes[at] ^= bit));
        assert_eq!(
            refused(changed(&|bytes| bytes.truncate(at))),
            Claim::Missing
        );
    }
    let lie = visit_impostor(&client, &config, async |connection| {
        let mut presentation = forger.present(connection);
        presentation.proof.accountable = true;
        encode(presentation)
    });
    assert_eq!(refused(lie), Claim::Binding);
}

#[test]
fn a_downgrade_to_tls_12_is_refused() {
    let (forger, config) = (Forger::new(), stock(&identity(Mode::Active)));
    let old = ClientConfig::builder_with_provider(client_provider().into())
        .with_protocol_versions(&[&TLS12])
        .unwrap()
        .with_root_certificates(Authority::shared().roots())
        .with_no_client_auth();
    let with = |client| visit_impostor(&client, &config, async |it| encode(forger.present(it)));
    assert_eq!(refused(with(Connector::new(old, good()))), Claim::Missing);
    with(connector(good())).unwrap();
}

/// An attested site, and stock rustls with the very same key and certificate.
fn site_and_thief(host: TestHost) -> (Acceptor, ServerConfig) {
    let identity = identity(Mode::Active);
    let service = host.builder().key(identity.key()).start().unwrap();
    service.attest(Arc::new(TestRoot(GOOD))).unwrap();
    (acceptor(&service), stock(&identity))
}
