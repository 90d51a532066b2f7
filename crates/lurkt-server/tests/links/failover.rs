//! Services that die, go silent or are flooded.

use lurkt::{
    AcceptError, Acceptor, CallError, Protection, Remote, Service,
    link::{Address, Connector},
};
use lurkt_proto::{Reply, admin::Admin};
use lurkt_testkit::forge::Call;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::watch,
    task::JoinSet,
};

use crate::{
    live::*,
    peer::{framed, identity},
    proxy::Proxy,
};

#[tokio::test]
async fn the_death_of_one_of_two_services_loses_no_handshake() {
    let ([mut first, second], proxy, service) = two_services().await;
    let acceptor = acceptor(&service);
    let mut load = JoinSet::new();
    crowd(&mut load, &acceptor);
    load.join_next().await.unwrap().unwrap().unwrap();
    // These calls are certain to be on the link when it dies.
    proxy.pause(true);
    crowd(&mut load, &acceptor);
    until(async || proxy.received() > 4096).await;
    drop(proxy);
    first.stop().await;
    crowd(&mut load, &acceptor);
    load.join_all().await.into_iter().for_each(Result::unwrap);
    assert!(uses(&service, &second.tcp()));
}

#[tokio::test]
async fn the_silence_of_one_of_two_services_loses_no_handshake() {
    let ([_first, second], proxy, service) = two_services().await;
    let (acceptor, mut load) = (acceptor(&service), JoinSet::new());
    proxy.pause(true);
    crowd(&mut load, &acceptor);
    load.join_all().await.into_iter().for_each(Result::unwrap);
    assert!(proxy.received() > 4096 && uses(&service, &second.tcp()));

    proxy.pause(false);
    until(async || uses(&service, &proxy.address)).await;
    visit(&acceptor).await.unwrap();
}

#[tokio::test]
async fn with_the_only_service_stalled_handshakes_fail_until_it_resumes() {
    let live = Live::new(&identity()).await;
    let proxy = Proxy::to(&live.tcp()).await;
    let remote = Remote::new(live.enrol("edge", proxy.address.clone()).await);
    let (acceptor, mut load) = (acceptor(&start(remote).await.unwrap()), JoinSet::new());
    visit(&acceptor).await.unwrap();
    proxy.pause(true);
    crowd(&mut load, &acceptor);
    for outcome in load.join_all().await {
        assert!(
            matches!(
                outcome,
                Err(AcceptError::Service(
                    CallError::Unavailable(_) | CallError::Timeout
                ))
            ),
            "{outcome:?}"
        );
    }
    proxy.pause(false);
    until(async || visit(&acceptor).await.is_ok()).await;
}

#[tokio::test]
async fn a_flooding_engine_does_not_stop_another() {
    let live = Live::new(&identity()).await;
    let Reply::Key(key) = live.admin(Admin::Key { name: "site" }).await else {
        panic!("no key");
    };
    let acceptor = acceptor(&live.engine("modest").await);
    let flooder = live.enrol("flooder", live.tcp()).await;
    let connector = Connector::new(flooder.service, &flooder.identity);
    // The flood never waits for an answer, and ends when this is dropped.
    let mut flood = JoinSet::new();
    let (answered, mut progress) = watch::channel(());
    for _ in 0..2 {
        let (mut from, mut to) = tokio::io::split(connector.connect(&live.tcp()).await.unwrap());
        let (calls, answered) = (
            framed(&Call::new(&key).request()).repeat(16),
            answered.clone(),
        );
        flood.spawn(async move {
            while to.write_all(&calls).await.is_ok() {
                tokio::task::yield_now().await;
            }
        });
        flood.spawn(async move {
            while let Ok(1..) = from.read(&mut vec![0; 1 << 16]).await {
                answered.send_replace(());
            }
        });
    }
    drop(answered);
    for _ in 0..5 {
        progress.mark_unchanged();
        tokio::time::timeout(PATIENCE, progress.changed())
            .await
            .unwrap()
            .unwrap();
        visit(&acceptor).await.unwrap();
    }
    assert!(flood.try_join_next().is_none());
}

/// Two Services with one key, and an Engine that uses the first through a proxy.
async fn two_services() -> ([Live; 2], Proxy, Service) {
    let site = identity();
    let (first, second) = (Live::new(&site).await, Live::new(&site).await);
    let proxy = Proxy::to(&first.tcp()).await;
    let remote = Remote::new(first.enrol("edge", proxy.address.clone()).await);
    let service = start(remote.or(second.enrol("edge", second.tcp()).await))
        .await
        .unwrap();
    until(async || uses(&service, &proxy.address)).await;
    ([first, second], proxy, service)
}

fn uses(service: &Service, expected: &Address) -> bool {
    matches!(service.protection(), Protection::Remote { address, .. } if address == expected.to_string())
}

/// Starts many handshakes at once.
fn crowd(load: &mut JoinSet<Result<(), AcceptError>>, acceptor: &Acceptor) {
    for acceptor in vec![acceptor.clone(); 16] {
        load.spawn(async move { visit(&acceptor).await });
    }
}
