//! Key types, groups and suites.

use lurkt::{KeyKind, Mode};
use lurkt_testkit::{Authority, KINDS, TestHost, on_every_host};
use rustls::{
    AlertDescription, CipherSuite, ClientConfig,
    HandshakeKind::*,
    NamedGroup,
    client::{KeyShareSelection, KeyShareSelector, Resumption},
    crypto::SupportedKxGroup,
};

use crate::support::*;

on_every_host!(
    every_key_type_signs,
    every_group_agrees,
    every_suite_protects,
    the_post_quantum_group_is_preferred,
    a_first_classical_share_needs_no_retry,
    a_client_with_nothing_in_common_is_told,
);

/// Those that have Ed448 and X448, which the enclave lacks.
#[cfg(feature = "curve448")]
const CURVE_448_HOSTS: &[TestHost] = &[
    TestHost::InProcess,
    TestHost::Ring,
    #[cfg(target_os = "linux")]
    TestHost::Isolated,
];

fn every_key_type_signs(host: TestHost) {
    sign_with(host, &KINDS);
}

#[cfg(feature = "curve448")]
#[test]
fn ed448_signs() {
    for host in CURVE_448_HOSTS {
        sign_with(*host, &[KeyKind::Ed448]);
    }
}

fn every_group_agrees(host: TestHost) {
    agree_on(
        host,
        &[&[NamedGroup::X25519MLKEM768], &CLASSICAL[..]].concat(),
    );
}

#[cfg(feature = "curve448")]
#[test]
fn x448_agrees() {
    for host in CURVE_448_HOSTS {
        agree_on(*host, &[NamedGroup::X448]);
    }
}

fn every_suite_protects(host: TestHost) {
    let service = start(host.builder());
    for (way, mode) in cases() {
        let server = way.server(&service);
        for suite in [
            CipherSuite::TLS13_AES_128_GCM_SHA256,
            CipherSuite::TLS13_AES_256_GCM_SHA384,
            CipherSuite::TLS13_CHACHA20_POLY1305_SHA256,
        ] {
            let client = Client::on(mode, with_suites(&[suite]));
            for kind in [Full, Resumed] {
                let pair = server.connect(&client);
                assert_eq!((pair.suite(), pair.kind()), (suite, kind));
            }
        }
    }
}

fn the_post_quantum_group_is_preferred(host: TestHost) {
    let service = start(host.builder());
    let (hybrid, classical) = (NamedGroup::X25519MLKEM768, NamedGroup::X25519);
    for way in ways() {
        let client = |groups: &[_]| Client::on(Mode::Active, with_groups(groups));
        let one_share = |config: &mut ClientConfig| config.kx_selector = &FirstGroup;
        for (client, kind) in [
            (client(&[hybrid, classical]), Full),
            (client(&[classical, hybrid]), Full),
            (
                client(&[classical, hybrid]).edit(one_share),
                FullWithHelloRetryRequest,
            ),
        ] {
            let pair = way.server(&service).connect(&client);
            assert_eq!((pair.group(), pair.kind()), (hybrid, kind));
        }
    }
}

fn a_first_classical_share_needs_no_retry(host: TestHost) {
    let service = start(host.builder());
    for way in ways() {
        let mut groups = CLASSICAL;
        for _ in CLASSICAL {
            groups.rotate_left(1);
            let client = Client::on(Mode::Active, with_groups(&groups));
            let pair = way.server(&service).connect(&client);
            assert_eq!((pair.group(), pair.kind()), (groups[0], Full));
        }
    }
}

fn a_client_with_nothing_in_common_is_told(host: TestHost) {
    let base = with_groups(&[NamedGroup::X25519]);
    let service = start(host.builder()).with_base_provider(&base).unwrap();
    let mut no_scheme = base.clone();
    let schemes = &mut no_scheme.signature_verification_algorithms.mapping;
    *schemes = &schemes[..1];
    let old = with_suites(&[CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256]);
    for (way, mode) in cases() {
        for (provider, alert) in [
            (
                with_groups(&[NamedGroup::secp256r1]),
                AlertDescription::HandshakeFailure,
            ),
            (no_scheme.clone(), AlertDescription::HandshakeFailure),
            (
                old.clone(),
                match way {
                    Way::Acceptor => AlertDescription::ProtocolVersion,
                    Way::Plain => AlertDescription::HandshakeFailure,
                },
            ),
        ] {
            let refused = way.server(&service).refuse(&Client::on(mode, provider));
            assert_eq!(refused.alert(), Some(alert), "{refused:?}");
        }
    }
}

fn sign_with(host: TestHost, kinds: &[KeyKind]) {
    let mut builder = host.builder();
    let mut sites = Vec::new();
    for kind in kinds {
        for mode in MODES {
            let name = format!("{kind}.{}", site(mode));
            let identity = Authority::shared().issue(*kind, &[&name]);
            builder = builder.key(identity.key().mode(mode));
            sites.push((Client::new(mode).to(&name), identity, *kind));
        }
    }
    let service = builder.start().unwrap();
    for ((client, identity, kind), key) in sites.into_iter().zip(service.keys()) {
        assert_eq!(key.kind, kind);
        let client = client.edit(|config| config.resumption = Resumption::disabled());
        for way in ways() {
            let pair = way.server(&service).connect(&client);
            pair.assert_presents(&identity);
        }
    }
}

fn agree_on(host: TestHost, groups: &[NamedGroup]) {
    let service = start(host.builder());
    for (way, mode) in cases() {
        let server = way.server(&service);
        for group in groups {
            let client = Client::on(mode, with_groups(&[*group]));
            for kind in [Full, Resumed] {
                let pair = server.connect(&client);
                assert_eq!((pair.group(), pair.kind()), (*group, kind));
            }
        }
    }
}

/// Sends a share for the first group only.
#[derive(Debug)]
struct FirstGroup;

impl KeyShareSelector for FirstGroup {
    fn select_key_shares(
        &self,
        _: Option<usize>,
        _: &[&'static dyn SupportedKxGroup],
    ) -> KeyShareSelection {
        KeyShareSelection::new().with(0)
    }
}

const CLASSICAL: [NamedGroup; 3] = [
    NamedGroup::X25519,
    NamedGroup::secp256r1,
    NamedGroup::secp384r1,
];
