//! Which certificate a client gets, and what is stapled to it.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use lurkt::{AcceptError, KeyKind, Mode, Service};
use lurkt_testkit::{Authority, Credulous, TestHost, client_provider, on_every_host};
use rustls::{
    AlertDescription,
    HandshakeKind::*,
    ServerConfig, ServerConnection, SignatureScheme,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::{
    hello::{picky, retrying},
    support::*,
};

on_every_host!(
    the_server_name_picks_the_key,
    one_name_may_have_an_rsa_and_an_ecdsa_key,
    a_resolver_is_asked_once_for_each_hello,
    a_resolver_may_turn_a_client_away,
    a_foreign_key_is_an_error,
    a_foreign_key_spoils_no_other_handshake,
    an_ocsp_response_is_stapled,
);

fn the_server_name_picks_the_key(host: TestHost) {
    let issue = |hosts| Authority::shared().issue(KeyKind::P256, hosts);
    let first = issue(&["first.test"]);
    let wild = issue(&["*.site.test"]);
    let exact = issue(&["www.site.test", "other.test"]);
    let builder = host.builder().key(first.key()).key(wild.key());
    let service = builder.key(exact.key()).start().unwrap();
    for way in ways() {
        for (name, identity) in [
            ("first.test", &first),
            ("mail.site.test", &wild),
            ("www.site.test", &exact),
            ("WWW.Site.Test", &exact),
            ("other.test", &exact),
            ("site.test", &first),
            ("a.b.site.test", &first),
            ("127.0.0.1", &first),
        ] {
            println!("{name}");
            let client = credulous(None).0.to(name);
            let pair = way.server(&service).connect(&client);
            pair.assert_presents(identity);
        }
    }
}

fn one_name_may_have_an_rsa_and_an_ecdsa_key(host: TestHost) {
    let issue = |kind| Authority::shared().issue(kind, &[&site(Mode::Active)]);
    let (rsa, ecdsa) = (issue(KeyKind::Rsa2048), issue(KeyKind::P256));
    let builder = host.builder().key(rsa.key()).key(ecdsa.key());
    let service = builder.start().unwrap();
    for way in ways() {
        for (scheme, identity) in [
            (None, &ecdsa),
            (Some(SignatureScheme::ECDSA_NISTP256_SHA256), &ecdsa),
            (Some(SignatureScheme::RSA_PSS_SHA256), &rsa),
            (Some(SignatureScheme::RSA_PSS_SHA384), &rsa),
            (Some(SignatureScheme::RSA_PSS_SHA512), &rsa),
        ] {
            let pair = way.server(&service).connect(&credulous(scheme).0);
            pair.assert_presents(identity);
        }
    }
}

fn a_resolver_is_asked_once_for_each_hello(host: TestHost) {
    let service = start(host.builder());
    for (way, mode) in cases() {
        for (service, client, first, hellos) in [
            (&service, Client::new(mode), Full, 1),
            (
                &picky(&service),
                retrying(mode),
                FullWithHelloRetryRequest,
                2,
            ),
        ] {
            let (config, resolver) =
                Fixed::config(service, service.certified_key(&mode.to_string()));
            let server = way.serve(service, config);
            for kind in [first, Resumed] {
                assert_eq!(server.kind(&client), kind);
                assert_eq!(resolver.asked.swap(0, Ordering::SeqCst), hellos);
            }
        }
    }
}

fn a_resolver_may_turn_a_client_away(host: TestHost) {
    let service = start(host.builder());
    for way in ways() {
        let server = way.serve(&service, Fixed::config(&service, None).0);
        let refused = server.refuse(&Client::new(Mode::Active));
        assert_eq!(refused.alert(), Some(AlertDescription::AccessDenied));
    }
}

fn a_foreign_key_is_an_error(host: TestHost) {
    let service = start(host.builder());
    for way in ways() {
        let refused = way
            .serve(&service, foreign(&service))
            .refuse(&Client::new(Mode::Active));
        assert!(
            matches!(refused.cause(), AcceptError::ForeignKey),
            "{refused:?}"
        );
        if way == Way::Acceptor {
            assert_eq!(refused.alert(), Some(AlertDescription::InternalError));
        }
    }
}

fn a_foreign_key_spoils_no_other_handshake(host: TestHost) {
    let service = start(host.builder());
    let mut client = Client::new(Mode::Active).connection();
    let plain = service.plain_config(config(&service)).unwrap();
    let mut server = ServerConnection::new(plain).unwrap();
    transfer(&mut client, &mut server);
    transfer(&mut server, &mut client);
    Way::Plain
        .serve(&service, foreign(&service))
        .refuse(&Client::new(Mode::Active));
    transfer(&mut client, &mut server);
    assert!(!server.is_handshaking());
}

fn an_ocsp_response_is_stapled(host: TestHost) {
    let service = start(host.builder());
    for (way, mode) in cases() {
        let server = way.server(&service);
        for response in [&b"first"[..], b"renewed", b""] {
            service
                .set_ocsp(&mode.to_string(), response.into())
                .unwrap();
            for asked in MODES {
                let (client, verifier) = credulous(None);
                server.connect(&client.to(&site(asked)));
                let expected = if asked == mode { response } else { b"" };
                assert_eq!(verifier.staple(), expected);
            }
        }
    }
}

/// A config whose key is in this process.
fn foreign(service: &Service) -> ServerConfig {
    let identity = identity(Mode::Active);
    let builder = service.config_builder().with_no_client_auth();
    builder
        .with_single_cert(identity.chain.clone(), identity.private_key())
        .unwrap()
}

/// Gives every client the same answer.
#[derive(Debug)]
struct Fixed {
    key: Option<Arc<CertifiedKey>>,
    asked: AtomicUsize,
}

impl Fixed {
    fn config(service: &Service, key: Option<Arc<CertifiedKey>>) -> (ServerConfig, Arc<Self>) {
        let asked = AtomicUsize::new(0);
        let (mut config, resolver) = (config(service), Arc::new(Self { key, asked }));
        config.cert_resolver = resolver.clone();
        (config, resolver)
    }
}

impl ResolvesServerCert for Fixed {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.asked.fetch_add(1, Ordering::SeqCst);
        self.key.clone()
    }
}

fn credulous(only: Option<SignatureScheme>) -> (Client, Arc<Credulous>) {
    let verifier = Arc::new(Credulous::new(&client_provider(), only));
    let client = Client::new(Mode::Active).edit(|config| {
        config
            .dangerous()
            .set_certificate_verifier(verifier.clone())
    });
    (client, verifier)
}
