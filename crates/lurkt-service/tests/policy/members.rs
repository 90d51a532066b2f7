//! Members' keys, grants and records.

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
