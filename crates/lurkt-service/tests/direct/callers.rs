//! What one Engine may not do to another, or in the host's place.

use lurkt_proto::{Block, Mode, Refusal, Request, TicketId, admin::Admin};
use lurkt_testkit::forge::{Call, Session};

use crate::rig::{Client, Rig};

/// A ticket of a handshake that asked for a client certificate.
fn personal_session(engine: Client<'_>, call: &Call) -> Session {
    let (_, model) = engine.handshake(&call.asking_for_certificate());
    let ticket = &model.sessions[0].ticket;
    let complete = Request::Complete {
        tickets: vec![TicketId(ticket[..].try_into().unwrap())],
        hash: Block::new(&[1; 32]).unwrap(),
    };
    engine.ask(&complete).unwrap();
    model.completed(ticket, &[1; 32])
}

#[test]
fn only_the_host_administers_and_makes_handshakes_in_halves() {
    let rig = Rig::new();
    let full = rig.call(Mode::Active);
    let (claimed, spare) = (rig.local().session(&full), rig.local().session(&full));
    for request in [
        full.open(None),
        full.close(rig.local().open(&full, None).unwrap()),
        Request::Claim(&spare.ticket),
        Request::Binder {
            claim: rig.local().claim(&claimed).unwrap(),
            suite: full.suite,
            hash: Block::new(&[0; 32]).unwrap(),
        },
        Request::Admin(Admin::Lock),
    ] {
        assert_eq!(rig.engine(0).ask(&request).err(), Some(Refusal::Forbidden));
        assert!(rig.local().ask(&request).is_ok());
    }
}

#[test]
fn an_ordinary_ticket_moves_between_engines() {
    let rig = Rig::new();
    let full = rig.call(Mode::Active);
    let session = rig.engine(1).session(&full);
    assert!(rig.engine(2).resumes(&full, &session));
}

#[test]
fn a_ticket_for_a_client_certificate_stays_with_its_engine_and_so_do_its_heirs() {
    let rig = Rig::new();
    let full = rig.call(Mode::Active);
    let engines = [rig.local(), rig.engine(0), rig.engine(1)];
    for (index, owner) in engines.iter().enumerate() {
        let mut session = personal_session(*owner, &full);
        for own in [full.asking_for_certificate(), full.clone(), full.clone()] {
            for other in [1, 2].map(|step| engines[(index + step) % 3]) {
                assert!(!other.resumes(&full, &session));
                assert!(!other.resumes(&full.asking_for_certificate(), &session));
            }
            let (resumed, mut model) = owner.handshake(&own.resuming(&session));
            assert!(resumed);
            session = model.sessions.remove(0);
        }
    }
}

#[test]
fn a_claim_does_not_move_a_ticket_for_a_client_certificate() {
    let rig = Rig::new();
    let full = rig.call(Mode::Active);
    for (owner, refusal) in [
        (rig.engine(0), Some(Refusal::BadHandle)),
        (rig.local(), None),
    ] {
        let session = personal_session(owner, &full);
        let claim = Some(rig.local().claim(&session).unwrap());
        assert_eq!(
            rig.local().open(&full.resuming(&session), claim).err(),
            refusal
        );
    }
}
