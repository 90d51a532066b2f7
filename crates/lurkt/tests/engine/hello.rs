//! ClientHellos that are retried, or that come in pieces.

use std::sync::Arc;

use lurkt::{Mode, Service};
use lurkt_testkit::{Counted, TestHost, on_every_host};
use rustls::{
    HandshakeKind::*,
    NamedGroup, ServerConnection,
    client::{
        ClientSessionMemoryCache, ClientSessionStore, Resumption, Tls12ClientSessionValue,
        Tls13ClientSessionValue,
    },
    pki_types::ServerName,
};

use crate::{calls, support::*};

on_every_host!(
    a_retry_costs_no_further_call,
    retries_interleave_on_one_thread,
    a_hello_may_come_in_pieces,
    a_retried_hello_may_come_in_pieces,
);

/// The Service without the group of a [`retrying`] client's first share.
pub(crate) fn picky(service: &Service) -> Service {
    let base = with_groups(&[NamedGroup::secp256r1]);
    service.clone().with_base_provider(&base).unwrap()
}

/// A client that every handshake with a [`picky`] server asks to retry.
pub(crate) fn retrying(mode: Mode) -> Client {
    let provider = with_groups(&[NamedGroup::X25519, NamedGroup::secp256r1]);
    let store = Arc::new(TicketsOnly(ClientSessionMemoryCache::new(256)));
    Client::on(mode, provider).edit(|config| config.resumption = Resumption::store(store))
}

fn a_retry_costs_no_further_call(host: TestHost) {
    let (service, calls) = Counted::wrap(&start(host.builder()));
    for (way, mode) in cases() {
        let (server, client) = (way.server(&picky(&service)), retrying(mode));
        let kinds = [FullWithHelloRetryRequest, Resumed];
        for expected in kinds.into_iter().zip(calls::expected(way, mode)) {
            let pair = server.connect(&client);
            assert_eq!((pair.kind(), calls.take()), expected);
            assert_eq!(pair.group(), NamedGroup::secp256r1);
        }
    }
}

fn retries_interleave_on_one_thread(host: TestHost) {
    let service = picky(&start(host.builder()));
    let plain = service.plain_config(config(&service)).unwrap();
    let clients = [Mode::Active, Mode::Active, Mode::Keyless, Mode::Passive].map(retrying);
    for kind in [FullWithHelloRetryRequest, Resumed] {
        let connect = |client: &Client| {
            let server = ServerConnection::new(plain.clone()).unwrap();
            (client.connection(), server)
        };
        let mut pairs = clients.each_ref().map(connect);
        for _ in 0..3 {
            for (client, server) in &mut pairs {
                transfer(client, server);
                transfer(server, client);
            }
        }
        for (client, server) in &pairs {
            assert!(!client.is_handshaking() && !server.is_handshaking());
            assert_eq!(client.handshake_kind(), Some(kind));
            assert_eq!(client.tls13_tickets_received(), 2);
        }
    }
}

fn a_hello_may_come_in_pieces(host: TestHost) {
    in_pieces(&start(host.builder()), Client::new, Full);
}

fn a_retried_hello_may_come_in_pieces(host: TestHost) {
    let service = picky(&start(host.builder()));
    in_pieces(&service, retrying, FullWithHelloRetryRequest);
}

fn in_pieces(service: &Service, client: fn(Mode) -> Client, first: rustls::HandshakeKind) {
    for (way, mode) in cases() {
        for (segment, record) in [(1, None), (ROOMY, Some(32)), (7, Some(32))] {
            let mut config = config(service);
            config.max_fragment_size = record;
            let server = way.serve(service, config);
            let client = client(mode).edit(|config| config.max_fragment_size = record);
            for kind in [first, Resumed] {
                let (near, far) = pipe(segment);
                let pair = block_on(meet(client.connect(near), server.accept_with(far, |_| ())));
                assert_eq!(pair.unwrap().kind(), kind);
            }
        }
    }
}

/// Keeps tickets, but not the group that the server asked for.
#[derive(Debug)]
struct TicketsOnly(ClientSessionMemoryCache);

impl ClientSessionStore for TicketsOnly {
    fn insert_tls13_ticket(&self, name: ServerName<'static>, ticket: Tls13ClientSessionValue) {
        self.0.insert_tls13_ticket(name, ticket);
    }

    fn take_tls13_ticket(&self, name: &ServerName<'static>) -> Option<Tls13ClientSessionValue> {
        self.0.take_tls13_ticket(name)
    }

    fn set_kx_hint(&self, _: ServerName<'static>, _: NamedGroup) {}

    fn kx_hint(&self, _: &ServerName<'_>) -> Option<NamedGroup> {
        None
    }

    fn set_tls12_session(&self, _: ServerName<'static>, _: Tls12ClientSessionValue) {}

    fn tls12_session(&self, _: &ServerName<'_>) -> Option<Tls12ClientSessionValue> {
        None
    }

    fn remove_tls12_session(&self, _: &ServerName<'static>) {}
}
