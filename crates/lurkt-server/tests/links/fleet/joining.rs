//! Who becomes a replica.

use std::sync::Arc;

use lurkt::attest::TestRoot;
use lurkt_server::Meta;

use super::*;
use crate::evidence::{BAD, GOOD, expecting};

#[tokio::test]
#[ignore = "needs etcd"]
async fn an_approved_replica_serves_the_same_engines_under_its_own_seal() {
    let etcd = Etcd::start(1);
    let mut first = Node::founder(store(&etcd)).await;
    let (mut second, edge) = (first.sibling(), first.enrol("edge").await);
    second.options.protect = Protect::Passphrase(b"secret".to_vec().into());
    let mut joining = Joining::new(store(&etcd), first.service);
    (joining.store.name, joining.protect) = (Some("second".into()), second.options.protect.clone());
    let id = first.approve(&second, joining).await.unwrap();
    assert!(keys(&etcd, "/lurkt/applications").is_empty());

    first.stop().await;
    second.start(None).await.unwrap();
    visit(&engine(&[&second], &edge).await.1).await.unwrap();
    let fleet = second.fleet().await;
    let own = fleet.replicas.iter().find(|it| it.replica.id == id);
    assert_eq!((&*own.unwrap().replica.name, fleet.this), ("second", id));
    second.options.protect = Protect::Nothing;
    assert_says(&second.failure(None).await, "passphrase");
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn only_the_evidence_that_the_operators_name_admits_without_approval() {
    let etcd = Etcd::start(1);
    let first = Node::founder(store(&etcd)).await;
    let second = first.approved(store(&etcd)).await;
    let policy = Some(expecting(GOOD));
    first.admin(Admin::SetAdmission(policy)).await;
    let join = |node: &Node, measurement: Option<[u8; 32]>| {
        let mut joining = Joining::new(store(&etcd), first.service);
        joining.attest = measurement.map(|it| Arc::new(TestRoot(it)) as _);
        tokio::spawn(lurkt_server::join(node.dir(), joining, |_| {}))
    };
    let [mut good, bad, bare] = [(); 3].map(|()| first.sibling());
    let waiting = [join(&bad, Some(BAD)), join(&bare, None)];
    until(async || second.fleet().await.applicants.len() == 2).await;
    let id = timeout(PATIENCE, join(&good, Some(GOOD))).await;
    let id = id.unwrap().unwrap().unwrap();
    good.start(None).await.unwrap();
    assert_eq!(good.fleet().await.replicas.len(), 3);
    assert!(waiting.iter().all(|join| !join.is_finished()));
    let line = format!(r#""action":"replica.admit","subject":"{id}","outcome":"ok""#);
    until(async || (first.audit() + &second.audit()).contains(&line)).await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn no_folder_comes_of_an_empty_store_another_service_or_a_forged_answer() {
    let etcd = Etcd::start(1);
    let stranger = Node::plain().await;
    let (node, joining) = (
        stranger.sibling(),
        Joining::new(store(&etcd), stranger.service),
    );
    let error = lurkt_server::join(node.dir(), joining.clone(), |_| {}).await;
    assert_says(&error.unwrap_err().to_string(), "holds no fleet");

    let first = Node::founder(store(&etcd)).await;
    let error = first.approve(&node, joining.clone()).await;
    assert_says(&error.unwrap_err().to_string(), "another Service");
    let forge = |id: &str| drop(etcd.ctl(&["put", &format!("/lurkt/welcomes/{id}"), "welcome"]));
    let error = lurkt_server::join(node.dir(), joining.clone(), forge).await;
    assert_says(&error.unwrap_err().to_string(), "forged");
    assert!(matches!(Meta::read(node.dir()), Err(Error::NoState(_))));
    let error = lurkt_server::join(stranger.dir(), joining, |_| {}).await;
    assert!(matches!(error, Err(Error::Exists(_))));
}
