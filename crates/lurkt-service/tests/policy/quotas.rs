//! The most keys, members, tenants and links.

use lurkt_proto::{
    Refusal, Request,
    admin::Admin,
    limits,
    link::{PublicKey, Role},
    operate::Operate,
};

use crate::{peer::*, start};

/// Asserts that `add` succeeds `room` times, and then gets `refusal`.
#[track_caller]
fn fills(room: usize, refusal: Refusal, mut add: impl FnMut(usize) -> Option<Refusal>) {
    let end = (0..=room).find_map(|count| Some((count, add(count)?)));
    assert_eq!(end, Some((room, refusal)));
}

fn numbered(number: usize) -> PublicKey {
    let mut key = [0; 32];
    key[..8].copy_from_slice(&(number as u64).to_be_bytes());
    PublicKey(key)
}

#[test]
fn a_tenant_has_only_so_many_keys() {
    let (rig, identity) = (start(), identity());
    fills(limits::TENANT_KEYS, Refusal::Quota, |count| {
        let name = count.to_string();
        rig.seen.take();
        rig.ask(&Request::Admin(import(
            &name,
            lurkt_proto::Mode::Active,
            &identity,
        )))
        .err()
    });
}

#[test]
fn a_tenant_has_only_so_many_members() {
    let rig = start();
    let mut admin = rig.admin();
    fills(limits::TENANT_MEMBERS - 1, Refusal::Quota, |count| {
        let (name, key) = (&count.to_string(), numbered(count));
        admin
            .admin(Admin::AddMember {
                name,
                key,
                role: Role::Admin,
            })
            .err()
    });
    admin.revoke("0").unwrap();
    assert_eq!(
        admin.add_member("new", Role::Admin).err(),
        Some(Refusal::Quota)
    );
    assert_eq!(admin.add_member("0", Role::Admin).err(), None);
}

#[test]
fn a_service_has_only_so_many_tenants() {
    let rig = start();
    let mut operator = rig.admin();
    fills(limits::TENANTS - 1, Refusal::Quota, |count| {
        let (tenant, key) = (&count.to_string(), numbered(count));
        operator
            .admin(Admin::AddTenant {
                tenant,
                admin: "boss",
                key,
            })
            .err()
    });
}

#[test]
fn a_service_has_only_so_many_links() {
    let rig = start();
    fills(limits::LINKS, Refusal::Busy, |count| {
        rig.turn(Operate::Link {
            link: count as u64,
            input: &[],
        })
        .err()
    });
}
