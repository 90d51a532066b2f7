//! Peers that try to fill the enclave's fixed heap. Running out would end the enclave.

use lurkt_proto::{Refusal, Request, admin::Admin, limits, operate::Operate};
use lurkt_testkit::TestHost;

use crate::{peer::*, rig::*};

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_tenant_fills_only_its_share_of_the_state() {
    let (rig, identity) = (Rig::new(TestHost::Enclave), identity());
    let mut greedy = rig.connect(&rig.add_tenant("greedy"));
    greedy.add_engine("edge");
    let mut add = |name: &str| {
        let key = greedy.import(name, &identity)?.key;
        rig.seen.take();
        greedy.admin(pad_chain(&key, limits::CHAIN)).map(|_| key)
    };
    let first = add("first").unwrap();
    let full = (0..1200).find_map(|count| Some((count, add(&count.to_string()).err()?)));
    assert!(
        matches!(full, Some((150..300, Refusal::NoRoom))),
        "{full:?}"
    );

    assert_eq!(greedy.admin(pad_chain(&first, limits::CHAIN)).err(), None);
    assert_eq!(greedy.revoke("edge"), Ok(()));
    for name in ["0", "1", "2"] {
        greedy.admin(Admin::RemoveKey { name }).unwrap();
    }
    let key = greedy.add_key("last").key;
    assert_eq!(greedy.admin(pad_chain(&key, limits::CHAIN)).err(), None);

    rig.restart();
    let mut other = rig.connect(&rig.add_tenant("other"));
    let call = other.add_key("site");
    other.admin(pad_chain(&call.key, limits::CHAIN)).unwrap();
    assert_eq!(rig.connect(&other.add_engine("edge")).refusal(&call), None);
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn unfinished_frames_fill_only_their_engines_share() {
    let rig = Rig::new(TestHost::Enclave);
    let mut admin = rig.admin();
    let (call, greedy) = (admin.add_key("site"), admin.add_engine("greedy"));
    let frame = framed(&Request::Claim(&vec![0; limits::FRAME - 100]));
    let (most, rest) = frame.split_at(frame.len() - 1);
    let mut links = Vec::new();
    let refusal = loop {
        let mut link = rig.connect(&greedy);
        match link.send(most).pop() {
            Some((_, answer)) => break answer.err(),
            None => links.push(link),
        }
    };
    assert_eq!(refusal, Some(Refusal::Busy));
    assert!((4..16).contains(&links.len()), "{}", links.len());
    assert_eq!(
        rig.connect(&rig.admin().add_engine("edge")).refusal(&call),
        None
    );

    // A link gives its room back once its frame is answered.
    links
        .iter_mut()
        .for_each(|link| assert_eq!(link.send(rest).len(), 1));
    assert!(rig.connect(&greedy).send(most).is_empty());
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn strangers_fill_only_their_share() {
    let rig = Rig::new(TestHost::Enclave);
    let mut admin = rig.admin();
    let call = admin.add_key("site");
    let mut engine = rig.connect(&admin.add_engine("edge"));
    let input = &Link::new(&rig, Member::new().config()).output();
    let refused = |link| Some((link, rig.turn(Operate::Link { link, input }).err()?));
    let (end, refusal) = (100..2000).find_map(refused).unwrap();
    assert_eq!(refusal, Refusal::Busy);
    assert!(end - 100 > 256, "{end}");
    assert_eq!(engine.refusal(&call), None);

    rig.operate(Operate::Unlink(100)).unwrap();
    assert!(rig.admin().status().is_ok());
}
