//! Receipts as a real server stores them.

use super::*;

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
