//! TLS 1.2, which only keys that opt in serve.

use std::{fs, sync::Arc};

use lurkt::{AcceptError, KeyKind, Mode, Service};
use lurkt_testkit::{Authority, Counted, TestHost, client_provider, on_every_host};
use rustls::{
    AlertDescription, ClientConfig, ConfigBuilder,
    HandshakeKind::*,
    NamedGroup, PeerMisbehaved,
    ProtocolVersion::{TLSv1_2, TLSv1_3},
    ServerConfig, SignatureScheme,
    client::WantsClientCert,
    crypto::{CryptoProvider, WebPkiSupportedAlgorithms},
    server::StoresServerSessions,
    version::TLS12,
};

use crate::{client_auth::asking, support::*};

on_every_host!(
    it_is_refused_by_default,
    each_handshake_is_full_and_takes_one_call,
    every_key_type_and_group_works,
    client_certificates_are_checked,
    a_tls13_client_cannot_be_pushed_down,
);

fn it_is_refused_by_default(host: TestHost) {
    let (service, calls) = Counted::wrap(&start(host.builder()));
    for (way, mode) in cases() {
        let server = way.server(&service);
        let refused = server.refuse(&older(mode));
        assert_eq!(calls.take(), 0);
        if way == Way::Acceptor {
            assert!(matches!(refused.cause(), AcceptError::Tls12(key) if *key == mode.to_string()));
            assert_eq!(refused.alert(), Some(AlertDescription::ProtocolVersion));
        } else {
            assert_eq!(refused.alert(), Some(AlertDescription::HandshakeFailure));
        }
        assert_eq!(server.kind(&Client::new(mode)), Full);
        assert!(calls.take() > 0);
    }
}

#[test]
fn a_refusal_leaves_one_log_line_that_names_the_option() {
    for way in ways() {
        // Refusals are logged for each key's name, so these are names that no other test has.
        let (name, identity) = (format!("{way:?}"), identity(Mode::Active));
        let builder = TestHost::InProcess.builder();
        let service = builder.key(identity.key().name(&name)).start().unwrap();
        let log = tempfile::NamedTempFile::new().unwrap();
        let subscriber = tracing_subscriber::fmt().with_writer(Arc::new(log.reopen().unwrap()));
        tracing::subscriber::with_default(subscriber.finish(), || {
            let server = way.server(&service);
            server.connect(&Client::new(Mode::Active));
            assert_eq!(fs::read_to_string(&log).unwrap(), "");
            server.refuse(&older(Mode::Active));
        });
        let log = fs::read_to_string(&log).unwrap();
        let option = format!("`lurkt key set {name} --tls12 true`");
        assert_eq!(log.matches(&option).count(), 1, "{log}");
    }
}

fn each_handshake_is_full_and_takes_one_call(host: TestHost) {
    let (service, calls) = Counted::wrap(&allowing(host));
    for (way, mode) in cases() {
        let mut config = config(&service);
        config.session_storage = Arc::new(NeverStores);
        let (server, client) = (way.serve(&service, config), older(mode));
        for _ in 0..2 {
            let pair = server.connect(&client);
            assert_eq!(pair.client().protocol_version(), Some(TLSv1_2));
            assert_eq!((pair.kind(), calls.take()), (Full, 1));
        }

        let (server, client) = (way.server(&service), Client::new(mode));
        assert_eq!(
            server.connect(&client).client().protocol_version(),
            Some(TLSv1_3)
        );
        assert_eq!(server.kind(&client), Resumed);
        calls.take();
    }
}

fn every_key_type_and_group_works(host: TestHost) {
    for kind in [
        KeyKind::P256,
        KeyKind::P384,
        KeyKind::Ed25519,
        KeyKind::Rsa2048,
    ] {
        let identity = Authority::shared().issue(kind, &[&site(Mode::Active)]);
        let service = host.builder().key(identity.key().tls12()).start().unwrap();
        let groups = [
            NamedGroup::X25519,
            NamedGroup::secp256r1,
            NamedGroup::secp384r1,
        ];
        let mut providers = Vec::from(groups.map(|group| with_groups(&[group])));
        if kind == KeyKind::Rsa2048 {
            providers.push(without_pss());
        }
        for way in ways() {
            for provider in &providers {
                let client = Client::with(
                    Mode::Active,
                    builder(provider.clone()).with_no_client_auth(),
                );
                way.server(&service)
                    .connect(&client)
                    .assert_presents(&identity);
            }
        }
    }
}

fn client_certificates_are_checked(host: TestHost) {
    let (service, calls) = Counted::wrap(&allowing(host));
    let stranger = Authority::new("stranger");
    for (way, mode) in cases() {
        let server = way.serve(&service, asking(&service, true));
        let certified = |issuer: &Authority| {
            let identity = issuer.issue(KeyKind::P256, &["client.test"]);
            let config = builder(client_provider())
                .with_client_auth_cert(identity.chain.clone(), identity.private_key());
            (Client::with(mode, config.unwrap()), identity)
        };
        let (client, identity) = certified(Authority::shared());
        for _ in 0..2 {
            let pair = server.connect(&client);
            assert_eq!(pair.server().peer_certificates().unwrap(), identity.chain);
            assert_eq!((pair.kind(), calls.take()), (Full, 1));
        }
        assert_eq!(
            server.refuse(&certified(&stranger).0).alert(),
            Some(AlertDescription::UnknownCA)
        );
        assert_eq!(
            server.refuse(&older(mode)).alert(),
            Some(AlertDescription::CertificateRequired)
        );
        calls.take();
    }
}

fn a_tls13_client_cannot_be_pushed_down(host: TestHost) {
    let service = allowing(host);
    for way in ways() {
        let config = ServerConfig::builder_with_provider(service.provider())
            .with_protocol_versions(&[&TLS12])
            .unwrap()
            .with_no_client_auth()
            .with_cert_resolver(service.resolver());
        let server = way.serve(&service, config);
        assert_eq!(server.kind(&older(Mode::Active)), Full);
        let error = server.refuse(&Client::new(Mode::Active)).client;
        let expected = PeerMisbehaved::AttemptedDowngradeToTls12WhenTls13IsSupported;
        assert_eq!(error.downcast::<rustls::Error>().unwrap(), expected.into());
    }
}

/// As [`start`], with keys that allow TLS 1.2.
fn allowing(host: TestHost) -> Service {
    let identities = MODES.map(identity);
    let keys = MODES.iter().zip(&identities);
    let builder = keys.fold(host.builder(), |builder, (mode, identity)| {
        builder.key(identity.key().mode(*mode).name(mode.to_string()).tls12())
    });
    builder.start().unwrap()
}

/// A client that has only TLS 1.2.
fn older(mode: Mode) -> Client {
    Client::with(mode, builder(client_provider()).with_no_client_auth())
}

fn builder(provider: CryptoProvider) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&TLS12])
        .unwrap()
        .with_root_certificates(Authority::shared().roots())
}

/// A provider that verifies only PKCS#1 signatures in a handshake.
fn without_pss() -> CryptoProvider {
    let mut provider = client_provider();
    let WebPkiSupportedAlgorithms { mapping, .. } = &mut provider.signature_verification_algorithms;
    let pkcs1 = mapping
        .iter()
        .find(|(scheme, _)| *scheme == SignatureScheme::RSA_PKCS1_SHA256);
    *mapping = std::slice::from_ref(pkcs1.unwrap());
    provider
}

/// A session store that must not be given a master secret.
#[derive(Debug)]
struct NeverStores;

impl StoresServerSessions for NeverStores {
    fn put(&self, _: Vec<u8>, _: Vec<u8>) -> bool {
        panic!("a TLS 1.2 session was stored");
    }

    fn get(&self, _: &[u8]) -> Option<Vec<u8>> {
        None
    }

    fn take(&self, _: &[u8]) -> Option<Vec<u8>> {
        None
    }

    fn can_cache(&self) -> bool {
        true
    }
}
