//! Signed time, with the test as the host and as the Roughtime servers. Times are in seconds.

use std::{cell::Cell, rc::Rc};

use lurkt_proto::{
    Refusal, Reply,
    admin::{Admin, Settings},
    operate::Operate,
    time::{Reading, TimePolicy, TimeServer},
};
use lurkt_testkit::{Roughtime, TestHost, forge::Call, on_every_host};

use crate::{peer::*, rig::*};

on_every_host!(only_the_servers_answer_to_the_open_query_counts);

fn only_the_servers_answer_to_the_open_query_counts(host: TestHost) {
    let rig = Rig::new(host);
    set(&rig, 1, 1).unwrap();
    let (server, earlier) = (Roughtime::new(0), ask(&rig).remove(0));
    let query = ask(&rig).remove(0);
    let but = |change: fn(&mut Roughtime)| {
        let mut server = server.clone();
        change(&mut server);
        server.answer(&query, NOW)
    };
    for wrong in [
        server.answer(&earlier, NOW),
        server.answer(&query, u64::MAX),
        query.clone(),
        but(|it| it.seed = 1),
        but(|it| it.radius = 61),
        but(|it| it.delegated = (NOW + 1, u64::MAX)),
        but(|it| it.delegated = (0, NOW - 1)),
        but(|it| it.version = (2, "Roughtime")),
        but(|it| it.version = (1, "RoughTime")),
        but(|it| it.leaf = (4, 2)),
    ] {
        assert_eq!(tell(&rig, 0, &wrong), Err(Refusal::BadTime));
    }
    assert!(!reading(&rig).trusted);
    let answer = but(|it| it.version = (0x8000_000c, "RoughTime"));
    assert_eq!(tell(&rig, 1, &answer), Err(Refusal::BadHandle));
    assert_eq!(tell(&rig, 0, &answer), Ok(Some(NOW)));
    assert!(reading(&rig).trusted);
    assert_eq!(tell(&rig, 0, &answer), Err(Refusal::BadHandle));
    rig.restart();
    ask(&rig);
    assert_eq!(tell(&rig, 0, &answer), Err(Refusal::BadTime));
}

#[test]
fn an_answer_verifies_anywhere_in_a_batch_and_no_damage_changes_its_time() {
    let (rig, _) = Rig::clocked(Settings::default());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..25 {
        // A new policy wants a new answer.
        rig.admin().admin(Admin::SetTime(None)).unwrap();
        set(&rig, 2, 2).unwrap();
        let (queries, depth, now) = (ask(&rig), random.u8(..8), random.u64(..1 << 40));
        let [first, second] = [0, 1].map(|seed| Roughtime {
            leaf: (random.u32(..1 << depth), depth),
            ..Roughtime::new(seed)
        });
        let answer = first.answer(&queries[0], now);
        assert_eq!(tell(&rig, 0, &answer), Ok(None));
        for _ in 0..40 {
            let (mut damaged, at) = (answer.clone(), random.usize(..answer.len()));
            match random.u8(..4) {
                0 => damaged.truncate(at),
                1 => damaged[at] ^= 1 << random.u8(..8),
                2 => damaged[at & !3..][..4].copy_from_slice(&random.u32(..600).to_le_bytes()),
                _ => damaged[at & !3..][..4].fill(0xff),
            }
            let refused = tell(&rig, 0, &damaged) == Err(Refusal::BadTime);
            assert_eq!(refused, damaged != answer, "at {at}");
        }
        assert_eq!(
            tell(&rig, 1, &second.answer(&queries[1], now)),
            Ok(Some(now))
        );
    }
}

#[test]
fn it_takes_a_quorum_of_different_servers_that_agree() {
    let (rig, _) = Rig::clocked(Settings::default());
    set(&rig, 3, 2).unwrap();
    let queries = ask(&rig);
    let answer = |seed: u8, now| Roughtime::new(seed).answer(&queries[usize::from(seed)], now);
    for _ in 0..2 {
        assert_eq!(tell(&rig, 0, &answer(0, NOW - 31)), Ok(None));
    }
    assert_eq!(tell(&rig, 1, &answer(0, NOW - 31)), Err(Refusal::BadTime));
    assert_eq!(tell(&rig, 1, &answer(1, NOW)), Ok(None));
    assert_eq!(tell(&rig, 2, &answer(2, NOW + 30)), Ok(Some(NOW + 30)));
}

#[test]
fn only_operators_set_a_policy_and_only_one_that_can_be_met() {
    let (rig, _) = Rig::clocked(Settings::default());
    let refusals = [(0, 1), (2, 3), (9, 1)].map(|(count, quorum)| set(&rig, count, quorum).err());
    let bad = Some(Refusal::BadTime);
    assert_eq!(refusals, [bad, bad, Some(Refusal::TooLarge)]);
    let server = Roughtime::new(0);
    for servers in [
        vec![server.at("a:1"), server.at("b:1")],
        vec![server.at("a\n:1")],
    ] {
        let request = Admin::SetTime(Some(policy(servers, 1)));
        assert_eq!(rig.admin().admin(request).err(), bad);
    }
    let mut tenant = rig.connect(&rig.add_tenant("shop"));
    assert_eq!(
        tenant.admin(Admin::SetTime(None)).err(),
        Some(Refusal::Forbidden)
    );
}

#[test]
fn an_answer_is_due_after_a_quarter_of_its_life_and_lasts_to_the_end() {
    let site = Site::new(true, false);
    for (passed, due, trusted) in [
        (AGE / 4 - 1, false, true),
        (AGE / 4, true, true),
        (AGE - 1, true, true),
        (AGE, true, false),
    ] {
        site.clock.set((NOW + passed) * 1000);
        let (queries, now) = (ask(&site.rig), site.clock.get());
        assert_eq!(!queries.is_empty(), due);
        assert_eq!(reading(&site.rig), Reading { now, trusted });
    }
}

#[test]
fn without_time_only_what_could_expire_stops() {
    let site = Site::new(true, true);
    let mut link = site.rig.connect(&site.endless);
    let session = link.session(&site.call);
    site.clock.set((NOW - 1) * 1000);
    assert_eq!(site.grant(), Some(Refusal::NoTime));
    let (resumed, model) = link.handshake(&site.call.resuming(&session)).unwrap();
    assert!(!resumed && model.sessions.is_empty());
    site.sync(NOW);
    assert_eq!(site.grant(), None);
    assert!(link.resumes(&site.call, &session));
}

#[test]
fn a_stopped_clock_keeps_no_ticket_or_grant_alive_once_time_is_signed() {
    for (signed, stateless) in [(false, false), (false, true), (true, false), (true, true)] {
        let site = Site::new(signed, stateless);
        let mut link = site.rig.connect(&site.endless);
        let session = link.session(&site.call);
        // The host's clock stands still, or goes back, while a day passes.
        site.clock.set((NOW - 10) * 1000);
        site.sync(LATER);
        assert_eq!(link.resumes(&site.call, &session), !signed);
        assert_eq!(site.grant(), signed.then_some(Refusal::Expired));
    }
}

#[test]
fn a_host_that_withholds_answers_gains_two_answers_handshakes() {
    for (signed, tickets) in [(false, false), (false, true), (true, false), (true, true)] {
        let site = Site::new(signed, true);
        let mut link = site.rig.connect(&site.endless);
        let session = link.session(&site.call);
        // It makes an answer due, puts that aside, and stops its clock at the start.
        site.clock.set((NOW + AGE / 4) * 1000);
        let aside = ask(&site.rig)
            .pop()
            .map(|it| Roughtime::new(0).answer(&it, NOW));
        site.clock.set(NOW * 1000);
        let mut works = || match tickets {
            true => link.resumes(&site.call, &session),
            false => site.grant().is_none(),
        };
        let mut gained = 1;
        for _ in 0..4 {
            gained += (0..HANDSHAKES).filter(|_| works()).count();
            let _ = aside.as_ref().map(|answer| tell(&site.rig, 0, answer));
        }
        let bound = 2 * HANDSHAKES as usize;
        assert_eq!(gained, if signed { bound } else { 2 * bound + 1 });
    }
}

#[test]
fn earlier_records_bring_a_revoked_engine_back_only_until_its_grant_ends() {
    for signed in [false, true] {
        let site = Site::new(signed, false);
        let (rig, earlier) = (&site.rig, site.rig.records());
        rig.admin().revoke("edge").unwrap();
        rig.restart_from(&rig.root, &earlier).unwrap();
        assert_eq!(site.grant(), signed.then_some(Refusal::NoTime));
        site.sync(LATER);
        assert_eq!(site.grant(), signed.then_some(Refusal::Expired));
    }
}

/// A Service at [`NOW`], with an Engine whose grant lasts two hours and one whose grant has no end.
struct Site {
    rig: Rig,
    clock: Rc<Cell<u64>>,
    call: Call,
    edge: Member,
    endless: Member,
}

impl Site {
    fn new(signed: bool, stateless_tickets: bool) -> Self {
        let (rig, clock) = Rig::clocked(Settings {
            stateless_tickets,
            ..Settings::default()
        });
        let mut admin = rig.admin();
        let (call, edge) = (admin.add_key("site"), admin.add_engine("edge"));
        let (name, expires) = ("edge", Some(NOW + 2 * AGE));
        admin.admin(Admin::SetExpiry { name, expires }).unwrap();
        let endless = admin.add_engine("endless");
        drop(admin);
        if signed {
            set(&rig, 1, 1).unwrap();
        }
        let site = Self {
            rig,
            clock,
            call,
            edge,
            endless,
        };
        site.sync(NOW);
        site
    }

    /// Has the server say that it is `now`, if the Service asks.
    fn sync(&self, now: u64) {
        for query in ask(&self.rig) {
            let answer = Roughtime::new(0).answer(&query, now);
            assert_eq!(tell(&self.rig, 0, &answer), Ok(Some(now)));
        }
    }

    /// Why the Engine whose grant ends is refused.
    fn grant(&self) -> Option<Refusal> {
        self.rig.connect(&self.edge).refusal(&self.call)
    }
}

pub(crate) fn policy(servers: Vec<TimeServer>, quorum: u8) -> TimePolicy {
    TimePolicy {
        servers,
        quorum: quorum.try_into().unwrap(),
        max_age: (AGE as u32).try_into().unwrap(),
        handshakes: HANDSHAKES.try_into().unwrap(),
    }
}

fn set(rig: &Rig, count: u8, quorum: u8) -> Result<Reply, Refusal> {
    let servers = (0..count).map(|seed| Roughtime::new(seed).at("time.test:5319"));
    let policy = policy(servers.collect(), quorum);
    rig.admin().admin(Admin::SetTime(Some(policy)))
}

fn ask(rig: &Rig) -> Vec<Vec<u8>> {
    let Ok(Reply::Queries(queries)) = rig.operate(Operate::AskTime) else {
        panic!("no queries");
    };
    let packets = queries.into_iter().flat_map(|it| it.packets);
    packets.map(|it| it.into_vec()).collect()
}

/// The time, once a quorum agrees.
fn tell(rig: &Rig, server: u8, packet: &[u8]) -> Result<Option<u64>, Refusal> {
    match rig.operate(Operate::TellTime { server, packet })? {
        Reply::Time(reading) => Ok(Some(reading.now / 1000)),
        _ => Ok(None),
    }
}

fn reading(rig: &Rig) -> Reading {
    match rig.admin().admin(Admin::Overview) {
        Ok(Reply::Overview(overview)) => overview.time,
        other => panic!("{other:?}"),
    }
}

const NOW: u64 = EPOCH / 1000;
const LATER: u64 = NOW + 24 * AGE;
const AGE: u64 = 3600;
const HANDSHAKES: u32 = 12;
