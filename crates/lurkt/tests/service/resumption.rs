//! A ticket works once, for its own client, key, suite and server name, with a key exchange.

use lurkt::Refusal::*;
use lurkt_proto::{Block, Reply, Request, Scheme, Suite, TicketId, hello::extension::*, limits};
use lurkt_testkit::{
    TestHost,
    forge::{ClientHello, Model, Offer, certificate_request, encrypted_extensions, vector},
    on_every_host,
};

use crate::rig::Rig;

on_every_host!(
    a_ticket_works_once,
    a_ticket_works_only_where_it_was_issued,
    a_faulty_resumption_is_refused_and_spends_no_ticket,
    a_ticket_for_a_client_certificate_waits_for_the_clients_flight,
);

fn a_ticket_works_once(host: TestHost) {
    let rig = Rig::start(host);
    let full = rig.call("active");
    let session = rig.session(&full);
    for ticket in [
        vec![],
        vec![0; 16],
        session.ticket[1..].to_vec(),
        session.ticket.repeat(2),
    ] {
        let mut unknown = session.clone();
        unknown.ticket = ticket;
        assert!(!rig.accepts(&full.resuming(&unknown)));
    }
    assert!(rig.accepts(&full.resuming(&session)));
    assert!(!rig.accepts(&full.resuming(&session)));

    let (_, closing) = rig.handshake(&full.from(&ClientHello::default().without(PSK_MODES)));
    assert!(
        closing.tickets.issued.is_empty(),
        "the client cannot resume"
    );
}

fn a_ticket_works_only_where_it_was_issued(host: TestHost) {
    let rig = Rig::start(host);
    let (full, client) = (rig.call("active"), ClientHello::default);
    let session = rig.session(&full);
    for elsewhere in [
        rig.call("twin").resuming(&session),
        rig.call("passive").resuming(&session),
        full.but(|call| call.suite = Suite::ChaCha20Poly1305)
            .resuming(&session),
        full.resuming_from(client().named("other.example"), &session),
        full.resuming_from(client().without(SERVER_NAME), &session),
        full.asking_for_certificate().resuming(&session),
    ] {
        assert!(!rig.accepts(&elsewhere));
    }
    assert!(rig.accepts(&full.resuming_from(client().named("LocalHost"), &session)));
}

fn a_faulty_resumption_is_refused_and_spends_no_ticket(host: TestHost) {
    let rig = Rig::start(host);
    let client = || ClientHello::default().with(EARLY_DATA, Vec::new());
    let first = encrypted_extensions(&[]);
    for full in [rig.call("active"), rig.call("passive")] {
        let offer = |change: &dyn Fn(&mut Offer), refusal| {
            let good = full.resuming_from(client(), &rig.session(&full));
            let faulty = good.but(|call| change(call.offer.as_mut().unwrap()));
            rig.refuses(&good, &faulty, refusal);
        };
        offer(&|offer| offer.index = 0, BadBinder);
        offer(&|offer| offer.index = 2, NotOffered);
        offer(
            &|offer| (offer.index, offer.session.ticket) = (2, vec![]),
            NotOffered,
        );
        offer(
            &|offer| offer.scheme = Some(Scheme::EcdsaP256),
            MalformedFlight,
        );
        offer(&|offer| offer.flight.clear(), MalformedFlight);
        for extra in [
            vec![0],
            first.clone(),
            certificate_request(&[]),
            full.certificate(),
        ] {
            offer(&|offer| offer.flight.extend(&extra), MalformedFlight);
        }
        for (code, refusal) in [(EARLY_DATA, EarlyData), (KEY_SHARE, ForbiddenExtension)] {
            offer(
                &|offer| offer.flight = encrypted_extensions(&[(code, vec![])]),
                refusal,
            );
        }

        for (client, refusal) in [
            (client().with(PSK_MODES, vector(1, &[0])), PskOnly),
            (client().without(PSK_MODES), PskOnly),
            (client().without(KEY_SHARE), NotOffered),
        ] {
            let session = rig.session(&full);
            rig.refuses(
                &full.resuming(&session),
                &full.resuming_from(client, &session),
                refusal,
            );
        }

        // The client random, which the binder covers, and then the binder's last byte.
        for from_end in [false, true] {
            let good = full.resuming(&rig.session(&full));
            let index = if from_end { good.hello.len() - 1 } else { 6 };
            rig.refuses(&good, &good.but(|call| call.hello[index] ^= 1), BadBinder);
        }

        let good = full.resuming(&rig.session(&full));
        let empty = ClientHello::default().offering(&[b"one", b"two"], &[&[], &[]]);
        rig.refuses(&good, &good.from(&empty), BadBinder);
    }
}

fn a_ticket_for_a_client_certificate_waits_for_the_clients_flight(host: TestHost) {
    let rig = Rig::start(host);
    let full = rig.call("active").asking_for_certificate();
    let (opening, closing) = rig.handshake(&full);
    assert!(closing.tickets.incomplete);
    let model = Model::check(&full, &opening, &closing);
    let ticket = &closing.tickets.issued[0];
    let complete = |count: u8, hash: [u8; 32]| {
        rig.ask(&Request::Complete {
            tickets: vec![TicketId(ticket[..].try_into().unwrap()); count.into()],
            hash: Block::new(&hash).unwrap(),
        })
    };

    let session = model.completed(ticket, &[1; 32]);
    assert!(!rig.accepts(&full.resuming(&session)));
    assert_eq!(rig.claim(&session), None);
    assert_eq!(complete(limits::TICKETS + 1, [3; 32]).err(), Some(TooLarge));
    assert!(matches!(
        complete(limits::TICKETS, [1; 32]),
        Ok(Reply::Done)
    ));
    // The first hash stands.
    assert!(matches!(complete(1, [2; 32]), Ok(Reply::Done)));
    let without_certificate = full.resuming(&model.sessions[0]);
    rig.refuses(&full.resuming(&session), &without_certificate, BadBinder);
}
