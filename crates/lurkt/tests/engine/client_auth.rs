//! Client certificates.

use std::num::NonZeroUsize;

use lurkt::{KeyKind, Mode, Service};
use lurkt_proto::Request;
use lurkt_testkit::{Authority, Counted, Identity, TestHost, client_provider, on_every_host};
use rustls::{AlertDescription, HandshakeKind::*, ServerConfig, server::WebPkiClientVerifier};

use crate::{calls, support::*};

on_every_host!(
    a_certificate_costs_one_message_and_survives_resumption,
    a_required_certificate_must_be_given_and_trusted,
    an_optional_certificate_may_be_left_out,
    a_ticket_from_another_config_stands_in_for_no_certificate,
);

fn a_certificate_costs_one_message_and_survives_resumption(host: TestHost) {
    let uncounted = start_in_order(host);
    let (service, calls) = Counted::wrap(&uncounted);
    for (way, mode) in cases() {
        let server = way.serve(&service, asking(&service, true));
        let (client, identity) = certified(mode, Authority::shared());
        let [full, resumed] = calls::expected(way, mode);
        let full = full + usize::from(mode != Mode::Keyless);
        for expected in [(Full, full), (Resumed, resumed), (Resumed, resumed)] {
            let pair = server.connect(&client);
            assert_eq!((pair.kind(), calls.take()), expected);
            assert_eq!(pair.server().peer_certificates().unwrap(), identity.chain);
            settle(&uncounted);
        }
    }
}

fn a_required_certificate_must_be_given_and_trusted(host: TestHost) {
    let service = start(host.builder());
    let stranger = Authority::new("stranger");
    for (way, mode) in cases() {
        let server = way.serve(&service, asking(&service, true));
        for (client, alert) in [
            (Client::new(mode), AlertDescription::CertificateRequired),
            (certified(mode, &stranger).0, AlertDescription::UnknownCA),
        ] {
            assert_eq!(server.refuse(&client).alert(), Some(alert));
        }
    }
}

fn an_optional_certificate_may_be_left_out(host: TestHost) {
    let service = start_in_order(host);
    for (way, mode) in cases() {
        let server = way.serve(&service, asking(&service, false));
        let (known, identity) = certified(mode, Authority::shared());
        for (client, chain) in [
            (Client::new(mode), None),
            (known, Some(&identity.chain[..])),
        ] {
            for kind in [Full, Resumed] {
                let pair = server.connect(&client);
                assert_eq!(
                    (pair.kind(), pair.server().peer_certificates()),
                    (kind, chain)
                );
                settle(&service);
            }
        }
    }
}

fn a_ticket_from_another_config_stands_in_for_no_certificate(host: TestHost) {
    let service = start_in_order(host);
    for (way, mode) in cases() {
        let strict = way.serve(&service, asking(&service, true));
        for lax in [config(&service), asking(&service, false)] {
            let client = Client::new(mode);
            let pair = way.serve(&service, lax).connect(&client);
            assert_eq!(pair.client().tls13_tickets_received(), 2);
            settle(&service);
            let alert = strict.refuse(&client).alert();
            assert_eq!(alert, Some(AlertDescription::CertificateRequired));
        }
    }
}

pub(crate) fn asking(service: &Service, required: bool) -> ServerConfig {
    let roots = Authority::shared().roots();
    let mut verifier = WebPkiClientVerifier::builder_with_provider(roots, service.provider());
    if !required {
        verifier = verifier.allow_unauthenticated();
    }
    service
        .config_builder()
        .with_client_cert_verifier(verifier.build().unwrap())
        .with_cert_resolver(service.resolver())
}

fn certified(mode: Mode, issuer: &Authority) -> (Client, Identity) {
    let identity = issuer.issue(KeyKind::P256, &["client.test"]);
    let config = Authority::shared()
        .client(client_provider())
        .with_client_auth_cert(identity.chain.clone(), identity.private_key());
    (Client::with(mode, config.unwrap()), identity)
}

/// With one worker, the Service takes requests in the order in which they are submitted.
fn start_in_order(host: TestHost) -> Service {
    start(host.builder().workers(NonZeroUsize::MIN))
}

/// Waits until the Service has had the message that activates the last tickets.
fn settle(service: &Service) {
    block_on(async { service.host().submit(&Request::Keys { after: "" }).await }).unwrap();
}
