//! From a folder to a fleet of one.

use std::collections::BTreeSet;

use lurkt::Refusal;
use lurkt_proto::admin::Rule;
use lurkt_server::Meta;

use super::*;
use crate::peer::pad_chain;

#[tokio::test]
#[ignore = "needs etcd"]
async fn founding_keeps_the_whole_state_and_the_folder_remembers_its_store() {
    let (mut etcd, mut node) = (Etcd::start(1), Node::plain().await);
    let (kept, revoked) = (node.enrol("kept").await, node.enrol("revoked").await);
    node.revoke("revoked").await;
    // More records than a transaction or a page takes, and more bytes than a request.
    let mut session = node.session(&node.operator).await.unwrap();
    for number in 0..1010_u16 {
        let (name, mut key) = (&format!("engine-{number}"), PublicKey([0; 32]));
        key.0[..2].copy_from_slice(&number.to_be_bytes());
        let role = Role::Engine(ALL);
        let request = Request::Admin(Admin::AddMember { name, key, role });
        session.call(&request).await.unwrap();
    }
    let big = lurkt_testkit::Authority::shared().issue(lurkt::KeyKind::P256, &["big.test"]);
    for number in 0..60 {
        let name = format!("big-{number}");
        let Reply::Key(key) = node.admin(import(&name, Mode::Active, &big)).await else {
            panic!("no key");
        };
        node.admin(pad_chain(&key, 30_000)).await;
    }
    let before = (node.members().await, session.keys().await.unwrap());

    for store in [Some(store(&etcd)), None] {
        node.start(store).await.unwrap();
        let keys = node.session(&node.operator).await.unwrap().keys().await;
        assert!((node.members().await, keys.unwrap()) == before);
        assert!(node.healthy() && !node.serves(&revoked).await);
        visit(&engine(&[&node], &kept).await.1).await.unwrap();
    }
    assert_eq!(Meta::read(node.dir()).unwrap().store(), Some(&store(&etcd)));
    assert!(!node.dir().join("records").exists());

    let elsewhere = Store::new(etcd.url("elsewhere").parse().unwrap());
    assert_says(&node.failure(Some(elsewhere)).await, "holds no fleet");
    let passphrase = Protect::Passphrase(b"secret".to_vec().into());
    lurkt_server::reseal(node.dir(), &Protect::Nothing, &passphrase).unwrap();
    node.options.protect = passphrase;
    node.start(None).await.unwrap();
    etcd.kill(0);
    assert_says(&node.failure(None).await, "check that etcd is up");
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn of_founders_that_race_one_wins_and_the_others_keep_their_states() {
    let etcd = Etcd::start(1);
    let mut nodes = [
        Node::plain().await,
        Node::plain().await,
        Node::plain().await,
    ];
    let ([a, b, c], shared) = (&mut nodes, || Some(store(&etcd)));
    let outcomes = <[_; 3]>::from(tokio::join!(
        a.start(shared()),
        b.start(shared()),
        c.start(shared())
    ));
    assert_eq!(outcomes.iter().flatten().count(), 1, "{outcomes:?}");
    for (node, outcome) in nodes.iter_mut().zip(outcomes) {
        if let Err(error) = outcome {
            assert_says(&error.to_string(), "already holds a fleet");
            assert_says(&node.failure(shared()).await, "already holds a fleet");
            node.start(None).await.unwrap();
            assert_eq!(Meta::read(node.dir()).unwrap().store(), None);
        }
        let identity = node.enrol("edge").await;
        visit(&engine(&[node], &identity).await.1).await.unwrap();
    }
    assert_eq!(fleets(&etcd), 1);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_founding_that_was_cut_short_is_done_again_with_the_later_changes() {
    let (etcd, mut node) = (Etcd::start(1), Node::plain().await);
    // The last step fails, when etcd already has everything.
    let obstacle = node.dir().join("root.reseal");
    let (proxy, slow) = proxied(&etcd, 300).await;
    proxy.pause(true);
    let obstruct = async {
        until(async || proxy.received() > 0).await;
        fs::write(&obstacle, "").unwrap();
        proxy.pause(false);
    };
    let (failure, ()) = tokio::join!(node.failure(Some(slow)), obstruct);
    assert_says(&failure, "File exists");
    assert_eq!(keys(&etcd, "/lurkt/head").len(), 1);

    node.start(None).await.unwrap();
    let later = node.enrol("later").await;
    node.start(Some(store(&etcd))).await.unwrap();
    assert!(node.serves(&later).await);
    assert_eq!((fleets(&etcd), node.fleet().await.replicas.len()), (1, 1));
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_key_that_never_leaves_prevents_a_fleet() {
    let (etcd, mut node) = (Etcd::start(1), Node::plain().await);
    let (name, rule) = ("site", Rule::NeverLeaves);
    node.admin(Admin::SetRule { name, rule }).await;
    let outcome = node.start(Some(store(&etcd))).await;
    assert!(matches!(outcome, Err(Error::Found(Refusal::WouldLeave))));
    assert!(keys(&etcd, "/").is_empty());
    node.start(None).await.unwrap();
}

/// How many fleets have records in etcd.
fn fleets(etcd: &Etcd) -> usize {
    let keys = keys(etcd, "/lurkt/records/");
    let fleets = keys.iter().map(|key| key.split('/').nth(3));
    fleets.collect::<BTreeSet<_>>().len()
}
