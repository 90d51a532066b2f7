//! The most keys, members, tenants and links, and the size of a page.

use lurkt_proto::{
    Mode, Refusal, Request,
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
        rig.ask(&Request::Admin(import(&name, Mode::Active, &identity)))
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

#[test]
fn a_page_ends_with_the_key_that_fills_it() {
    for (short, on_first_page) in [(0, 4), (1, 5)] {
        let rig = start();
        let mut admin = rig.admin();
        for name in ["k0", "k1", "k2", "k3", "k4"] {
            let key = admin.add_key(name).key;
            let chain = limits::PAGE / 4 - key.spki.len() - name.len() - short;
            admin.admin(pad_chain(&key, chain)).unwrap();
        }
        assert_eq!(admin.key_pages()[0].len(), on_first_page);
    }
}

#[test]
fn a_page_may_follow_short_answers_in_its_batch() {
    let rig = start();
    let mut engine = rig.connect(&rig.admin().add_engine("edge"));
    let requests = [Request::Status, Request::Keys { after: "" }];
    let answers = engine.send(&requests.each_ref().map(framed).concat());
    assert!(matches!(answers[..], [(_, Ok(_)), (_, Ok(_))]));
}
