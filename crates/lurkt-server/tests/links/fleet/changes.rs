//! What replicas learn from each other, and what their Engines see of it.

use lurkt::Refusal;
use lurkt_proto::fleet::Standing;
use rustls::HandshakeKind;
use tokio::task::JoinSet;

use super::*;

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_revocation_cuts_the_links_on_every_replica_and_names_those_that_are_behind() {
    let etcd = Etcd::start(1);
    let first = Node::founder(store(&etcd)).await;
    let second = first.approved(store(&etcd)).await;
    let (proxy, far) = proxied(&etcd, 300).await;
    let third = second.approved(far).await;
    let edge = first.enrol("edge").await;
    first.settle().await;
    let mut session = second.session(&edge).await.unwrap();
    session.call(&Request::Status).await.unwrap();
    let links = r#"lurkt_links{role="engine"}"#;
    assert_eq!(second.metric(links).await, 1.0);

    proxy.pause(true);
    first.revoke("edge").await;
    until(async || second.metric(links).await == 0.0).await;
    assert!(!second.serves(&edge).await && third.serves(&edge).await);
    let behind = third.fleet().await.this;
    until(async || {
        let fleet = first.fleet().await;
        let mut replicas = fleet.replicas.iter();
        replicas.all(|it| (it.confirmed == Some(fleet.sequence)) != (it.replica.id == behind))
    })
    .await;
    proxy.pause(false);
    first.settle().await;
    assert!(!third.serves(&edge).await);
    let sequence = first.fleet().await.sequence as f64;
    assert_eq!(third.metric("lurkt_store_sequence").await, sequence);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn writers_on_every_replica_lose_no_acknowledged_change() {
    let etcd = Etcd::start(1);
    let first = Node::founder(store(&etcd)).await;
    let mut second = first.approved(store(&etcd)).await;
    let third = first.approved(store(&etcd)).await;
    let write = async |node: &Node, writer: &str| {
        let mut overtaken = 0;
        for number in 0..20 {
            while let Err(error) = node.try_enrol(&format!("{writer}{number}")).await {
                assert_eq!(error, Refusal::Busy.into());
                overtaken += 1;
            }
        }
        overtaken
    };
    let lost = tokio::join!(write(&first, "a"), write(&second, "b"), write(&third, "c"));
    assert_ne!(lost, (0, 0, 0));
    for node in [&first, &second, &third] {
        until(async || node.members().await.len() == 61).await;
        assert_eq!(node.metric("lurkt_reloads_total").await, 0.0);
    }
    second.start(None).await.unwrap();
    assert_eq!(second.members().await, first.members().await);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_stateless_ticket_resumes_on_another_replica() {
    let etcd = Etcd::start(1);
    let mut first = Node::founder(store(&etcd)).await;
    let edge = first.enrol("edge").await;
    let mut second = first.approved(store(&etcd)).await;
    for node in [&mut first, &mut second] {
        node.options.settings.stateless_tickets = true;
        node.start(None).await.unwrap();
    }
    let client = Client::new("localhost");
    let kind = client.kind(&engine(&[&first], &edge).await.1).await;
    assert_eq!(kind, HandshakeKind::Full);
    first.stop().await;
    let kind = client.kind(&engine(&[&second], &edge).await.1).await;
    assert_eq!(kind, HandshakeKind::Resumed);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn draining_loses_no_handshake_and_does_not_fill_the_audit_log() {
    let etcd = Etcd::start(1);
    let mut first = Node::founder(store(&etcd)).await;
    let edge = first.enrol("edge").await;
    let second = first.approved(store(&etcd)).await;
    let (service, acceptor) = engine(&[&first, &second], &edge).await;
    let (id, address) = (
        &first.fleet().await.this,
        first.options.listen[0].to_string(),
    );
    let uses_first = || matches!(service.protection(), lurkt::Protection::Remote { address: it, .. } if it == address);
    let mut load = JoinSet::new();
    for acceptor in vec![acceptor; 8] {
        load.spawn(async move { while visit(&acceptor).await.is_ok() {} });
    }
    for standing in [Standing::Drained, Standing::Serving, Standing::Drained] {
        let serving = standing == Standing::Serving;
        until(async || uses_first() != serving).await;
        second.admin(Admin::SetStanding { id, standing }).await;
        until(async || first.healthy() == serving && uses_first() == serving).await;
    }
    first.start(None).await.unwrap();
    assert!(!first.healthy() && !first.serves(&edge).await);
    first.stop().await;
    assert!(load.try_join_next().is_none());
    assert!(first.audit().contains("engine.add") && !first.audit().contains("drained"));
}
