//! How many requests a handshake sends to the Service.

use lurkt::Mode;
use lurkt_testkit::{Counted, TestHost, on_every_host};
use rustls::HandshakeKind::*;

use crate::support::*;

on_every_host!(
    full_and_resumed_handshakes,
    an_unknown_ticket_costs_no_further_call,
    an_evicted_ticket_falls_back_to_a_full_handshake,
);

/// The calls of a full handshake and of a resumed one.
pub(crate) fn expected(way: Way, mode: Mode) -> [usize; 2] {
    match (way, mode) {
        (_, Mode::Keyless) => [1, 0],
        (Way::Acceptor, _) => [1, 1],
        (Way::Plain, _) => [2, 4],
    }
}

fn full_and_resumed_handshakes(host: TestHost) {
    let (service, calls) = Counted::wrap(&start(host.builder()));
    for (way, mode) in cases() {
        let (server, client) = (way.server(&service), Client::new(mode));
        let [full, resumed] = expected(way, mode);
        assert_eq!((server.kind(&client), calls.take()), (Full, full));
        assert_eq!((server.kind(&client), calls.take()), (Resumed, resumed));
    }
}

fn an_unknown_ticket_costs_no_further_call(host: TestHost) {
    let (service, calls) = Counted::wrap(&start(host.builder()));
    let other = start(host.builder());
    for (way, mode) in cases() {
        for issuer in [way.server(&other), Server::stock(local_key_config(mode))] {
            let client = Client::new(mode);
            issuer.connect(&client);
            let kind = way.server(&service).kind(&client);
            assert_eq!((kind, calls.take()), (Full, expected(way, mode)[0]));
        }
    }
}

fn an_evicted_ticket_falls_back_to_a_full_handshake(host: TestHost) {
    let (service, calls) = Counted::wrap(&start(host.builder().ticket_capacity(8)));
    // A plain config needs a call to learn that the ticket is gone.
    for (way, expected) in ways().zip([1, 3]) {
        let (server, client) = (way.server(&service), Client::new(Mode::Active));
        server.connect(&client);
        for _ in 0..4 {
            server.connect(&Client::new(Mode::Active));
        }
        calls.take();
        assert_eq!((server.kind(&client), calls.take()), (Full, expected));
        assert_eq!(server.kind(&client), Resumed);
    }
}
