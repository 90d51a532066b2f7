//! Expiry, eviction and races in the stores.

use std::{sync::Barrier, thread};

use lurkt_crypto::Backend;
use lurkt_proto::{Mode, Refusal, Reply, admin::Settings, limits};

use crate::rig::Rig;

fn rig(ticket_capacity: u32, ticket_lifetime: u32) -> Rig {
    let settings = Settings {
        ticket_capacity,
        ticket_lifetime,
        ..Settings::default()
    };
    Rig::with(Backend::aws_lc_rs(), settings)
}

#[test]
fn a_ticket_expires_when_the_reply_says_and_within_a_week() {
    for (setting, lifetime) in [(60, 60), (u32::MAX, limits::TICKET_LIFETIME)] {
        let rig = rig(64, setting);
        let (local, full) = (rig.local(), rig.call(Mode::Active));
        let reply = local.ask(&full.request());
        assert!(matches!(reply, Ok(Reply::Handshake(_, got)) if got.tickets.lifetime == lifetime));

        let end = u64::from(lifetime) * 1000;
        for (age, good) in [(end - 1, true), (end, false), (u64::MAX, false)] {
            assert_eq!(local.after(age).resumes(&full, &local.session(&full)), good);
            assert_eq!(
                local.after(age).claim(&local.session(&full)).is_some(),
                good
            );
        }
    }
}

#[test]
fn a_ticket_that_was_seen_to_expire_does_not_return_with_the_clock() {
    let rig = rig(64, 60);
    let full = rig.call(Mode::Active);
    let session = rig.local().session(&full);
    assert!(!rig.local().after(60_000).resumes(&full, &session));
    assert!(!rig.local().resumes(&full, &session));
}

#[test]
fn claims_and_handles_expire() {
    let rig = Rig::new();
    let (local, full) = (rig.local(), rig.call(Mode::Active));
    for (age, refusal) in [(9_999, None), (10_000, Some(Refusal::BadHandle))] {
        let handle = local.open(&full, None).unwrap();
        assert_eq!(local.after(age).ask(&full.close(handle)).err(), refusal);
        let session = local.session(&full);
        let opened = local
            .after(age)
            .open(&full.resuming(&session), local.claim(&session));
        assert_eq!(opened.err(), refusal);
    }
}

#[test]
fn a_full_store_evicts_its_oldest_tickets() {
    let rig = rig(8, 60);
    let full = rig.call(Mode::Passive);
    let sessions: Vec<_> = (0..20).map(|_| rig.local().session(&full)).collect();
    let last = full.but(|call| call.tickets = 0);
    for (index, session) in sessions.iter().enumerate() {
        assert_eq!(rig.local().resumes(&last, session), index >= 12, "{index}");
    }
}

#[test]
fn a_service_with_no_store_issues_no_ticket() {
    let (with, without) = (rig(1, 60), rig(0, 60));
    let session = with.local().session(&with.call(Mode::Active));
    let call = without.call(Mode::Active).resuming(&session);
    let (resumed, model) = without.local().handshake(&call);
    assert!(!resumed && model.sessions.is_empty());
}

#[test]
fn of_many_threads_that_race_for_a_ticket_one_wins() {
    const THREADS: u64 = 8;
    let rig = &Rig::new();
    let full = rig.call(Mode::Passive);
    for _ in 0..100 {
        let session = &rig.local().session(&full);
        let (call, start) = (&full.resuming(session), &Barrier::new(THREADS as usize));
        let race = |id| {
            start.wait();
            match id {
                0 => rig.local().claim(session).is_some(),
                _ => rig.engine(id).handshake(call).0,
            }
        };
        let winners = thread::scope(|scope| {
            let racers: Vec<_> = (0..THREADS)
                .map(|id| scope.spawn(move || race(id)))
                .collect();
            let results = racers.into_iter().map(|racer| racer.join().unwrap());
            results.filter(|won| *won).count()
        });
        assert_eq!(winners, 1);
    }
}

fn stateless() -> Rig {
    let settings = Settings {
        ticket_capacity: 8,
        ticket_lifetime: 60,
        stateless_tickets: true,
    };
    Rig::with(Backend::aws_lc_rs(), settings)
}

#[test]
fn a_stateless_ticket_cannot_be_claimed() {
    let rig = stateless();
    let full = rig.call(Mode::Passive);
    let session = rig.local().session(&full);
    assert_eq!(rig.local().claim(&session), None);
    assert!(rig.local().resumes(&full, &session));
}

#[test]
fn an_idle_service_drops_an_old_ticket_key_with_its_next_ticket() {
    let rig = stateless();
    let full = rig.call(Mode::Passive);
    for (idle, kept) in [(60_000, true), (120_000, false)] {
        let start = rig.local().after(10 * idle);
        let session = start.session(&full);
        start.after(idle).session(&full);
        // Turning the clock back shows whether the ticket's key is still there.
        assert_eq!(start.resumes(&full, &session), kept);
    }
}
