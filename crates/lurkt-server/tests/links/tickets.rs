//! Where a ticket resumes, whether the Service stores its PSK or the ticket carries it.

use lurkt_proto::{
    Block, Refusal, Reply, Request, TicketId,
    admin::{Admin, Settings},
};
use lurkt_testkit::{
    TestHost,
    forge::{ClientHello, Model},
    on_every_host,
};

use crate::{peer::*, rig::*};

on_every_host!(
    a_ticket_resumes_at_any_engine_of_its_key_and_name_and_nowhere_else,
    a_client_certificate_ties_a_ticket_to_its_engine,
    only_a_stateless_ticket_works_twice,
    a_changed_stateless_ticket_is_unknown,
);

fn a_ticket_resumes_at_any_engine_of_its_key_and_name_and_nowhere_else(host: TestHost) {
    for settings in [Settings::default(), STATELESS] {
        let (rig, identity) = (Rig::with(host, settings), identity());
        let (mut admin, mut boss) = (rig.admin(), rig.connect(&rig.add_tenant("other")));
        let site = admin.import("site", &identity).unwrap();
        let (copy, other) = (
            admin.import("copy", &identity).unwrap(),
            admin.add_key("other"),
        );
        let foreign = boss.import("site", &identity).unwrap();
        let [mut first, mut second] = ["a", "b"].map(|name| rig.connect(&admin.add_engine(name)));

        let session = first.session(&site);
        assert!(!second.resumes(&other, &session));
        assert!(!second.resumes(&copy, &session));
        let renamed = site.resuming_from(ClientHello::default().named("other.test"), &session);
        assert!(!second.handshake(&renamed).unwrap().0);
        assert!(
            !rig.connect(&boss.add_engine("a"))
                .resumes(&foreign, &session)
        );
        assert!(second.resumes(&site, &session));

        let session = first.session(&site);
        admin.admin(Admin::RemoveKey { name: "site" }).unwrap();
        assert!(!first.resumes(&admin.add_key("site"), &session));
    }
}

fn a_client_certificate_ties_a_ticket_to_its_engine(host: TestHost) {
    for settings in [Settings::default(), STATELESS] {
        let rig = Rig::with(host, settings);
        let mut admin = rig.admin();
        let plain = admin.add_key("site");
        let asking = plain.asking_for_certificate();
        let [mut first, mut second] = ["a", "b"].map(|name| rig.connect(&admin.add_engine(name)));
        let anonymous = second.session(&plain);
        assert!(!first.resumes(&asking, &anonymous));

        let Ok(Reply::Handshake(opening, closing)) = first.ask(&asking.request()) else {
            panic!("no handshake");
        };
        let (ticket, hash) = (&closing.tickets.issued[0][..], [9; 32]);
        let mut session = Model::check(&asking, &opening, &closing).completed(ticket, &hash);
        let tickets = vec![TicketId(ticket.try_into().unwrap())];
        let hash = Block::new(&hash).unwrap();
        first.ask(&Request::Complete { tickets, hash }).unwrap();
        // The tickets of a resumed handshake are tied as well.
        for _ in 0..2 {
            assert!(!second.resumes(&asking, &session));
            assert!(!second.resumes(&plain, &session));
            let (resumed, mut model) = first.handshake(&asking.resuming(&session)).unwrap();
            assert!(resumed);
            session = model.sessions.remove(0);
        }
    }
}

fn only_a_stateless_ticket_works_twice(host: TestHost) {
    let roomless = Settings {
        ticket_capacity: 0,
        ..STATELESS
    };
    for settings in [Settings::default(), roomless] {
        let rig = Rig::with(host, settings);
        let mut admin = rig.admin();
        let (call, edge) = (admin.add_key("site"), admin.add_engine("edge"));
        let mut engine = rig.connect(&edge);
        let (session, unused) = (engine.session(&call), engine.session(&call));
        assert!(engine.resumes(&call, &session));
        assert_eq!(engine.resumes(&call, &session), settings.stateless_tickets);
        rig.restart();
        let mut engine = rig.connect(&edge);
        engine.session(&call);
        assert!(!engine.resumes(&call, &unused));
    }
}

fn a_changed_stateless_ticket_is_unknown(host: TestHost) {
    let rig = Rig::with(host, STATELESS);
    let mut admin = rig.admin();
    let call = admin.add_key("site");
    let mut engine = rig.connect(&admin.add_engine("edge"));
    let session = engine.session(&call);
    assert!(!session.ticket.windows(32).any(|part| part == session.psk));
    for index in (0..session.ticket.len()).step_by(8) {
        let (mut flipped, mut cut) = (session.clone(), session.clone());
        flipped.ticket[index] ^= 1;
        cut.ticket.truncate(index);
        assert!(!engine.resumes(&call, &flipped) && !engine.resumes(&call, &cut));
    }
    let mut without_psk = session.clone();
    without_psk.psk[0] ^= 1;
    assert_eq!(
        engine.refusal(&call.resuming(&without_psk)),
        Some(Refusal::BadBinder)
    );
    assert!(engine.resumes(&call, &session));
}

#[test]
fn a_stateless_ticket_outlives_one_rotation_and_its_key_does_not_outlive_two() {
    let (rig, clock) = Rig::clocked(STATELESS);
    let mut admin = rig.admin();
    let call = admin.add_key("site");
    let mut engine = rig.connect(&admin.add_engine("edge"));
    clock.set(EPOCH + 50_000);
    let session = engine.session(&call);
    // Each handshake issues a ticket, and so rotates the keys when that is due. Turning the clock
    // back shows whether the ticket's key is still there.
    for (after, resumes) in [
        (59_999, true),
        (60_000, true),
        (109_999, true),
        (110_000, false),
        (100_000, true),
        (120_000, false),
        (100_000, false),
    ] {
        clock.set(EPOCH + after);
        assert_eq!(engine.resumes(&call, &session), resumes, "after {after} ms");
    }
}

pub(crate) const STATELESS: Settings = Settings {
    ticket_capacity: 64,
    ticket_lifetime: 60,
    stateless_tickets: true,
};
