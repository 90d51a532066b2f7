//! Receipts as a real server stores them, and the secrets that an accountable key's hold.

use std::{
    fs,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use lurkt::{
    Protection,
    attest::TestRoot,
    link::{Credential, Session},
};
use lurkt_evidence::{
    Policy,
    receipt::{Audit, Entry, Fault, HEADER, Handshake, Head, Receipt, Report, entries},
};
use lurkt_proto::{
    CallError, Mode, Refusal, Reply, Request,
    admin::{Admin, Receipts, Rule, Settings},
    attest::Attest,
    link::Role,
    operate::Operate,
};
use lurkt_server::{Host, Options};
use lurkt_testkit::forge::Call;
use rustix::process::{Pid, Signal, kill_process};
use tokio::task::JoinSet;

use crate::{
    live::{Client, Live, acceptor, until},
    peer::{ALL, identity, import},
    rig::{EPOCH, Rig},
    tls12,
};

#[tokio::test]
async fn every_kind_of_handshake_leaves_a_receipt_before_its_answer() {
    let live = attested(Options::default()).await;
    let mut engine = Session::open(&live.enrol("edge", live.tcp()).await)
        .await
        .unwrap();
    let mut expected = Vec::new();
    for (name, mode) in [
        ("a", Mode::Active),
        ("p", Mode::Passive),
        ("k", Mode::Keyless),
    ] {
        let call = add_key(&live, name, mode, Receipts::On).await;
        live.admin(Admin::AllowTls12 { name, tls12: true }).await;
        for (request, kind) in [
            (call.request(), Handshake::Full),
            (tls12::request(&call), Handshake::Tls12),
        ] {
            let hash = match engine.call(&request).await.unwrap() {
                Reply::Handshake(_, closing) => closing.application.hash,
                Reply::Signed(signature) => signature.hash,
                other => panic!("{other:?}"),
            };
            let last = receipts(&live).pop().unwrap();
            assert_eq!((&*last.key, &*last.engine), (name, "edge"));
            assert_eq!(
                (&*last.transcript, &last.client_random[..]),
                (&*hash, &call.hello[6..38])
            );
            assert_eq!(last.spki_hash, lurkt_evidence::sha256(&call.key.spki));
            assert!(last.escrow.is_empty());
            expected.push(kind);
        }
        // The two-call handshake, which gives no receipt, is not open to a link.
        assert_eq!(
            engine.call(&call.open(None)).await.err(),
            Some(Refusal::Forbidden.into())
        );
    }
    let plain = add_key(&live, "plain", Mode::Active, Receipts::Off).await;
    engine.call(&plain.request()).await.unwrap();
    assert!(receipts(&live).iter().map(|it| it.handshake).eq(expected));
}

#[tokio::test]
async fn a_resumption_leaves_one_with_either_kind_of_ticket() {
    for (stateless_tickets, mode) in [(false, Mode::Active), (true, Mode::Passive)] {
        let settings = Settings {
            stateless_tickets,
            ..Settings::default()
        };
        let live = attested(Options {
            settings,
            ..Options::default()
        })
        .await;
        add_key(&live, "site", mode, Receipts::On).await;
        let (acceptor, client) = (
            acceptor(&live.engine("edge").await),
            Client::new("localhost"),
        );
        client.kind(&acceptor).await;
        assert_eq!(client.kind(&acceptor).await, rustls::HandshakeKind::Resumed);
        let kinds: Vec<_> = receipts(&live).iter().map(|it| it.handshake).collect();
        assert!(
            kinds.ends_with(&[Handshake::Full, Handshake::Resumed]),
            "{kinds:?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn many_links_and_small_files_make_one_chain_in_order() {
    let live = attested(Options {
        receipts_size: 160_000,
        ..Options::default()
    })
    .await;
    let call = add_key(&live, "site", Mode::Active, Receipts::On).await;
    let mut links = JoinSet::new();
    for number in 0..8 {
        let (credential, call) = (
            live.enrol(&format!("edge{number}"), live.tcp()).await,
            call.clone(),
        );
        links.spawn(async move { handshakes(&credential, &call, 25).await.unwrap() });
    }
    links.join_all().await;
    assert!(files(&live).len() > 1);
    let report = audit(&contents(&live), Some(&head(&live).await));
    assert_eq!((&*report.findings, counts(&report)), (&[][..], vec![200]));
}

#[tokio::test]
async fn a_disk_that_fails_stops_only_keys_with_receipts_and_leaves_no_gap() {
    for full in [true, false] {
        let live = attested(Options {
            receipts_size: 1000,
            ..Options::default()
        })
        .await;
        let call = add_key(&live, "site", Mode::Active, Receipts::On).await;
        let plain = add_key(&live, "plain", Mode::Active, Receipts::Off).await;
        let (edge, dir) = (live.enrol("edge", live.tcp()).await, folder(&live));
        let obstacle = if full { dir.join("old") } else { dir };
        fs::create_dir_all(obstacle.parent().unwrap()).unwrap();
        fs::write(&obstacle, [0; 1000]).unwrap();

        let unanswered = handshakes(&edge, &call, 1).await.unwrap_err();
        assert!(!matches!(unanswered, CallError::Refused(_)), "{unanswered}");
        assert_eq!(
            handshakes(&edge, &call, 1).await,
            Err(Refusal::NotRecorded.into())
        );
        handshakes(&edge, &plain, 1).await.unwrap();

        fs::remove_file(obstacle).unwrap();
        until(async || handshakes(&edge, &call, 1).await.is_ok()).await;
        let report = audit(&contents(&live), Some(&head(&live).await));
        assert_eq!((&*report.findings, counts(&report)), (&[][..], vec![2]));
    }
}

#[tokio::test]
async fn a_restart_after_a_torn_write_starts_a_new_file_and_chain() {
    let mut live = attested(Options::default()).await;
    let call = add_key(&live, "site", Mode::Active, Receipts::On).await;
    let edge = live.enrol("edge", live.unix()).await;
    handshakes(&edge, &call, 3).await.unwrap();
    live.stop().await;
    let whole = contents(&live).remove(0);
    fs::write(&files(&live)[0], &whole[..whole.len() - 9]).unwrap();
    live.start().await;
    handshakes(&edge, &call, 2).await.unwrap();
    let report = audit(&contents(&live), Some(&head(&live).await));
    assert_eq!(
        (report.faults, report.torn.len(), counts(&report)),
        (0, 1, vec![2, 2])
    );

    // Nothing goes on being written to a file that was removed.
    fs::remove_dir_all(folder(&live)).unwrap();
    handshakes(&edge, &call, 1).await.unwrap();
    assert_eq!(
        faults(&audit(&contents(&live), None)),
        [(0, Fault::Missing(1))]
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_killed_service_and_a_shutdown_under_load_lose_no_answered_handshake() {
    let attest = Some(Arc::new(TestRoot(MEASUREMENT)) as _);
    let mut live = Live::with(Options {
        attest,
        ..Options::default()
    })
    .await;
    let call = add_key(&live, "site", Mode::Active, Receipts::On).await;
    let (edge, answered) = (
        live.enrol("edge", live.tcp()).await,
        Arc::new(AtomicU64::new(0)),
    );
    for kill in [true, false] {
        until(async || handshakes(&edge, &call, 1).await.is_ok()).await;
        let (mut links, goal) = (JoinSet::new(), answered.fetch_add(1, SeqCst) + 30);
        for _ in 0..3 {
            let mut session = Session::open(&edge).await.unwrap();
            let (call, answered) = (call.clone(), answered.clone());
            links.spawn(async move {
                while session.call(&call.request()).await.is_ok() {
                    answered.fetch_add(1, SeqCst);
                }
            });
        }
        until(async || answered.load(SeqCst) > goal).await;
        match (kill, live.protection()) {
            (true, Protection::Process(pid)) => {
                kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL).unwrap();
            }
            _ => live.stop().await,
        }
        links.join_all().await;
    }
    let report = audit(&contents(&live), None);
    assert_eq!((&*report.findings, report.chains.len()), (&[][..], 2));
    assert!(counts(&report).iter().sum::<u64>() >= answered.load(SeqCst));
}

#[tokio::test]
async fn a_receipt_has_the_documented_size() {
    let live = attested(Options::default()).await;
    let edge = live.enrol("edge", live.tcp()).await;
    for (name, receipts, size) in [
        ("a", Receipts::On, 300..330),
        ("b", accountable(60), 530..570),
    ] {
        let call = add_key(&live, name, Mode::Active, receipts).await;
        handshakes(&edge, &call, 1).await.unwrap();
        let file = contents(&live).remove(0);
        let len = file.len() - entries(&file).last().unwrap().0;
        assert!(size.contains(&len), "{len}");
    }
}

#[tokio::test]
async fn an_audit_names_what_was_dropped_moved_repeated_altered_or_brought_in() {
    let ((file, head), (foreign, _)) = (recorded().await, recorded().await);
    // Entry 0 is the evidence, and entry 1 is receipt 0.
    let after = |change: &dyn Fn(&mut Vec<Entry>)| {
        let (mut list, mut bytes) = (list(&file), HEADER.to_vec());
        change(&mut list);
        list.iter().for_each(|entry| entry.write(&mut bytes));
        faults(&audit(&[bytes], Some(&head)))
    };
    assert_eq!(after(&|_| ()), []);
    assert_eq!(after(&|it| drop(it.remove(1))), [(0, Fault::Missing(0))]);
    assert_eq!(after(&|it| drop(it.drain(2..4))), [(1, Fault::Missing(2))]);
    assert_eq!(after(&|it| it.truncate(3)), [(2, Fault::CutOff(3))]);
    assert_eq!(after(&|it| it.clear()), [(0, Fault::CutOff(3))]);
    assert_eq!(after(&|it| it.swap(2, 3)), [(1, Fault::Reordered)]);
    assert_eq!(after(&|it| it.push(it[2].clone())), [(1, Fault::Repeated)]);
    assert_eq!(
        after(&|it| it.extend_from_slice(&list(&foreign)[..2])),
        [(0, Fault::Foreign)]
    );
    assert!(matches!(
        after(&|it| drop(it.remove(0)))[..],
        [(0, Fault::Evidence(_))]
    ));
    let blame = |list: &mut Vec<Entry>| {
        let Entry::Receipt(signed) = &mut list[2] else {
            panic!()
        };
        let engine = "other".into();
        signed.body = Receipt {
            engine,
            ..signed.unverified().unwrap()
        }
        .encode()
        .0;
    };
    assert_eq!(after(&blame), [(1, Fault::Altered), (1, Fault::Missing(1))]);

    let mut forked = head.clone();
    forked.next.as_mut().unwrap().previous[0] ^= 1;
    assert_eq!(
        faults(&audit(&[file], Some(&forked))),
        [(4, Fault::Unlinked)]
    );
}

#[tokio::test]
async fn any_flipped_bit_fails_an_audit_and_any_cut_fails_it_with_a_head() {
    let (file, head) = recorded().await;
    let two = &file[..entries(&file).nth(3).unwrap().0];
    assert_eq!(audit(&[two.to_vec()], None).faults, 0);
    let mut rng = fastrand::Rng::with_seed(1);
    for (byte, bit) in (0..two.len()).map(|byte| (byte, rng.u8(..8))) {
        let mut flipped = two.to_vec();
        flipped[byte] ^= 1 << bit;
        assert_ne!(audit(&[flipped], None).faults, 0, "byte {byte}, bit {bit}");
    }
    for len in (0..file.len()).step_by(5) {
        let report = audit(&[file[..len].to_vec()], Some(&head));
        assert!(
            matches!(faults(&report)[..], [(_, Fault::CutOff(3))]),
            "{len}"
        );
    }
    let zeros = audit(&[[&file[..], &[0; 100]].concat()], Some(&head));
    assert_eq!((zeros.faults, zeros.torn.len()), (0, 1));
}

#[tokio::test]
async fn only_the_owner_gets_the_secrets_and_only_of_that_key() {
    let live = attested(Options::default()).await;
    let call = add_key(&live, "site", Mode::Active, accountable(600)).await;
    add_key(&live, "other", Mode::Active, accountable(600)).await;
    let edge = live.enrol("edge", live.tcp()).await;
    let reply = Session::open(&edge)
        .await
        .unwrap()
        .call(&call.request())
        .await;
    let Ok(Reply::Handshake(_, closing)) = reply else {
        panic!()
    };
    let escrow = &receipts(&live)[0].escrow;
    let ask = async |who: &Credential, request| {
        Session::open(who)
            .await
            .unwrap()
            .call(&Request::Admin(request))
            .await
    };
    let recover = |name| Admin::Recover { name, escrow };
    let (owner, gone) = (
        live.credential(&live.operator, live.tcp()),
        Some(Refusal::NotRecoverable.into()),
    );

    let Ok(Reply::Secrets(secrets)) = ask(&owner, recover("site")).await else {
        panic!()
    };
    assert_eq!(*secrets.server_traffic, **closing.application.server);
    let holds = |bytes: &[u8]| {
        bytes
            .windows(32)
            .any(|it| it == &secrets.server_traffic[..32])
    };
    assert!(holds(&closing.application.server) && !holds(&contents(&live)[0]));
    assert_eq!(ask(&owner, recover("other")).await.err(), gone);
    assert_eq!(
        ask(&edge, recover("site")).await.err(),
        Some(Refusal::Forbidden.into())
    );

    let (boss, site) = (lurkt::link::Identity::generate().unwrap(), identity());
    let (tenant, admin, key) = ("acme", "boss", boss.public());
    live.admin(Admin::AddTenant { tenant, admin, key }).await;
    let boss = live.credential(&boss, live.tcp());
    ask(&boss, import("site", Mode::Active, &site))
        .await
        .unwrap();
    let own = call_for(ask(&boss, set("site", accountable(600))).await.unwrap());
    let engine = lurkt::link::Identity::generate().unwrap();
    let (name, key, role) = ("edge", engine.public(), Role::Engine(ALL));
    ask(&boss, Admin::AddMember { name, key, role })
        .await
        .unwrap();
    handshakes(&live.credential(&engine, live.tcp()), &own, 1)
        .await
        .unwrap();
    assert_eq!(ask(&boss, recover("site")).await.err(), gone);

    for receipts in [Receipts::On, accountable(600)] {
        live.admin(set("site", receipts)).await;
        assert_eq!(ask(&owner, recover("site")).await.err(), gone);
    }
}

#[test]
fn secrets_go_with_the_window_and_no_clock_brings_them_back_once_wiped() {
    let (rig, clock) = Rig::clocked(Settings::default());
    let mut admin = rig.admin();
    let call = admin.add_key("site");
    assert_eq!(
        admin.admin(set("site", Receipts::On)).err(),
        Some(Refusal::NoEvidence)
    );
    let Ok(Reply::Prepared(subject, _)) =
        rig.ask(&Request::Attest(Attest::Prepare { target: None }))
    else {
        panic!()
    };
    let (key, quote) = (
        subject.key,
        lurkt_evidence::Quote::test(MEASUREMENT, &subject.report_data()),
    );
    rig.ask(&Request::Attest(Attest::Install { key, quote }))
        .unwrap();
    admin.admin(set("site", accountable(60))).unwrap();

    let member = admin.add_engine("edge");
    let mut engine = rig.connect(&member);
    std::io::Write::write_all(
        &mut engine.tls.writer(),
        &crate::peer::framed(&call.request()),
    )
    .unwrap();
    let (link, input) = (engine.id, &engine.output());
    let turn = rig.turn(Operate::Link { link, input }).unwrap();
    let escrow = &turn.receipts[0].unverified().unwrap().escrow;
    for (seconds, opens) in [(59, true), (60, false), (0, true), (120, false), (0, false)] {
        clock.set(EPOCH + seconds * 1000);
        rig.operate(Operate::Tick).unwrap();
        let outcome = admin.admin(Admin::Recover {
            name: "site",
            escrow,
        });
        assert_eq!(
            outcome.err(),
            (!opens).then_some(Refusal::NotRecoverable),
            "{seconds}"
        );
    }

    // A host that starts the Service without evidence cannot use the key.
    rig.restart();
    assert_eq!(
        rig.connect(&member).refusal(&call),
        Some(Refusal::NoEvidence)
    );
}

async fn attested(options: Options) -> Live {
    let attest = Some(Arc::new(TestRoot(MEASUREMENT)) as _);
    let workers = 4.try_into().unwrap();
    Live::exactly(Options {
        workers,
        host: Host::InProcess,
        attest,
        ..options
    })
    .await
}

async fn add_key(live: &Live, name: &str, mode: Mode, receipts: Receipts) -> Call {
    live.admin(import(name, mode, &identity())).await;
    call_for(live.admin(set(name, receipts)).await)
}

fn call_for(reply: Reply) -> Call {
    let Reply::Key(key) = reply else { panic!() };
    Call::new(&key)
}

fn set(name: &str, receipts: Receipts) -> Admin<'_> {
    let rule = Rule::Receipts(receipts);
    Admin::SetRule { name, rule }
}

fn accountable(seconds: u32) -> Receipts {
    let window = seconds.try_into().unwrap();
    Receipts::Accountable { window }
}

async fn handshakes(engine: &Credential, call: &Call, count: usize) -> Result<(), CallError> {
    let mut session = Session::open(engine).await?;
    for _ in 0..count {
        session.call(&call.request()).await?;
    }
    Ok(())
}

/// A new Service's file of four receipts, and their head.
async fn recorded() -> (Vec<u8>, Head) {
    let live = attested(Options::default()).await;
    let call = add_key(&live, "site", Mode::Active, accountable(60)).await;
    handshakes(&live.enrol("edge", live.tcp()).await, &call, 4)
        .await
        .unwrap();
    (contents(&live).remove(0), head(&live).await)
}

async fn head(live: &Live) -> Head {
    let Reply::Rules(_, next, _) = live.admin(Admin::Rules { name: "site" }).await else {
        panic!()
    };
    let service = live.credential(&live.operator, live.tcp()).service.0;
    Head {
        service,
        key: "site".into(),
        next,
    }
}

fn folder(live: &Live) -> PathBuf {
    live.folder.path().join("state/receipts")
}

fn files(live: &Live) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder(live))
        .unwrap()
        .map(|it| it.unwrap().path())
        .collect();
    files.sort();
    files
}

fn contents(live: &Live) -> Vec<Vec<u8>> {
    files(live).iter().map(|it| fs::read(it).unwrap()).collect()
}

fn list(file: &[u8]) -> Vec<Entry> {
    entries(file).map(|(_, entry)| entry.unwrap()).collect()
}

fn policy() -> Policy {
    format!("test:{}", hex::encode(MEASUREMENT))
        .parse()
        .unwrap()
}

/// The good receipts on the disk.
fn receipts(live: &Live) -> Vec<Receipt> {
    let (policy, mut good) = (policy(), Vec::new());
    let mut audit = Audit::new(&policy, None);
    for file in contents(live) {
        audit.file("", &file, |receipt| good.push(receipt.clone()));
    }
    assert_eq!(audit.finish().findings, []);
    good
}

fn audit(files: &[Vec<u8>], head: Option<&Head>) -> Report {
    let policy = policy();
    let mut audit = Audit::new(&policy, None);
    head.iter().for_each(|head| audit.reach(head).unwrap());
    files.iter().for_each(|file| audit.file("", file, |_| ()));
    audit.finish()
}

/// Each fault, with the number of its receipt.
fn faults(report: &Report) -> Vec<(u64, Fault)> {
    let findings = report.findings.iter().cloned();
    findings
        .map(|it| (it.receipt.unwrap().2, it.fault))
        .collect()
}

fn counts(report: &Report) -> Vec<u64> {
    report.chains.values().map(|chain| chain.receipts).collect()
}

const MEASUREMENT: [u8; 32] = [7; 32];
