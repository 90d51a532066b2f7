//! An Engine that fills the Service's tables costs others a full handshake, and no more.

use lurkt::{KeyKind, Mode, Refusal};
use lurkt_proto::limits;
use lurkt_testkit::{Authority, TestHost, forge::Model, on_every_host};

use crate::rig::Rig;

on_every_host!(
    a_flood_of_tickets_stays_within_the_table,
    a_flood_of_unfinished_tickets_stays_within_the_table,
);

const CAPACITY: usize = 8;

fn rig(host: TestHost) -> Rig {
    let identity = Authority::shared().issue(KeyKind::P256, &["localhost"]);
    let keys =
        [Mode::Active, Mode::Passive].map(|mode| identity.key().name(mode.to_string()).mode(mode));
    let builder = host.builder().ticket_capacity(CAPACITY);
    Rig::built(keys.into_iter().fold(builder, lurkt::Builder::key))
}

fn a_flood_of_tickets_stays_within_the_table(host: TestHost) {
    let rig = rig(host);
    let honest = rig.call(Mode::Active);
    let greedy = rig
        .call(Mode::Passive)
        .but(|call| call.tickets = limits::TICKETS);
    let victim = rig.session(&honest);
    let mut flood = Vec::new();
    for _ in 0..8 {
        let (opening, closing) = rig.handshake(&greedy);
        flood.extend(Model::check(&greedy, &opening, &closing).sessions);
    }

    let last = greedy.but(|call| call.tickets = 0);
    let kept = flood
        .iter()
        .filter(|session| rig.accepts(&last.resuming(session)));
    assert_eq!(kept.count(), CAPACITY);
    assert!(!rig.accepts(&honest.resuming(&victim)));
    assert!(rig.accepts(&honest.resuming(&rig.session(&honest))));
}

/// Tickets that wait for a client's flight, which never comes, hold no place for good.
fn a_flood_of_unfinished_tickets_stays_within_the_table(host: TestHost) {
    let rig = rig(host);
    let honest = rig.call(Mode::Active);
    let greedy = honest
        .asking_for_certificate()
        .but(|call| call.tickets = limits::TICKETS);
    let victim = rig.session(&honest);
    for _ in 0..8 {
        assert!(rig.handshake(&greedy).1.tickets.incomplete);
    }
    let greedier = greedy.but(|call| call.tickets = u8::MAX);
    rig.refuses(&greedy, &greedier, Refusal::TooLarge);
    assert!(!rig.accepts(&honest.resuming(&victim)));
    assert!(rig.accepts(&honest.resuming(&rig.session(&honest))));
}
