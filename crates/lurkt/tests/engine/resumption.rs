//! Tickets: who gets them, where they work, and what they carry.

use std::{io::Write, sync::Arc};

use lurkt::{AcceptError, CallError, Mode, Refusal};
use lurkt_testkit::{TestHost, on_every_host};
use rustls::{
    AlertDescription, ClientConnection, HandshakeKind::*, PeerMisbehaved, crypto::aws_lc_rs,
    server::NoServerSessionStorage,
};
use tokio_rustls::TlsConnector;

use crate::support::*;

on_every_host!(
    each_resumption_brings_new_tickets,
    a_resumption_need_not_bring_new_tickets,
    a_store_that_keeps_nothing_turns_resumption_off,
    a_store_that_keeps_nothing_declines_the_tickets_of_other_configs,
    a_service_with_no_room_issues_no_tickets,
    acceptors_of_one_service_share_tickets,
    a_ticket_works_once,
    a_wrong_binder_is_a_decrypt_error,
    resumption_data_comes_back,
    a_keyless_key_uses_the_configs_ticketer,
    early_data_is_not_invited,
    early_data_is_not_accepted,
);

fn each_resumption_brings_new_tickets(host: TestHost) {
    let service = start(host.builder());
    for (way, mode) in cases() {
        let mut config = config(&service);
        config.send_tls13_tickets = 1;
        let (server, client) = (way.serve(&service, config), Client::new(mode));
        for kind in [Full, Resumed, Resumed, Resumed] {
            let pair = server.connect(&client);
            let tickets = pair.client().tls13_tickets_received();
            assert_eq!((pair.kind(), tickets), (kind, 1));
        }
    }
}

fn a_resumption_need_not_bring_new_tickets(host: TestHost) {
    let service = start(host.builder());
    for (way, mode) in cases() {
        let mut config = config(&service);
        let (issuing, silent) = match way {
            Way::Acceptor => {
                let issuing = way.serve(&service, config.clone());
                config.send_tls13_tickets = 0;
                (issuing, way.serve(&service, config))
            }
            Way::Plain => {
                let mut plain = Arc::unwrap_or_clone(service.plain_config(config).unwrap());
                let issuing = Server::stock(plain.clone());
                plain.send_tls13_tickets = 0;
                (issuing, Server::stock(plain))
            }
        };
        let client = Client::new(mode);
        let pair = issuing.connect(&client);
        assert_eq!(pair.client().tls13_tickets_received(), 2);
        for kind in [Resumed, Resumed, Full] {
            let pair = silent.connect(&client);
            let tickets = pair.client().tls13_tickets_received();
            assert_eq!((pair.kind(), tickets), (kind, 0));
        }
    }
}

fn a_store_that_keeps_nothing_turns_resumption_off(host: TestHost) {
    let service = start(host.builder());
    for (way, mode) in cases() {
        let (server, client) = (forgetful(way, &service), Client::new(mode));
        assert_eq!(server.connect(&client).client().tls13_tickets_received(), 0);
        assert_eq!(server.kind(&client), Full);
    }
}

fn a_store_that_keeps_nothing_declines_the_tickets_of_other_configs(host: TestHost) {
    let service = start(host.builder());
    for (way, mode) in cases() {
        let client = Client::new(mode);
        way.server(&service).connect(&client);
        assert_eq!(forgetful(way, &service).kind(&client), Full);
    }
}

fn a_service_with_no_room_issues_no_tickets(host: TestHost) {
    let service = start(host.builder().ticket_capacity(0));
    for way in ways() {
        let pair = way.server(&service).connect(&Client::new(Mode::Active));
        assert_eq!(pair.client().tls13_tickets_received(), 0);
    }
}

fn acceptors_of_one_service_share_tickets(host: TestHost) {
    let service = start(host.builder());
    for way in ways() {
        let client = Client::new(Mode::Active);
        way.server(&service).connect(&client);
        assert_eq!(Way::Acceptor.server(&service).kind(&client), Resumed);
    }
}

fn a_ticket_works_once(host: TestHost) {
    let service = start(host.builder());
    for (way, mode) in cases() {
        let (server, client) = (way.server(&service), Client::new(mode));
        server.connect(&client);
        let hello = client.hello();
        assert!(selects_psk(&server.answer(&hello).1));
        assert!(!selects_psk(&server.answer(&hello).1));
    }
}

fn a_wrong_binder_is_a_decrypt_error(host: TestHost) {
    let service = start(host.builder());
    for (way, mode) in cases() {
        let (server, client) = (way.server(&service), Client::new(mode));
        server.connect(&client);
        let mut hello = client.hello();
        // The binder ends the ClientHello (RFC 8446, 4.2.11).
        *hello.last_mut().unwrap() ^= 1;
        let (error, answer) = server.answer(&hello);
        assert_eq!(answer, alert(AlertDescription::DecryptError));
        match error {
            AcceptError::Service(error) => assert_eq!(error, CallError::from(Refusal::BadBinder)),
            AcceptError::Tls(error) => assert_eq!(error, PeerMisbehaved::IncorrectBinder.into()),
            error => panic!("{error}"),
        }
    }
}

fn resumption_data_comes_back(host: TestHost) {
    let service = start(host.builder());
    for (way, mode) in cases() {
        let (server, client) = (way.server(&service), Client::new(mode));
        let mut expected = None;
        for data in [&b"first"[..], b"second", b"third"] {
            let (near, far) = pipe(ROOMY);
            let accept = server.accept_with(far, |server| server.set_resumption_data(data));
            let pair = block_on(meet(client.connect(near), accept)).unwrap();
            assert_eq!(pair.server().received_resumption_data(), expected);
            expected = Some(data);
        }
    }
}

fn a_keyless_key_uses_the_configs_ticketer(host: TestHost) {
    let service = start(host.builder());
    for way in ways() {
        let mut config = config(&service);
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.ticketer = aws_lc_rs::Ticketer::new().unwrap();
        let client = Client::new(Mode::Keyless);
        assert_eq!(way.serve(&service, config.clone()).kind(&client), Full);
        assert_eq!(way.serve(&service, config).kind(&client), Resumed);
    }
}

fn early_data_is_not_invited(host: TestHost) {
    let service = start(host.builder());
    for (way, mode) in cases() {
        let mut config = config(&service);
        config.max_early_data_size = 1024;
        let client = Client::new(mode).edit(|config| config.enable_early_data = true);
        way.serve(&service, config).connect(&client);
        assert!(client.connection().early_data().is_none());
    }
}

/// As when a server that took 0-RTT data moves to lurkt and keeps its session store.
fn early_data_is_not_accepted(host: TestHost) {
    let service = start(host.builder());
    for (way, mode) in cases() {
        let (before, mut config) = (local_key_config(mode), config(&service));
        config.session_storage = before.session_storage.clone();
        config.max_early_data_size = before.max_early_data_size;
        let client = Client::new(mode).edit(|config| config.enable_early_data = true);
        Server::stock(before).connect(&client);

        let (server, (near, far)) = (way.serve(&service, config), pipe(ROOMY));
        let send_early = |client: &mut ClientConnection| {
            client.early_data().unwrap().write_all(b"early").unwrap();
        };
        let connect = TlsConnector::from(client.config).connect_with(client.name, near, send_early);
        let mut pair = block_on(meet(connect, server.accept_with(far, |_| ()))).unwrap();
        assert_eq!(pair.kind() == Resumed, mode == Mode::Keyless);
        assert!(!pair.client().is_early_data_accepted());
        assert!(pair.server.get_mut().1.early_data().is_none());
    }
}

fn forgetful(way: Way, service: &lurkt::Service) -> Server {
    let mut config = config(service);
    config.session_storage = Arc::new(NoServerSessionStorage {});
    way.serve(service, config)
}

/// Whether the ServerHello that starts `answer` has a `pre_shared_key` for the first identity.
fn selects_psk(answer: &[u8]) -> bool {
    let [22, _, _, high, low, rest @ ..] = answer else {
        panic!("no ServerHello in {answer:?}");
    };
    let hello = &rest[..u16::from_be_bytes([*high, *low]).into()];
    hello.windows(6).any(|bytes| bytes == [0, 41, 0, 2, 0, 0])
}
