//! A store that fails, lies or demands credentials.

use lurkt::Refusal;

use super::*;

#[tokio::test]
#[ignore = "needs etcd"]
async fn in_an_outage_writes_are_refused_and_engines_are_served_up_to_the_bound() {
    let mut etcd = Etcd::start(1);
    let patient = Node::founder(store(&etcd)).await;
    let edge = patient.enrol("edge").await;
    let mut strict = store(&etcd);
    strict.max_stale = Duration::from_secs(2);
    let strict = patient.approved(strict).await;
    let (_service, acceptor) = engine(&[&strict, &patient], &edge).await;

    etcd.kill(0);
    let refused = patient.try_enrol("late").await.map(drop);
    assert_eq!(refused, Err(Refusal::NoStore.into()));
    until(async || !strict.healthy()).await;
    let status = async { strict.session(&edge).await?.call(&Request::Status).await };
    assert_eq!(status.await.map(drop), Err(Refusal::Stale.into()));
    assert!(strict.metric("lurkt_store_confirmed_seconds").await >= 2.0);
    assert!(patient.healthy() && strict.serves(&strict.operator).await);
    visit(&acceptor).await.unwrap();

    etcd.restart(0);
    until(async || strict.healthy() && strict.serves(&edge).await).await;
    let late = patient.enrol("late").await;
    until(async || strict.serves(&late).await).await;
    assert_eq!(strict.metric("lurkt_reloads_total").await, 0.0);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn changes_go_on_while_each_member_is_dead_or_silent() {
    let mut etcd = Etcd::start(3);
    let first = Node::founder(store(&etcd)).await;
    let second = first.approved(store(&etcd)).await;
    let change = async |name: String| {
        until(async || {
            let _ = first.try_enrol(&name).await;
            second.members().await.contains(&name)
        })
        .await;
        first.settle().await;
    };
    etcd.pause(0);
    change("silent".into()).await;
    etcd.resume(0);
    for member in [1, 2, 0] {
        etcd.kill(member);
        change(format!("dead-{member}")).await;
        etcd.restart(member);
    }
    assert_eq!(second.metric("lurkt_reloads_total").await, 0.0);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn compaction_reloads_only_a_replica_that_has_missed_a_change() {
    let mut etcd = Etcd::start(1);
    let first = Node::founder(store(&etcd)).await;
    let (proxy, far) = proxied(&etcd, 2).await;
    let edge = first.enrol("edge").await;
    let second = first.approved(far).await;
    for reloads in [0.0, 1.0] {
        proxy.pause(true);
        // The restart ends the watch, so that no event waits in the proxy.
        etcd.restart(0);
        if reloads > 0.0 {
            first.revoke("edge").await;
        }
        etcd.ctl(&["put", "/other", "1"]);
        let answer = etcd.ctl(&["put", "/other", "2", "--write-out=json"]);
        let answer: serde_json::Value = serde_json::from_slice(&answer).unwrap();
        etcd.ctl(&["compact", &answer["header"]["revision"].to_string()]);
        until(async || !second.healthy()).await;
        proxy.pause(false);
        until(async || second.healthy()).await;
        assert_eq!(second.metric("lurkt_reloads_total").await, reloads);
        assert_eq!(second.serves(&edge).await, reloads == 0.0);
    }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn junk_holds_up_no_revocation_and_a_damaged_store_does_not_load() {
    let etcd = Etcd::start(1);
    let mut first = Node::founder(store(&etcd)).await;
    let edge = first.enrol("edge").await;
    let second = first.approved(store(&etcd)).await;
    let record = keys(&etcd, "/lurkt/records/").remove(0);
    let junk = format!("{record}0");
    for key in [&junk, "/lurkt/reports/x", "/lurkt/applications/x"] {
        etcd.ctl(&["put", key, "junk"]);
    }
    first.revoke("edge").await;
    until(async || !second.serves(&edge).await).await;

    assert_says(&first.failure(None).await, &format!("{junk} is damaged"));
    etcd.ctl(&["del", &junk]);
    first.start(None).await.unwrap();
    etcd.ctl(&["del", &record]);
    let failure = first.failure(None).await;
    assert_says(&failure, "restore etcd's latest data");
    etcd.ctl(&["put", "/lurkt/head", "junk"]);
    assert_says(&first.failure(None).await, "its head is damaged");
    assert_eq!(second.members().await, ["edge", "operator"]);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_store_that_has_gone_back_is_refused_until_the_owner_accepts_it() {
    let etcd = Etcd::start(1);
    let mut strict = store(&etcd);
    strict.max_stale = Duration::from_secs(2);
    let mut node = Node::founder(strict).await;
    let edge = node.enrol("edge").await;
    let endpoints = [etcd.address(0).to_string()];
    let mut client = etcd_client::Client::connect(endpoints, None).await.unwrap();
    let all = etcd_client::GetOptions::new().with_prefix();
    let earlier = client.get("/", Some(all)).await.unwrap();
    node.revoke("edge").await;
    let (file, sequence) = (node.dir().join("sequence"), node.fleet().await.sequence);
    until(async || fs::read_to_string(&file).is_ok_and(|it| it == format!("{sequence}\n"))).await;

    for entry in earlier.kvs() {
        client.put(entry.key(), entry.value(), None).await.unwrap();
    }
    until(async || !node.healthy()).await;
    assert_eq!(node.members().await, ["edge", "operator"]);
    assert!(node.try_enrol("other").await.is_err());
    assert_says(&node.failure(None).await, "it has gone back");
    fs::remove_file(file).unwrap();
    node.start(None).await.unwrap();
    assert!(node.serves(&edge).await);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn etcd_never_has_a_key_or_a_name_in_the_clear() {
    let (etcd, mut first, site) = (Etcd::start(1), Node::plain().await, identity());
    first.admin(import("early-key", Mode::Active, &site)).await;
    let mut named = store(&etcd);
    named.name = Some("founder-name".into());
    first.start(Some(named)).await.unwrap();
    let _second = first.approved(store(&etcd)).await;
    first.admin(import("later-key", Mode::Active, &site)).await;
    let member = first.enrol("engine-name").await.public();
    first.settle().await;

    let secrets = [
        // The scalar of a P-256 key.
        &site.pkcs8[36..68],
        &site.chain[0][..64],
        &member.0,
        b"early-key",
        b"later-key",
        b"engine-name",
        b"founder-name",
    ];
    // etcd's log has all that was ever written, the welcome included.
    let found = || {
        let log = fs::read_dir(etcd.file("m0.etcd/member/wal")).unwrap();
        let mut log = log.map(|file| file.unwrap().path());
        let log = log.find(|path| path.extension().is_some_and(|it| it == "wal"));
        let mut bytes = fs::read(log.unwrap()).unwrap();
        assert!(bytes[1 << 20..][..4096] == [0; 4096]);
        bytes.truncate(1 << 20);
        let has = |text: &[u8]| bytes.windows(text.len()).any(|window| window == text);
        assert!(has(b"/lurkt/welcomes/"));
        secrets.map(has)
    };
    assert_eq!(found(), [false; 7]);
    let endpoints = [etcd.address(0).to_string()];
    let mut client = etcd_client::Client::connect(endpoints, None).await.unwrap();
    client
        .put("/control", secrets.concat(), None)
        .await
        .unwrap();
    assert_eq!(found(), [true; 7]);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn tls_a_client_certificate_and_a_password_are_all_used() {
    let mut etcd = Etcd::secured();
    // As an editor on Windows saves them.
    let [ca, cert, key, password_file] =
        ["ca.pem", "client.pem", "client.key", "password"].map(|name| {
            let text = fs::read_to_string(etcd.file(name))
                .unwrap()
                .replace("\r\n", "\n");
            let path = etcd.file(&format!("{name}.txt"));
            fs::write(&path, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
            Some(path)
        });
    let good = Store {
        ca,
        cert,
        key,
        password_file,
        ..store(&etcd)
    };
    let other = lurkt_testkit::Authority::new("another root").pem();
    fs::write(etcd.file("other.pem"), other).unwrap();
    fs::write(etcd.file("wrong"), "wrong").unwrap();
    let failure = async |change: &dyn Fn(&mut Store)| {
        let mut store = good.clone();
        change(&mut store);
        Node::plain().await.failure(Some(store)).await
    };
    let changes: [&dyn Fn(&mut Store); 6] = [
        &|it| it.ca = Some(etcd.file("other.pem")),
        &|it| (it.cert, it.key) = (None, None),
        &|it| it.password_file = Some(etcd.file("wrong")),
        &|it| it.url = etcd.url("other").parse().unwrap(),
        &|it| it.password_file = None,
        &|it| it.ca = Some(etcd.file("absent")),
    ];
    let [a, b, c, d, e, f] = changes.map(|change| Box::pin(failure(change)));
    let failures = <[_; 6]>::from(tokio::join!(a, b, c, d, e, f));
    let causes = [
        "UnknownIssuer",
        "the TLS files",
        "authentication failed",
        "permission denied",
        "password file",
        "absent",
    ];
    (failures.iter().zip(causes)).for_each(|(failure, cause)| assert_says(failure, cause));

    let first = Node::founder(good.clone()).await;
    let second = first.approved(good).await;
    let remembered = fs::read_to_string(second.dir().join("state.toml")).unwrap();
    let password = fs::read_to_string(etcd.file("password")).unwrap();
    assert!(remembered.contains("password.txt") && !remembered.contains(password.trim()));
    // That ends every token.
    etcd.restart(0);
    let edge = first.enrol("edge").await;
    until(async || second.serves(&edge).await).await;
}
