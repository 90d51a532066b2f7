//! Who counts as a member, and members' keys, grants and records.

use lurkt_proto::{Refusal, admin::Admin, link::Role, operate::Operate};

use crate::{peer::*, start};

#[test]
fn a_grant_names_only_what_could_be_a_key() {
    let rig = start();
    let mut admin = rig.admin();
    let mut add = |key| {
        admin
            .add_member("edge", Role::Engine(only(&["site", key])))
            .err()
    };
    assert_eq!(add("a/b"), Some(Refusal::BadName));
    assert_eq!(add("a.b"), None);
}

#[test]
fn a_key_belongs_to_one_member_until_that_member_gets_another() {
    let rig = start();
    let mut admin = rig.admin();
    let old = admin.add_engine("edge");
    let add = |name| Admin::AddMember {
        name,
        key: old.public,
        role: Role::Admin,
    };
    admin.revoke("edge").unwrap();
    assert_eq!(admin.admin(add("other")).err(), Some(Refusal::KeyTaken));
    assert_eq!(admin.admin(add("edge")).err(), None);
    assert!(rig.connect(&old).status().unwrap().admin);

    admin.revoke("edge").unwrap();
    admin.add_engine("edge");
    assert_eq!(admin.admin(add("other")).err(), None);
}

#[test]
fn a_record_of_another_version_is_refused() {
    let rig = start();
    let mut records = rig.records();
    records[0][0] += 1;
    assert_eq!(
        rig.restart_from(&rig.root, &records),
        Err(Refusal::BadRecord)
    );
    assert_eq!(rig.operate(Operate::Tenants).err(), Some(Refusal::NoState));
    rig.restart();
    assert!(rig.operate(Operate::Tenants).is_ok());
}

#[test]
fn a_peer_is_nobody_until_its_handshake_has_finished() {
    let rig = start();
    let mut config = rig.operator.config();
    config.max_fragment_size = Some(32);
    let mut link = Link::new(&rig, config);
    let hello = link.output();
    link.relay(&hello);
    // The last record holds only the end of Finished: the peer's signature has been verified.
    let flight = link.output();
    let (most, rest) = flight.split_at(flight.len() - 1);
    link.relay(most);
    assert!(link.peer.is_none() && !link.closed);
    link.relay(rest);
    assert!(link.peer.is_some());
}

#[test]
fn a_new_key_and_a_new_grant_do_not_cancel_out_in_the_generation() {
    let rig = start();
    let mut admin = rig.admin();
    let mut engine = rig.connect(&admin.add_engine("edge"));
    let before = engine.status().unwrap().generation;
    admin.add_key("site");
    admin
        .admin(Admin::SetGrant {
            name: "edge",
            grant: only(&["site"]),
        })
        .unwrap();
    assert_ne!(engine.status().unwrap().generation, before);
}
