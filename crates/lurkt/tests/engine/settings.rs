//! The user's other rustls settings.

use std::sync::Arc;

use lurkt::{AcceptError, Mode};
use lurkt_testkit::{TestHost, on_every_host};
use rustls::{AlertDescription, CipherSuite, HandshakeKind::*, NamedGroup, crypto::CryptoProvider};

use crate::support::*;

on_every_host!(
    alpn_follows_the_servers_order,
    an_alpn_mismatch_is_an_alert,
    alpn_may_be_edited_on_a_clone_of_a_plain_config,
    records_keep_to_the_fragment_size,
    the_base_provider_may_be_ring,
    the_base_provider_may_be_part_of_lurkts_own,
    the_suite_order_is_kept,
);

fn alpn_follows_the_servers_order(host: TestHost) {
    let service = start(host.builder());
    for (way, mode) in cases() {
        let mut config = config(&service);
        config.alpn_protocols = protocols(&["h2", "http/1.1"]);
        let (server, client) = (way.serve(&service, config), Client::new(mode));
        for (offer, kind, chosen) in [
            (&["http/1.1", "h2"][..], Full, Some(&b"h2"[..])),
            (&["http/1.1"], Resumed, Some(b"http/1.1")),
            (&[], Resumed, None),
        ] {
            let pair = server.connect(&offering(client.clone(), offer));
            assert_eq!((pair.kind(), pair.client().alpn_protocol()), (kind, chosen));
            assert_eq!(pair.server().alpn_protocol(), chosen);
        }
    }
}

fn an_alpn_mismatch_is_an_alert(host: TestHost) {
    let service = start(host.builder());
    for (way, mode) in cases() {
        let mut config = config(&service);
        config.alpn_protocols = protocols(&["h2"]);
        let (server, client) = (way.serve(&service, config), Client::new(mode));
        // The second time, the client has a ticket.
        for _ in 0..2 {
            let refused = server.refuse(&offering(client.clone(), &["smtp"]));
            assert_eq!(
                refused.alert(),
                Some(AlertDescription::NoApplicationProtocol)
            );
            assert!(matches!(
                refused.server,
                AcceptError::Tls(rustls::Error::NoApplicationProtocol)
            ));
            server.connect(&client);
        }
    }
}

fn alpn_may_be_edited_on_a_clone_of_a_plain_config(host: TestHost) {
    let service = start(host.builder());
    let mut plain = Arc::unwrap_or_clone(service.plain_config(config(&service)).unwrap());
    plain.alpn_protocols = protocols(&["h2"]);
    let server = Server::stock(plain);
    for mode in MODES {
        let client = offering(Client::new(mode), &["h2"]);
        for kind in [Full, Resumed] {
            let pair = server.connect(&client);
            assert_eq!(
                (pair.kind(), pair.client().alpn_protocol()),
                (kind, Some(&b"h2"[..]))
            );
        }
    }
}

fn records_keep_to_the_fragment_size(host: TestHost) {
    let service = start(host.builder());
    for way in ways() {
        let longest = |limit| {
            let mut config = config(&service);
            config.max_fragment_size = limit;
            let hello = Client::new(Mode::Active).hello();
            let answer = way.serve(&service, config).answer(&hello).1;
            let (mut rest, mut longest) = (&answer[..], 0);
            while let [_, _, _, high, low, body @ ..] = rest {
                let len = usize::from(u16::from_be_bytes([*high, *low]));
                (rest, longest) = (&body[len..], longest.max(len));
            }
            longest
        };
        // The size counts the header, but not the content type and tag that encryption adds.
        assert_eq!(longest(Some(128)), 128 - 5 + 1 + 16);
        assert!(longest(None) > 256);
    }
}

fn the_base_provider_may_be_ring(host: TestHost) {
    #[allow(deprecated, reason = "servers still run on it")]
    let ring = rustls::crypto::ring::default_provider();
    let service = start(host.builder()).with_base_provider(&ring).unwrap();
    for (way, mode) in cases() {
        let (server, client) = (way.server(&service), Client::new(mode));
        for kind in [Full, Resumed] {
            let pair = server.connect(&client);
            assert_eq!(pair.kind(), kind);
            // The client prefers ML-KEM, which ring lacks.
            assert!(!pair.group().post_quantum_secure());
        }
    }
}

fn the_base_provider_may_be_part_of_lurkts_own(host: TestHost) {
    let service = start(host.builder());
    let mut base = CryptoProvider::clone(&service.provider());
    base.kx_groups.retain(|kx| kx.name() == NamedGroup::X25519);
    let service = service.with_base_provider(&base).unwrap();
    for (way, mode) in cases() {
        let pair = way.server(&service).connect(&Client::new(mode));
        assert_eq!(pair.group(), NamedGroup::X25519);
    }
}

fn the_suite_order_is_kept(host: TestHost) {
    let chacha = CipherSuite::TLS13_CHACHA20_POLY1305_SHA256;
    let aes = CipherSuite::TLS13_AES_128_GCM_SHA256;
    let service = start(host.builder());
    for way in ways() {
        for [ours, theirs] in [[chacha, aes], [aes, chacha]] {
            let base = with_suites(&[ours, theirs]);
            let service = service.clone().with_base_provider(&base).unwrap();
            for (insist, expected) in [(true, ours), (false, theirs)] {
                let mut config = config(&service);
                config.ignore_client_order = insist;
                let client = Client::on(Mode::Active, with_suites(&[theirs, ours]));
                assert_eq!(
                    way.serve(&service, config).connect(&client).suite(),
                    expected
                );
            }
        }
    }
}

fn offering(client: Client, names: &[&str]) -> Client {
    client.edit(|config| config.alpn_protocols = protocols(names))
}

fn protocols(names: &[&str]) -> Vec<Vec<u8>> {
    names.iter().map(|name| name.as_bytes().to_vec()).collect()
}
