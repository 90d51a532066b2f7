//! What an attested server does for each kind of client, and what that costs.

use std::{sync::Arc, time::Duration};

use lurkt::{
    KeyKind, Mode,
    attest::{Claim, Connector, Quote, Root, RootError, TestRoot},
};
use lurkt_testkit::{Authority, Counted, TestHost, client_provider, on_every_host};
use rustls::{
    AlertDescription, ClientConfig, HandshakeKind::*, NamedGroup, server::WebPkiClientVerifier,
};

use crate::{rig::*, support::*};

on_every_host!(
    full_and_resumed_take_one_round_trip_and_one_call,
    every_suite_is_bound,
    a_retry_adds_only_its_own_round_trip,
    with_client_certificates_evidence_follows_the_handshake,
    ordinary_clients_are_served_as_before,
    only_an_active_key_gets_a_proof,
    a_service_without_a_root_is_refused,
    a_new_attestation_key_reaches_a_client_that_knows_the_old,
);

fn full_and_resumed_take_one_round_trip_and_one_call(host: TestHost) {
    let (service, calls) = Counted::wrap(&attested(host));
    let (server, client) = (acceptor(&service), connector(good()));
    let cost = |client| {
        let visit = visit(client, &server).unwrap();
        assert_eq!(visit.verified.claims().measured().measurement, GOOD);
        assert!(!visit.verified.is_accountable());
        (visit.kind, visit.round_trips, calls.take())
    };
    // The Engine fetches the evidence once for each attestation key.
    assert_eq!(cost(&client), (Full, 1, 2));
    assert_eq!(cost(&client), (Resumed, 1, 1));
    assert_eq!(cost(&connector(good())), (Full, 1, 1));
}

fn every_suite_is_bound(host: TestHost) {
    let server = acceptor(&attested(host));
    let suites = client_provider().cipher_suites;
    for suite in suites.iter().filter_map(|suite| suite.tls13()) {
        let client = Authority::shared().client(with_suites(&[suite.common.suite]));
        let client = Connector::new(client.with_no_client_auth(), good());
        let kinds = [(); 2].map(|()| visit(&client, &server).unwrap().kind);
        assert_eq!(kinds, [Full, Resumed]);
    }
}

fn a_retry_adds_only_its_own_round_trip(host: TestHost) {
    let base = with_groups(&[NamedGroup::secp256r1]);
    let server = acceptor(&attested(host).with_base_provider(&base).unwrap());
    let groups = with_groups(&[NamedGroup::X25519, NamedGroup::secp256r1]);
    let config = Authority::shared().client(groups).with_no_client_auth();
    let visit = visit(&Connector::new(config, good()), &server).unwrap();
    let expected = (FullWithHelloRetryRequest, 2);
    assert_eq!((visit.kind, visit.round_trips), expected);
}

fn with_client_certificates_evidence_follows_the_handshake(host: TestHost) {
    let (service, authority) = (attested(host), Authority::shared());
    let verifier =
        WebPkiClientVerifier::builder_with_provider(authority.roots(), client_provider().into());
    let config = (service.config_builder())
        .with_client_cert_verifier(verifier.build().unwrap())
        .with_cert_resolver(service.resolver());
    let server = service.acceptor(config).unwrap();
    let identity = authority.issue(KeyKind::P256, &["client.test"]);
    let config = (authority.client(client_provider()))
        .with_client_auth_cert(identity.chain.clone(), identity.private_key());
    let client = Connector::new(config.unwrap(), good());

    // rustls sends no data to a client that it has yet to authenticate.
    let first = visit(&client, &server).unwrap();
    assert_eq!((first.kind, first.round_trips), (Full, 2));
    let resumed =
        eventually(|| Some(visit(&client, &server).unwrap()).filter(|it| it.kind == Resumed));
    assert_eq!(resumed.round_trips, 1);

    let required = rustls::Error::AlertReceived(AlertDescription::CertificateRequired);
    assert_eq!(tls_error(visit(&connector(good()), &server)), required);
}

fn ordinary_clients_are_served_as_before(host: TestHost) {
    let (service, calls) = Counted::wrap(&attested(host));
    let server = Way::Acceptor.server(&service);
    for mode in MODES {
        // The first bytes that each of them reads must be the application's.
        let client = Client::new(mode);
        let pair = server.connect(&client);
        assert_eq!((pair.kind(), calls.take()), (Full, 1));
        let key = service.keys().into_iter().find(|key| key.mode == mode);
        assert_eq!(
            *pair.client().peer_certificates().unwrap()[0],
            key.unwrap().chain[0]
        );
        assert_eq!(server.kind(&client), Resumed);
        calls.take();
    }
}

fn only_an_active_key_gets_a_proof(host: TestHost) {
    let (server, client) = (acceptor(&attested(host)), connector(good()));
    visit_site(&client, &server, Mode::Active).unwrap();
    for mode in [Mode::Passive, Mode::Keyless] {
        assert_eq!(refused(visit_site(&client, &server, mode)), Claim::Missing);

        let (ordinary, same) = (Client::new(mode), Server::Lurkt(server.clone()));
        same.connect(&ordinary);
        let resuming = Connector::new(ClientConfig::clone(&ordinary.config), good());
        assert_eq!(
            refused(visit_site(&resuming, &server, mode)),
            Claim::Missing
        );
    }
}

fn a_service_without_a_root_is_refused(host: TestHost) {
    let service = start(host.builder());
    let (server, client) = (acceptor(&service), connector(good()));
    assert_eq!(refused(visit(&client, &server)), Claim::Missing);
    service.attest(Arc::new(TestRoot(GOOD))).unwrap();
    visit(&client, &server).unwrap();
}

fn a_new_attestation_key_reaches_a_client_that_knows_the_old(host: TestHost) {
    let (service, root) = (start(host.builder()), Arc::new(TestRoot(GOOD)));
    service.attest_every(root, Duration::from_secs(1)).unwrap();
    let (server, client) = (acceptor(&service), connector(good()));
    let key = || {
        visit(&client, &server)
            .unwrap()
            .verified
            .claims()
            .subject()
            .key
    };
    let old = key();
    eventually(|| (key() != old).then_some(()));
}

#[test]
fn protocols_are_chosen_as_without_attestation() {
    let service = attested(TestHost::InProcess);
    let mut config = config(&service);
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let server = service.acceptor(config).unwrap();
    let offer = |protocols: &[&[u8]]| {
        let mut config = client_config();
        config.alpn_protocols = protocols.iter().map(|id| id.to_vec()).collect();
        visit(&Connector::new(config, good()), &server)
    };
    let chosen = offer(&[b"imap", b"http/1.1"]).unwrap().protocol;
    assert_eq!(chosen.unwrap(), b"http/1.1");
    offer(&[]).unwrap();
    let error = tls_error(offer(&[b"imap"]));
    assert_eq!(error, rustls::Error::NoApplicationProtocol);
}

#[test]
fn the_largest_quote_arrives_whole_and_a_larger_one_is_not_installed() {
    #[derive(Debug)]
    struct Bulky(usize);

    impl Root for Bulky {
        fn quote(&self, data: &[u8; 64], _: Option<&[u8]>) -> Result<Quote, RootError> {
            let mut quote = Quote::test(GOOD, data);
            quote.support.resize(self.0 - quote.body.len(), 7);
            Ok(quote)
        }
    }

    let service = start(TestHost::InProcess.builder());
    assert!(service.attest(Arc::new(Bulky(Quote::MAX_LEN + 1))).is_err());
    service.attest(Arc::new(Bulky(Quote::MAX_LEN))).unwrap();
    let server = acceptor(&service);
    let evidence = block_on(fetch(&server)).presentation.unwrap().evidence;
    let quote = evidence.unwrap().quote;
    assert_eq!(quote.body.len() + quote.support.len(), Quote::MAX_LEN);
    // Only the quote's own verifier objects to the padding.
    let error = visit(&connector(good()), &server).unwrap_err().to_string();
    assert!(error.contains("a test quote has 96 bytes"), "{error}");
}
