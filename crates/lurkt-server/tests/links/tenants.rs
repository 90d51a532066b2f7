//! What administrators and operators see and change.

use lurkt_proto::{Refusal, Reply, admin::Admin, link::Role};
use lurkt_testkit::{TestHost, on_every_host};

use crate::{peer::*, rig::*};

on_every_host!(
    the_same_names_in_two_tenants_are_independent,
    no_administrator_or_operator_reaches_another_tenants_keys,
    only_an_operator_oversees_tenants,
    a_tenant_that_is_being_revoked_adds_no_member,
    an_operator_cannot_join_a_tenant,
);

fn the_same_names_in_two_tenants_are_independent(host: TestHost) {
    let rig = Rig::new(host);
    let [(mut a, a_site, a_edge), (mut b, b_site, b_edge)] = ["a", "b"].map(|tenant| {
        let mut admin = rig.connect(&rig.add_tenant(tenant));
        let (site, edge) = (admin.add_key("site"), admin.add_engine("edge"));
        (admin, site, edge)
    });
    let mut engine = rig.connect(&a_edge);
    assert_eq!(engine.status().unwrap().tenant, "a");
    assert_eq!(engine.refusal(&a_site), None);
    assert_eq!(engine.refusal(&b_site), Some(Refusal::WrongCertificate));

    a.admin(Admin::RemoveKey { name: "site" }).unwrap();
    a.revoke("edge").unwrap();
    assert!(a.keys().is_empty());
    assert_eq!(b.keys(), ["site"]);
    rig.restart();
    assert_eq!(rig.connect(&a_edge).status(), Err(Refusal::Unauthorised));
    assert_eq!(rig.connect(&b_edge).refusal(&b_site), None);
}

fn no_administrator_or_operator_reaches_another_tenants_keys(host: TestHost) {
    let rig = Rig::new(host);
    let mut owner = rig.connect(&rig.add_tenant("owner"));
    owner.add_key("site");
    owner.add_engine("edge");
    let mut outsiders = [rig.admin(), rig.connect(&rig.add_tenant("other"))];
    let about = |name| {
        [
            Admin::Key { name },
            Admin::SignX509 {
                name,
                body: &[0x30, 3, 2, 1, 0],
            },
            Admin::InstallChain {
                name,
                chain: Vec::new(),
            },
            Admin::AllowTls12 { name, tls12: true },
            Admin::RemoveKey { name },
        ]
    };
    let regrant = Admin::SetGrant {
        name: "edge",
        grant: ALL,
    };
    for outsider in &mut outsiders {
        assert!(outsider.keys().is_empty());
        for request in about("site").into_iter().chain(about("owner/site")) {
            assert_eq!(outsider.admin(request).err(), Some(Refusal::UnknownKey));
        }
        assert_eq!(
            outsider.admin(regrant.clone()).err(),
            Some(Refusal::UnknownMember)
        );
        assert_eq!(outsider.revoke("edge"), Err(Refusal::UnknownMember));
    }
    for request in about("site").into_iter().chain([regrant]) {
        assert_eq!(owner.admin(request).err(), None);
    }
}

fn only_an_operator_oversees_tenants(host: TestHost) {
    let rig = Rig::new(host);
    let (mut operator, mut boss) = (rig.admin(), rig.connect(&rig.add_tenant("a")));
    let mut other = rig.connect(&rig.add_tenant("b"));
    for request in [
        Admin::Tenants,
        Admin::AddTenant {
            tenant: "c",
            admin: "boss",
            key: Member::new().public,
        },
        Admin::Members {
            tenant: Some("b"),
            after: "",
        },
        Admin::Revoke {
            tenant: Some("b"),
            name: "boss",
        },
    ] {
        assert_eq!(boss.admin(request.clone()).err(), Some(Refusal::Forbidden));
        assert!(other.status().is_ok());
        assert_eq!(operator.admin(request).err(), None);
    }
    assert_eq!(other.status(), Err(Refusal::Unauthorised));
    let missing = Admin::Members {
        tenant: Some("missing"),
        after: "",
    };
    assert_eq!(boss.admin(missing.clone()).err(), Some(Refusal::Forbidden));
    assert_eq!(operator.admin(missing).err(), Some(Refusal::UnknownTenant));
    assert_eq!(boss.members(None), ["boss"]);
    assert_eq!(boss.members(Some("a")), ["boss"]);
    assert!(matches!(operator.admin(Admin::Tenants), Ok(Reply::Names(names)) if names.len() == 4));
}

fn a_tenant_that_is_being_revoked_adds_no_member(host: TestHost) {
    let rig = Rig::new(host);
    let mut boss = rig.connect(&rig.add_tenant("a"));
    let add = |name| Admin::AddMember {
        name,
        key: Member::new().public,
        role: lurkt_proto::link::Role::Admin,
    };
    assert_eq!(boss.admin(add("deputy")).err(), None);
    assert_eq!(boss.revoke("deputy"), Ok(()));
    assert_eq!(boss.admin(add("deputy")).err(), None);
    let revoke = Admin::Revoke {
        tenant: Some("a"),
        name: "deputy",
    };
    assert_eq!(rig.admin().admin(revoke).err(), None);
    assert_eq!(boss.admin(add("deputy")).err(), Some(Refusal::Forbidden));
    assert_eq!(rig.admin().admin(add("deputy")).err(), None);
}

fn an_operator_cannot_join_a_tenant(host: TestHost) {
    let rig = Rig::new(host);
    let (mut operator, boss) = (rig.admin(), rig.add_tenant("a"));
    rig.connect(&boss).add_key("site");
    operator
        .admin(Admin::Revoke {
            tenant: Some("a"),
            name: "boss",
        })
        .unwrap();

    let again = |tenant, key| Admin::AddTenant {
        tenant,
        admin: "boss",
        key,
    };
    for (request, refusal) in [
        (again("a", Member::new().public), Refusal::NameTaken),
        (again("a/", Member::new().public), Refusal::BadName),
        (again("", Member::new().public), Refusal::BadName),
        (again("b", boss.public), Refusal::KeyTaken),
    ] {
        assert_eq!(operator.admin(request).err(), Some(refusal));
    }
    assert_eq!(
        operator.add_member("a/boss", Role::Admin).err(),
        Some(Refusal::BadName)
    );
    let mut namesake = rig.connect(&operator.add_member("boss", Role::Admin).unwrap());
    assert_eq!(namesake.status().unwrap().tenant, "default");
    assert!(namesake.keys().is_empty());
}
