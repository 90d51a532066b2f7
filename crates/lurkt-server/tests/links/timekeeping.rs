//! A real server that gets the time over UDP, and an Engine whose grant ends.

use std::sync::atomic::Ordering::SeqCst;

use lurkt::Remote;
use lurkt_proto::{
    CallError, Refusal, Reply,
    admin::Admin,
    time::{Reading, TimeServer},
};
use lurkt_testkit::{Roughenough, Roughtime};

use crate::{live::*, peer::identity, time::policy};

#[tokio::test]
async fn time_comes_from_a_majority_after_an_outage_a_restart_and_many_handshakes() {
    let mut live = Live::new(&identity()).await;
    let keepers = [0, 1, 2].map(|seed| Roughtime::new(seed).serve());
    keepers[1..]
        .iter()
        .for_each(|it| it.silent.store(true, SeqCst));
    set(
        &live,
        keepers.iter().map(|it| it.server.clone()).collect(),
        2,
    )
    .await;
    let queries = || keepers[1].queries.load(SeqCst);
    until(async || queries() > 0).await;
    assert!(!reading(&live).await.trusted);
    keepers[1].silent.store(false, SeqCst);
    until(async || reading(&live).await.trusted).await;

    live.stop().await;
    live.start().await;
    until(async || reading(&live).await.trusted).await;

    let (before, acceptor) = (queries(), acceptor(&live.engine("edge").await));
    for _ in 0..3 {
        visit(&acceptor).await.unwrap();
    }
    until(async || queries() > before).await;
}

#[tokio::test]
async fn an_engine_is_told_that_its_grant_has_ended_and_works_again_once_it_is_renewed() {
    let (live, name) = (Live::new(&identity()).await, "edge");
    let credential = live.enrol(name, live.tcp()).await;
    let service = start(Remote::new(credential.clone())).await.unwrap();
    let acceptor = acceptor(&service);
    let expires = Some(lurkt_host::now() / 1000 - 1);
    live.admin(Admin::SetExpiry { name, expires }).await;
    let expired = CallError::Refused(Refusal::Expired);
    let started = start(Remote::new(credential)).await;
    assert!(matches!(started, Err(lurkt::Error::Connect(error)) if error == expired));
    let error = visit(&acceptor).await.unwrap_err().to_string();
    assert!(error.contains("grant has expired"), "{error}");

    let expires = expires.map(|end| end + 3600);
    live.admin(Admin::SetExpiry { name, expires }).await;
    until(async || visit(&acceptor).await.is_ok()).await;
}

#[tokio::test]
#[ignore = "needs roughenough"]
async fn roughenough_overrules_the_hosts_clock() {
    let (live, name) = (Live::new(&identity()).await, "edge");
    let acceptor = acceptor(&live.engine(name).await);
    let (start, ahead) = (lurkt_host::now() / 1000, Roughenough::start(7200));
    let expires = Some(start + 3600);
    live.admin(Admin::SetExpiry { name, expires }).await;
    visit(&acceptor).await.unwrap();

    set(&live, vec![ahead.server.clone()], 1).await;
    until(async || reading(&live).await.trusted).await;
    let now = reading(&live).await.now / 1000 - 7200;
    assert!((start..=lurkt_host::now() / 1000).contains(&now));
    let error = visit(&acceptor).await.unwrap_err().to_string();
    assert!(error.contains("grant has expired"), "{error}");
}

async fn set(live: &Live, servers: Vec<TimeServer>, quorum: u8) {
    let policy = policy(servers, quorum);
    live.admin(Admin::SetTime(Some(policy))).await;
}

async fn reading(live: &Live) -> Reading {
    match live.admin(Admin::Overview).await {
        Reply::Overview(overview) => overview.time,
        other => panic!("{other:?}"),
    }
}
