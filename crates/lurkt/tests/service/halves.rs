//! A handshake in two halves dodges no check.
//!
//! `Rig::refuses` also sends each faulty full handshake of the other tests in halves.

use lurkt::Refusal::*;
use lurkt_proto::{Block, Reply, Request, Suite, TicketId, hello::extension::*};
use lurkt_testkit::{
    TestHost,
    forge::{Call, ClientHello, Model, encrypted_extensions},
    on_every_host,
};
use ring::digest;

use crate::rig::Rig;

on_every_host!(
    a_handle_works_once_and_for_its_own_hello,
    a_claim_spends_its_ticket_and_works_once,
    a_claimed_ticket_is_checked_like_any_other,
);

fn a_handle_works_once_and_for_its_own_hello(host: TestHost) {
    let rig = Rig::start(host);
    let good = rig.call("active");
    let close = |call: &Call, handle| rig.ask(&call.close(handle)).err();
    let open = || rig.open(&good, None).unwrap().1;

    let handle = open();
    assert_eq!(close(&good, TicketId([0; 16])), Some(BadHandle));
    assert_eq!(close(&good, handle), None);
    assert_eq!(close(&good, handle), Some(BadHandle));

    // Another ClientHello could offer what the one in the transcript does not.
    let other = good.from(&ClientHello::default().with(5, Vec::new()));
    assert_eq!(close(&other, open()), Some(BadHandle));

    // A full handshake cannot end as a resumed one, with no signature.
    let resumed = good.resuming(&rig.session(&good));
    let (opening, handle) = rig.open(&resumed, None).unwrap();
    assert!(!opening.resumed);
    assert_eq!(close(&resumed, handle), Some(MalformedFlight));
}

fn a_claim_spends_its_ticket_and_works_once(host: TestHost) {
    let rig = Rig::start(host);
    let full = rig.call("active");
    let session = rig.session(&full);
    let resumed = full.resuming(&session);
    let (truncated, binders) = resumed.hello.split_at(resumed.hello.len() - 2 - 2 * 33);
    let binder = |claim| {
        rig.ask(&Request::Binder {
            claim,
            suite: full.suite,
            hash: Block::new(digest::digest(&digest::SHA256, truncated).as_ref()).unwrap(),
        })
    };

    // A live ticket is no claim: its binder would let the Engine pass for the client elsewhere.
    let ticket = TicketId(session.ticket[..].try_into().unwrap());
    assert_eq!(binder(ticket).err(), Some(BadHandle));
    assert_eq!(rig.open(&resumed, Some(ticket)).err(), Some(BadHandle));

    let claim = rig.claim(&session).unwrap();
    assert_eq!(rig.claim(&session), None);
    assert!(!rig.accepts(&resumed));
    assert!(matches!(binder(claim), Ok(Reply::Binder(got)) if *got == binders[36..]));

    let (opening, closing) = rig.halves(&resumed, Some(claim)).unwrap();
    assert!(opening.resumed);
    Model::check(&resumed, &opening, &closing);
    assert_eq!(rig.open(&resumed, Some(claim)).err(), Some(BadHandle));
    assert_eq!(binder(claim).err(), Some(BadHandle));
}

fn a_claimed_ticket_is_checked_like_any_other(host: TestHost) {
    let rig = Rig::start(host);
    let (full, client) = (rig.call("active"), ClientHello::default);
    let attempt = |base: &Call, client, change: &dyn Fn(&mut Call)| {
        let session = rig.session(&full);
        let call = base.resuming_from(client, &session).but(change);
        rig.halves(&call, Some(rig.claim(&session).unwrap())).err()
    };
    assert_eq!(attempt(&full, client(), &|_| ()), None);

    let chacha = full.but(|call| call.suite = Suite::ChaCha20Poly1305);
    for (base, client, refusal) in [
        (&rig.call("twin"), client(), BadHandle),
        (&rig.call("passive"), client(), BadHandle),
        (&rig.call("keyless"), client(), WrongMode),
        (&chacha, client(), BadHandle),
        (&full, client().named("other.example"), BadHandle),
        (&full, client().without(PSK_MODES), PskOnly),
    ] {
        assert_eq!(attempt(base, client, &|_| ()), Some(refusal));
    }

    let changed = |change: &dyn Fn(&mut Call)| attempt(&full, client(), change);
    let early = encrypted_extensions(&[(EARLY_DATA, Vec::new())]);
    assert_eq!(changed(&|call| call.hello[6] ^= 1), Some(BadBinder));
    assert_eq!(
        changed(&|call| call.offer.as_mut().unwrap().index = 2),
        Some(NotOffered)
    );
    assert_eq!(
        changed(&|call| call.offer.as_mut().unwrap().flight = early.clone()),
        Some(EarlyData)
    );
    assert_eq!(
        changed(&|call| call.offer = None),
        None,
        "a claim may go unused"
    );
}
