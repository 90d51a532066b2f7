//! Replicas, with the test as their hosts and their store.

use lurkt_proto::{
    Mode, Refusal, Reply,
    admin::{Admin, KeySource, NewKey, Rule, Rules, Settings},
    fleet::{Application, Fleet, Progress, Replicate, Standing},
    operate::{Operate, Record, Stored},
};
use lurkt_testkit::{TestHost, forge::Call, on_every_host};

use crate::{
    evidence::{BAD, GOOD, endorse, expecting},
    peer::*,
    rig::*,
};

on_every_host!(
    a_fleet_has_all_that_the_state_had_under_a_new_key,
    no_part_of_the_copy_is_a_state,
    a_change_spoils_the_copy,
    keys_stay_out_without_consent_or_if_they_never_leave,
    only_an_admitted_applicant_gets_the_root,
    evidence_admits_what_the_policy_names,
    records_are_followed_in_order_only,
    a_record_that_was_turned_down_undoes_no_revocation,
    an_overtaken_change_is_never_acknowledged,
    a_revocation_that_was_not_stored_is_not_lost,
    reports_show_how_far_each_has_come,
    a_replica_serves_only_within_its_lease,
    a_drained_replica_sends_engines_away,
    a_stateless_ticket_resumes_on_any_replica_of_its_fleet,
);

fn a_fleet_has_all_that_the_state_had_under_a_new_key(host: TestHost) {
    let mut rig = Rig::new(host);
    let mut admin = rig.admin();
    let (call, edge) = (admin.add_key("site"), admin.add_engine("edge"));
    let gone = admin.add_engine("gone");
    admin.revoke("gone").unwrap();
    drop(admin);
    let (root, records) = (rig.root.clone(), rig.records());
    found(&mut rig).unwrap();
    assert_eq!(rig.connect(&edge).refusal(&call), None);
    assert_eq!(rig.connect(&gone).status(), Err(Refusal::Unauthorised));
    assert_eq!(fleet(&rig).replicas.len(), 1);
    assert_eq!(copy(&rig).err(), Some(Refusal::Forbidden));
    for (root, records) in [(&root, &rig.records()), (&rig.root, &records)] {
        assert_eq!(rig.restart_from(root, records), Err(Refusal::BadRecord));
    }
}

fn no_part_of_the_copy_is_a_state(host: TestHost) {
    let rig = Rig::new(host);
    rig.admin().add_engine("edge");
    let (root, disk) = copy(&rig).unwrap();
    let all: Vec<_> = disk.into_values().collect();
    for lost in 0..all.len() {
        let part = [&all[..lost], &all[lost + 1..]].concat();
        let started = rig.restart_from(&root, &part);
        assert_eq!(started, Err(Refusal::IncompleteState));
    }
    rig.restart_from(&root, &all).unwrap();
}

fn a_change_spoils_the_copy(host: TestHost) {
    let rig = Rig::new(host);
    replicate(&rig, Replicate::Found { name: "first" }).unwrap();
    rig.admin().add_engine("edge");
    assert_eq!(copy(&rig).err(), Some(Refusal::Busy));
    assert!(copy(&rig).is_ok());
}

fn keys_stay_out_without_consent_or_if_they_never_leave(host: TestHost) {
    let mut rig = Rig::new(host);
    let (boss, name, rule) = (rig.add_tenant("shop"), "site", Rule::NeverLeaves);
    let mut link = rig.connect(&boss);
    link.add_key(name);
    rig.admin().admin(Admin::AllowReplicas).unwrap();
    assert_eq!(copy(&rig).err(), Some(Refusal::NoConsent));
    link.admin(Admin::AllowReplicas).unwrap();
    assert!(copy(&rig).is_ok());
    let mark = Admin::SetRule { name, rule };
    link.admin(mark.clone()).unwrap();
    assert_eq!(copy(&rig).err(), Some(Refusal::WouldLeave));
    link.admin(Admin::RemoveKey { name }).unwrap();
    drop(link);

    found(&mut rig).unwrap();
    let mut link = rig.connect(&rig.add_tenant("late"));
    let refused = link.import(name, &identity()).err();
    assert_eq!(refused, Some(Refusal::NoConsent));
    link.admin(Admin::AllowReplicas).unwrap();
    link.add_key(name);
    let key = NewKey {
        name: "other",
        mode: Mode::Active,
        tls12: false,
        source: KeySource::Generate(lurkt_proto::KeyKind::P256),
        chain: Vec::new(),
    };
    let rules = Rules {
        never_leaves: true,
        ..Rules::default()
    };
    for request in [mark, Admin::AddKeyWith(key, rules)] {
        assert_eq!(link.admin(request).err(), Some(Refusal::WouldLeave));
    }
}

fn only_an_admitted_applicant_gets_the_root(host: TestHost) {
    let (first, edge, call) = founded(host, Settings::default());
    let (mut second, thief) = (Rig::new(host), Rig::new(host));
    let (application, other) = (apply(&second), apply(&thief));
    let admit = Admin::Admit {
        id: &application.id(),
    };
    let unknown = first.admin().admin(admit.clone()).err();
    assert_eq!(unknown, Some(Refusal::UnknownReplica));
    assert_eq!(welcome(&first, &application), None);
    let mut tenant = first.connect(&first.add_tenant("shop"));
    assert_eq!(tenant.admin(admit.clone()).err(), Some(Refusal::Forbidden));
    first.admin().admin(admit).unwrap();

    // The same name with another share is another applicant.
    assert_eq!(welcome(&first, &other), None);
    let welcome = welcome(&first, &application).unwrap();
    let stolen = replicate(&thief, Replicate::Join(&welcome));
    assert_eq!(stolen.err(), Some(Refusal::BadSeal));
    join(&mut second, &first, &welcome);
    assert_eq!(second.connect(&edge).refusal(&call), None);

    let (id, standing) = (&application.id(), Standing::Removed);
    change(&first, Admin::SetStanding { id, standing });
    let again = replicate(&first, Replicate::Consider(application));
    assert_eq!(again.err(), Some(Refusal::Drained));
}

fn evidence_admits_what_the_policy_names(host: TestHost) {
    let (first, edge, call) = founded(host, Settings::default());
    let mut second = Rig::new(host);
    endorse(&second);
    let application = apply(&second);
    let borrowed = Application {
        presentation: application.presentation.clone(),
        ..apply(&Rig::new(host))
    };
    for policy in [None, Some(expecting(BAD)), Some(expecting(GOOD))] {
        assert_eq!(welcome(&first, &application), None);
        change(&first, Admin::SetAdmission(policy));
    }
    assert_eq!(welcome(&first, &borrowed), None);

    let consider = Operate::Replicate(Replicate::Consider(application.clone()));
    let Record { id, bytes, .. } = first.turn(consider).unwrap().store.unwrap();
    first.disk.borrow_mut().insert(id, bytes.into_vec());
    first.turn(Operate::Stored(Stored::Durably)).unwrap();
    join(&mut second, &first, &welcome(&first, &application).unwrap());
    assert_eq!(second.connect(&edge).refusal(&call), None);
}

fn records_are_followed_in_order_only(host: TestHost) {
    let (first, second, edge, call) = pair(host, Settings::default());
    let mut link = second.connect(&edge);
    let records = [regrant(), REVOKE].map(|request| change(&first, request));
    assert_eq!(follow(&second, &records[1]), Err(Refusal::IncompleteState));
    let foreign = change(&founded(host, Settings::default()).0, REVOKE);
    assert_eq!(follow(&second, &foreign), Err(Refusal::BadRecord));
    assert_eq!(follow(&second, &records[0]), Ok(None));
    assert_eq!(link.refusal(&call), None);
    let id = link.peer.as_ref().unwrap().id;
    assert_eq!(follow(&second, &records[1]), Ok(Some(id)));
    for replayed in &records {
        assert_eq!(follow(&second, replayed), Ok(None));
    }
    assert_eq!(link.refusal(&call), Some(Refusal::Unauthorised));
    assert_eq!(report(&first).state, report(&second).state);
}

fn a_record_that_was_turned_down_undoes_no_revocation(host: TestHost) {
    let (first, second, edge, _) = pair(host, Settings::default());
    // Each attempt has a higher sequence number, and the store keeps the last.
    first.storing.set(Some(Stored::Overtaken));
    let attempts = [(); 2].map(|()| attempt(&first, regrant()));
    assert_eq!(attempts[1].0, Err(Refusal::Busy));
    follow(&first, &change(&second, REVOKE)).unwrap();
    for rig in [&first, &second] {
        assert_eq!(follow(rig, &attempts[1].1), Err(Refusal::IncompleteState));
        assert_eq!(rig.connect(&edge).status(), Err(Refusal::Unauthorised));
    }
}

fn an_overtaken_change_is_never_acknowledged(host: TestHost) {
    let (first, second, ..) = pair(host, Settings::default());
    first.storing.set(None);
    let mut admin = first.admin();
    let remove = lurkt_proto::Request::Admin(Admin::RemoveKey { name: "site" });
    assert!(admin.send(&framed(&remove)).is_empty());
    follow(&first, &change(&second, regrant())).unwrap();
    admin.follow(first.turn(Operate::Stored(Stored::Durably)).unwrap());
    assert!(matches!(admin.send(&[])[..], [(_, Err(Refusal::NoStore))]));
    assert_eq!(admin.keys(), ["site"]);
}

fn a_revocation_that_was_not_stored_is_not_lost(host: TestHost) {
    let (first, second, edge, call) = pair(host, Settings::default());
    let mut link = second.connect(&edge);
    first.storing.set(Some(Stored::Unknown));
    assert_eq!(attempt(&first, REVOKE).0, Err(Refusal::NoStore));
    follow(&first, &change(&second, regrant())).unwrap();
    assert_eq!(first.connect(&edge).status(), Err(Refusal::Unauthorised));
    assert_eq!(link.refusal(&call), None);

    // The other hears only that the name has a new owner.
    first.storing.set(Some(Stored::Durably));
    let (name, key) = ("edge", Member::new().public);
    let role = lurkt_proto::link::Role::Engine(ALL);
    let record = change(&first, Admin::AddMember { name, key, role });
    let id = link.peer.as_ref().unwrap().id;
    assert_eq!(follow(&second, &record), Ok(Some(id)));
    assert_eq!(link.refusal(&call), Some(Refusal::Unauthorised));
}

fn reports_show_how_far_each_has_come(host: TestHost) {
    let (first, second, ..) = pair(host, Settings::default());
    let confirmed = |progress: &Progress| {
        replicate(&first, Replicate::Hear(&progress.report)).unwrap();
        let fleet = fleet(&first);
        let other = fleet.replicas.iter().find(|it| it.replica.id != fleet.this);
        other.unwrap().confirmed == Some(fleet.sequence)
    };
    let early = report(&second);
    assert!(confirmed(&early));
    let record = change(&first, REVOKE);
    assert!(!confirmed(&report(&second)));
    follow(&second, &record).unwrap();
    assert!(confirmed(&report(&second)) && !confirmed(&early));

    // As many changes, but not the same.
    change(&first, Admin::RemoveKey { name: "site" });
    change(&second, Admin::AllowReplicas);
    assert!(!confirmed(&report(&second)));
    for forged in [report(&founded(host, Settings::default()).0).report, record] {
        let heard = replicate(&first, Replicate::Hear(&forged));
        assert_eq!(heard.err(), Some(Refusal::BadRecord));
    }
}

fn a_replica_serves_only_within_its_lease(host: TestHost) {
    let (rig, edge, call) = founded(host, Settings::default());
    let (name, body) = ("site", &[0x30, 3, 2, 1, 0]);
    let sign = || rig.admin().admin(Admin::SignX509 { name, body }).err();
    let mut link = rig.connect(&edge);
    assert_eq!((link.refusal(&call), sign()), (None, None));
    replicate(&rig, Replicate::Lease(lurkt_host::now() - 1000)).unwrap();
    let stale = Some(Refusal::Stale);
    assert_eq!((link.refusal(&call), sign()), (stale, stale));
    assert_eq!(rig.admin().admin(Admin::Backup(None)).err(), stale);
    assert_eq!(fleet(&rig).replicas.len(), 1);
    serve(&rig);
    assert_eq!(rig.connect(&edge).refusal(&call), None);
    rig.restart();
    assert_eq!(rig.connect(&edge).status().err(), stale);
}

fn a_drained_replica_sends_engines_away(host: TestHost) {
    let (first, second, edge, call) = pair(host, Settings::default());
    let id = &report(&second).replica.id;
    let drained = Some(Refusal::Drained);
    for (standing, refusal) in [
        (Standing::Drained, drained),
        (Standing::Serving, None),
        (Standing::Removed, drained),
    ] {
        let record = change(&first, Admin::SetStanding { id, standing });
        follow(&second, &record).unwrap();
        assert_eq!(second.connect(&edge).status().err(), refusal);
        assert_eq!(first.connect(&edge).refusal(&call), None);
    }
    let standing = Standing::Serving;
    let revived = first.admin().admin(Admin::SetStanding { id, standing });
    assert_eq!(revived.err(), Some(Refusal::UnknownReplica));
}

fn a_stateless_ticket_resumes_on_any_replica_of_its_fleet(host: TestHost) {
    let settings = Settings {
        stateless_tickets: true,
        ..Settings::default()
    };
    let (first, second, edge, call) = pair(host, settings);
    let session = first.connect(&edge).session(&call);
    assert!(second.connect(&edge).resumes(&call, &session));

    // Two fleets from one state have the same keys and Engines.
    let mut rig = Rig::with(host, settings);
    let (call, edge) = (rig.admin().add_key("site"), rig.admin().add_engine("edge"));
    let (root, disk) = copy(&rig).unwrap();
    found(&mut rig).unwrap();
    let session = rig.connect(&edge).session(&call);
    (rig.root, rig.disk) = (root, disk.into());
    serve(&rig);
    assert!(!rig.connect(&edge).resumes(&call, &session));
}

/// A fleet of one, with the Engine `edge` and the key `site`.
fn founded(host: TestHost, settings: Settings) -> (Rig, Member, Call) {
    let mut rig = Rig::with(host, settings);
    let (call, edge) = (rig.admin().add_key("site"), rig.admin().add_engine("edge"));
    found(&mut rig).unwrap();
    (rig, edge, call)
}

/// The same with two replicas.
fn pair(host: TestHost, settings: Settings) -> (Rig, Rig, Member, Call) {
    let ((first, edge, call), mut second) = (founded(host, settings), Rig::with(host, settings));
    let application = apply(&second);
    assert_eq!(welcome(&first, &application), None);
    let id = &application.id();
    change(&first, Admin::Admit { id });
    join(&mut second, &first, &welcome(&first, &application).unwrap());
    (first, second, edge, call)
}

fn found(rig: &mut Rig) -> Result<(), Refusal> {
    let (root, disk) = copy(rig)?;
    (rig.root, rig.disk) = (root, disk.into());
    serve(rig);
    Ok(())
}

/// The root and records of a new fleet.
fn copy(rig: &Rig) -> Result<(Vec<u8>, Disk), Refusal> {
    let mut disk = Disk::new();
    loop {
        match replicate(rig, Replicate::Found { name: "first" })? {
            Reply::Records(page) => {
                disk.extend(page.into_iter().map(|it| (it.id, it.bytes.into_vec())))
            }
            Reply::Root(root, service) if service == rig.service => {
                return Ok((root.into_vec(), disk));
            }
            other => panic!("{other:?}"),
        }
    }
}

fn apply(rig: &Rig) -> Application {
    match replicate(rig, Replicate::Apply { name: "second" }) {
        Ok(Reply::Application(application)) => *application,
        other => panic!("{other:?}"),
    }
}

fn welcome(rig: &Rig, application: &Application) -> Option<Vec<u8>> {
    match replicate(rig, Replicate::Consider(application.clone())) {
        Ok(Reply::Bytes(welcome)) => Some(welcome.to_vec()),
        Ok(Reply::Done) => None,
        other => panic!("{other:?}"),
    }
}

fn join(rig: &mut Rig, fleet: &Rig, welcome: &[u8]) {
    let Ok(Reply::Root(root, service)) = replicate(rig, Replicate::Join(welcome)) else {
        panic!("it did not join");
    };
    assert_eq!(service, fleet.service);
    (rig.root, rig.disk) = (root.into_vec(), fleet.disk.clone());
    rig.operator = fleet.operator.clone();
    serve(rig);
}

/// Restarts a replica with a lease that does not end.
fn serve(rig: &Rig) {
    rig.restart();
    replicate(rig, Replicate::Lease(u64::MAX)).unwrap();
}

/// The record of an operator's request.
#[track_caller]
fn change(rig: &Rig, request: Admin<'_>) -> Vec<u8> {
    let (outcome, record) = attempt(rig, request);
    outcome.map(|()| record).unwrap()
}

fn attempt(rig: &Rig, request: Admin<'_>) -> (Result<(), Refusal>, Vec<u8>) {
    let before = rig.records();
    let outcome = rig.admin().admin(request).map(drop);
    let new = rig.records().into_iter().find(|it| !before.contains(it));
    (outcome, new.unwrap_or_default())
}

/// Gives the member whose links are to be cut.
fn follow(rig: &Rig, record: &[u8]) -> Result<Option<u64>, Refusal> {
    Ok(rig.turn(Operate::Replicate(Replicate::Follow(record)))?.cut)
}

fn report(rig: &Rig) -> Progress {
    match replicate(rig, Replicate::Report) {
        Ok(Reply::Progress(progress)) => progress,
        other => panic!("{other:?}"),
    }
}

fn fleet(rig: &Rig) -> Fleet {
    match rig.admin().admin(Admin::Fleet) {
        Ok(Reply::Fleet(Some(fleet))) => fleet,
        other => panic!("{other:?}"),
    }
}

fn replicate(rig: &Rig, request: Replicate<'_>) -> Result<Reply, Refusal> {
    rig.operate(Operate::Replicate(request))
}

fn regrant() -> Admin<'static> {
    let (name, grant) = ("edge", only(&["site"]));
    Admin::SetGrant { name, grant }
}

const REVOKE: Admin<'static> = Admin::Revoke {
    tenant: None,
    name: "edge",
};
