//! Starting a Service and binding a config to it.

use std::{fs, sync::Arc, time::Duration};

use lurkt::{ConfigError, Error, Key, KeyKind, Mode, Protection};
use lurkt_testkit::{TestHost, client_provider, on_every_host};
use rustls::{
    CipherSuite, ClientConfig, HandshakeKind::*, RootCertStore, ServerConfig,
    crypto::CryptoProvider,
};

use crate::support::*;

on_every_host!(
    a_generated_key_has_a_certificate_that_verifies,
    a_key_file_error_names_the_file,
    a_bad_name_is_an_error,
    limits_are_checked,
    a_config_on_another_provider_is_refused,
    a_config_that_was_never_bound_says_so,
);

fn a_generated_key_has_a_certificate_that_verifies(host: TestHost) {
    let key = Key::generate(KeyKind::P256, [site(Mode::Active)]);
    let service = host.builder().key(key).start().unwrap();
    let mut roots = RootCertStore::empty();
    roots
        .add(service.keys()[0].chain[0].clone().into())
        .unwrap();
    for way in ways() {
        let config = ClientConfig::builder_with_provider(client_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots.clone())
            .with_no_client_auth();
        let client = Client::with(Mode::Active, config);
        assert_eq!(way.server(&service).kind(&client), Full);
    }
}

fn a_key_file_error_names_the_file(host: TestHost) {
    let (ours, other) = (identity(Mode::Active), identity(Mode::Active));
    let missing = ours.key_path.with_file_name("missing.pem");
    let junk = ours.key_path.with_file_name("junk.pem");
    fs::write(&junk, "not a key").unwrap();
    for (cert, key, culprit) in [
        (&ours.cert_path, &missing, &missing),
        (&ours.cert_path, &junk, &junk),
        (&ours.cert_path, &other.key_path, &other.key_path),
        (&junk, &ours.key_path, &junk),
    ] {
        let error = host.builder().key(Key::files(cert, key)).start();
        let Err(Error::Start(lurkt_host::Error::KeyFile(text))) = error else {
            panic!("{error:?}");
        };
        assert!(text.contains(culprit.to_str().unwrap()), "{text}");
    }
}

fn a_bad_name_is_an_error(host: TestHost) {
    let key = |site: &str, name: &str| Key::generate(KeyKind::P256, [site]).name(name);
    for (second, expected) in [
        (
            key("b.test", "a"),
            "key a: the Service refused: that name is taken",
        ),
        (
            key("b.test", "a/b"),
            "key a/b: the Service refused: a name takes",
        ),
        (key("b test", "b"), "key b: `b test` is not a DNS name"),
    ] {
        let builder = host.builder().key(key("a.test", "a")).key(second);
        let error = builder.start().unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

fn limits_are_checked(host: TestHost) {
    assert!(matches!(host.builder().start(), Err(Error::NoKeys)));
    let builder = || host.builder().key(Key::generate(KeyKind::P256, ["a.test"]));
    let error = builder().ticket_capacity(usize::MAX).start();
    assert!(matches!(error, Err(Error::TicketCapacity(usize::MAX))));
    let week = Duration::from_secs(7 * 24 * 60 * 60);
    for lifetime in [
        Duration::from_millis(999),
        week + Duration::from_secs(1),
        Duration::MAX,
    ] {
        let error = builder().ticket_lifetime(lifetime).start();
        assert!(matches!(error, Err(Error::TicketLifetime(given)) if given == lifetime));
    }
    let service = builder().ticket_lifetime(week).start().unwrap();
    let error = service.set_ocsp("key-2", vec![1]);
    assert!(matches!(error, Err(Error::UnknownKey(name)) if name == "key-2"));
    let old = with_suites(&[CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256]);
    let error = service.with_base_provider(&old);
    assert!(matches!(error, Err(Error::Config(ConfigError::Tls(_)))));
}

fn a_config_on_another_provider_is_refused(host: TestHost) {
    let service = start(host.builder());
    let (stock, ours) = (client_provider(), || {
        CryptoProvider::clone(&service.provider())
    });
    let mut providers = [client_provider(), ours(), ours(), ours()];
    providers[1].kx_groups.push(stock.kx_groups[0]);
    providers[2].cipher_suites.push(stock.cipher_suites[0]);
    providers[3].secure_random = stock.secure_random;
    for provider in providers {
        let config = ServerConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_cert_resolver(service.resolver());
        for error in [
            service.acceptor(config.clone()).err(),
            service.plain_config(config).err(),
        ] {
            assert!(matches!(error, Some(Error::Config(ConfigError::Provider))));
        }
    }
}

fn a_config_that_was_never_bound_says_so(host: TestHost) {
    let service = start(host.builder());
    let refused = Server::stock(config(&service)).refuse(&Client::new(Mode::Active));
    let error = refused.server.to_string();
    assert!(error.contains("service.plain_config"), "{error}");
}

#[test]
fn the_in_process_host_claims_no_protection() {
    let service = start(TestHost::InProcess.builder());
    assert_eq!(service.protection(), Protection::Nothing);
}
