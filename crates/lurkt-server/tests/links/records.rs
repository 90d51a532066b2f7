//! The stored state, and a host that tampers with it or fails to store it.

use lurkt_proto::{
    Refusal, Request,
    admin::Admin,
    link::Role,
    operate::{Operate, Stored},
};
use lurkt_testkit::{TestHost, on_every_host};

use crate::{peer::*, rig::*};

on_every_host!(
    a_restart_keeps_every_change,
    only_a_whole_state_is_served,
    a_change_that_is_not_stored_has_no_effect,
    a_change_that_may_not_last_is_not_acknowledged,
    a_change_waits_for_its_record_and_holds_up_no_handshake,
);

fn a_restart_keeps_every_change(host: TestHost) {
    let rig = Rig::new(host);
    let boss = rig.add_tenant("a");
    let mut admin = rig.connect(&boss);
    let (kept, withheld) = (admin.add_key("kept"), admin.add_key("withheld"));
    admin.add_key("removed");
    let edge = admin.add_engine("edge");
    admin.add_engine("revoked");
    admin.revoke("revoked").unwrap();
    for change in [
        Admin::RemoveKey { name: "removed" },
        Admin::AllowTls12 {
            name: "kept",
            tls12: true,
        },
        Admin::SetGrant {
            name: "edge",
            grant: only(&["kept"]),
        },
        pad_chain(&withheld.key, 2000),
    ] {
        admin.admin(change).unwrap();
    }
    let before = (admin.key_pages(), admin.member_pages(None));
    let mut records = rig.records();
    for _ in 0..2 {
        rig.restart_from(&rig.root, &records).unwrap();
        let mut admin = rig.connect(&boss);
        assert_eq!((admin.key_pages(), admin.member_pages(None)), before);
        assert_eq!(rig.connect(&edge).refusal(&kept), None);
        assert_eq!(
            rig.connect(&edge).refusal(&withheld),
            Some(Refusal::UnknownKey)
        );
        records.reverse();
    }
}

fn only_a_whole_state_is_served(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    admin.add_engine("edge");
    admin.add_key("site");
    admin.add_key("newest");
    let earlier = rig.disk.borrow().clone();
    admin.revoke("edge").unwrap();
    admin.admin(Admin::RemoveKey { name: "site" }).unwrap();
    admin
        .admin(Admin::AllowTls12 {
            name: "newest",
            tls12: true,
        })
        .unwrap();
    let (whole, foreign) = (rig.records(), Rig::new(host));

    let refused = |change: &dyn Fn(&mut Vec<Vec<u8>>)| {
        let mut records = whole.clone();
        change(&mut records);
        let refusal = rig.restart_from(&rig.root, &records).err();
        let link = rig.turn(Operate::Link {
            link: 99,
            input: &[],
        });
        assert_eq!(link.err(), refusal.and(Some(Refusal::NoState)));
        refusal
    };
    let (bad, incomplete) = (Some(Refusal::BadRecord), Some(Refusal::IncompleteState));
    assert_eq!(refused(&|_| ()), None);
    assert_eq!(refused(&Vec::clear), incomplete);
    assert_eq!(refused(&|records| records.extend(foreign.records())), bad);
    let mut rolled_back = Vec::new();
    for (index, old) in earlier.values().enumerate() {
        assert_eq!(refused(&|records| records[index][40] ^= 1), bad);
        assert_eq!(refused(&|records| drop(records.remove(index))), incomplete);
        assert_eq!(refused(&|records| records.push(whole[index].clone())), bad);
        assert_eq!(
            refused(&|records| records[index] = whole[(index + 1) % 4].clone()),
            bad
        );
        if *old != whole[index] {
            assert_eq!(refused(&|records| records.push(old.clone())), bad);
            rolled_back.push(refused(&|records| records[index] = old.clone()));
        }
    }
    // Undoing the newest change gives a whole earlier state, which nothing inside can tell.
    rolled_back.sort_by_key(Option::is_some);
    assert_eq!(rolled_back, [None, incomplete, incomplete]);
    assert_eq!(rig.restart_from(&foreign.root, &whole).err(), bad);
}

fn a_change_that_is_not_stored_has_no_effect(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let (call, identity) = (admin.add_key("site"), identity());
    let (edge, friend) = (admin.add_engine("edge"), Member::new());
    let before = (admin.key_pages(), admin.member_pages(None));
    let changes = [
        import("new", call.mode, &identity),
        Admin::AllowTls12 {
            name: "site",
            tls12: true,
        },
        Admin::RemoveKey { name: "site" },
        Admin::SetGrant {
            name: "edge",
            grant: only(&["other"]),
        },
        Admin::AddMember {
            name: "friend",
            key: friend.public,
            role: Role::Admin,
        },
        Admin::AddTenant {
            tenant: "new",
            admin: "boss",
            key: Member::new().public,
        },
    ];
    rig.storing.set(Some(Stored::No));
    for change in changes.clone() {
        assert_eq!(admin.admin(change).err(), Some(Refusal::NotStored));
    }
    assert_eq!((admin.key_pages(), admin.member_pages(None)), before);
    assert_eq!(rig.connect(&edge).refusal(&call), None);
    assert_eq!(rig.connect(&friend).status(), Err(Refusal::Unauthorised));

    rig.storing.set(Some(Stored::Durably));
    for change in changes {
        assert_eq!(admin.admin(change).err(), None);
    }
    rig.restart();
    assert_eq!(rig.connect(&friend).keys(), ["new"]);
}

fn a_change_that_may_not_last_is_not_acknowledged(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    rig.storing.set(Some(Stored::Unsynced));
    assert_eq!(
        admin.import("a", &identity()).err(),
        Some(Refusal::NotSynced)
    );
    rig.storing.set(Some(Stored::Durably));
    admin.add_key("b");
    rig.restart();
    assert_eq!(rig.admin().keys(), ["a", "b"]);
}

fn a_change_waits_for_its_record_and_holds_up_no_handshake(host: TestHost) {
    let rig = Rig::new(host);
    let (mut first, mut second) = (rig.admin(), rig.admin());
    let call = first.add_key("site");
    let mut engine = rig.connect(&first.add_engine("edge"));
    rig.storing.set(None);
    let removal = Request::Admin(Admin::RemoveKey { name: "site" });
    assert!(first.send(&framed(&removal)).is_empty());
    assert_eq!(second.ask(&removal).err(), Some(Refusal::Busy));
    assert_eq!(engine.refusal(&call), None);

    first.follow(rig.turn(Operate::Stored(Stored::Durably)).unwrap());
    assert!(first.send(&[])[0].1.is_ok());
    assert_eq!(engine.refusal(&call), Some(Refusal::UnknownKey));
}
