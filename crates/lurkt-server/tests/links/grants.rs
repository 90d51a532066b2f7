//! What an Engine may use, and how often.

use lurkt_proto::{
    Block, KeyKind, Mode, Refusal, Request, Suite, TicketId,
    admin::{Admin, KeySource, Settings},
    link::Role,
    operate::{Action, Operate, Stored},
};
use lurkt_testkit::{TestHost, forge::Call, on_every_host};

use crate::{peer::*, rig::*, tls12};

on_every_host!(
    a_key_outside_the_grant_or_tenant_looks_like_a_missing_one,
    only_administrators_administer,
    no_member_acts_as_the_host,
    an_administrator_makes_no_handshake,
    an_open_link_follows_its_grant,
    an_engine_is_told_only_of_changes_that_may_concern_it,
);

fn a_key_outside_the_grant_or_tenant_looks_like_a_missing_one(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let (granted, withheld) = (admin.add_key("granted"), admin.add_key("withheld"));
    let foreign = rig.connect(&rig.add_tenant("other")).add_key("foreign");
    let missing = granted.but(|call| call.key.name = "missing".into());
    let role = Role::Engine(only(&["missing", "granted", "foreign"]));
    let mut engine = rig.connect(&admin.add_member("edge", role).unwrap());
    assert_eq!(engine.refusal(&granted), None);
    assert_eq!(engine.keys(), ["granted"]);

    rig.events.take();
    for call in [&withheld, &foreign, &missing] {
        let spoilt = call.but(|call| (call.mode, call.hello) = (Mode::Keyless, Vec::new()));
        for request in [call.request(), spoilt.request(), tls12::request(call)] {
            assert_eq!(engine.ask(&request).err(), Some(Refusal::UnknownKey));
        }
    }
    let events = rig.events.take();
    assert_eq!(events.len(), 9);
    assert!(
        events
            .iter()
            .all(|event| (event.action, &*event.subject) == (Action::Handshake, ""))
    );

    let mut wide = rig.connect(&admin.add_engine("wide"));
    assert_eq!(wide.refusal(&withheld), None);
    assert_eq!(wide.refusal(&foreign), Some(Refusal::UnknownKey));
}

fn only_administrators_administer(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let call = admin.add_key("site");
    let mut engine = rig.connect(&admin.add_engine("edge"));
    let (name, tenant) = ("site", None);
    for request in [
        Admin::AddKey {
            name: "new",
            mode: Mode::Active,
            tls12: false,
            source: KeySource::Generate(KeyKind::P256),
            chain: Vec::new(),
        },
        Admin::InstallChain {
            name,
            chain: call.key.chain.clone(),
        },
        Admin::SignX509 {
            name,
            body: &[0x30, 3, 2, 1, 0],
        },
        Admin::Key { name },
        Admin::AllowTls12 { name, tls12: true },
        Admin::RemoveKey { name },
        Admin::AddMember {
            name: "friend",
            key: Member::new().public,
            role: Role::Admin,
        },
        Admin::SetGrant {
            name: "edge",
            grant: ALL,
        },
        Admin::Revoke {
            tenant,
            name: "friend",
        },
        Admin::Members { tenant, after: "" },
        Admin::AddTenant {
            tenant: "new",
            admin: "boss",
            key: Member::new().public,
        },
        Admin::Tenants,
    ] {
        let before = rig.records();
        assert_eq!(
            engine.admin(request.clone()).err(),
            Some(Refusal::Forbidden)
        );
        assert_eq!(rig.records(), before);
        assert_eq!(admin.admin(request).err(), None);
    }
}

fn no_member_acts_as_the_host(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let call = admin.add_key("site");
    let mut engine = rig.connect(&admin.add_engine("edge"));
    let (session, id) = (engine.session(&call), TicketId([0; 16]));
    let operations = [
        Operate::Init(rig.operator.public),
        Operate::Unseal(&rig.root),
        Operate::Load(Vec::new()),
        Operate::Serve { protection: "" },
        Operate::Link {
            link: 99,
            input: &[],
        },
        Operate::Stored(Stored::Durably),
        Operate::Unlink(admin.id),
        Operate::Tenants,
        Operate::Keys {
            tenant: "default",
            after: "",
        },
    ];
    let others = [
        call.open(None),
        call.close(id),
        Request::Claim(&session.ticket),
        Request::Binder {
            claim: id,
            suite: Suite::Aes128Gcm,
            hash: Block::new(&[0; 32]).unwrap(),
        },
        Request::Admin(Admin::Seal { name: "site" }),
        Request::Admin(Admin::Lock),
        Request::Admin(Admin::AddKey {
            name: "sealed",
            mode: Mode::Active,
            tls12: false,
            source: KeySource::Sealed(&rig.root),
            chain: Vec::new(),
        }),
    ];
    for request in operations.map(Request::Operate).iter().chain(&others) {
        for link in [&mut engine, &mut admin] {
            assert_eq!(link.ask(request).err(), Some(Refusal::Forbidden));
        }
    }
    assert!(rig.operate(Operate::Tenants).is_ok());
    assert!(engine.resumes(&call, &session));
}

fn an_administrator_makes_no_handshake(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let call = admin.add_key("site");
    admin
        .admin(Admin::AllowTls12 {
            name: "site",
            tls12: true,
        })
        .unwrap();
    let mut engine = rig.connect(&admin.add_engine("edge"));
    for request in [call.request(), tls12::request(&call)] {
        assert_eq!(admin.ask(&request).err(), Some(Refusal::Forbidden));
        assert_eq!(engine.ask(&request).err(), None);
    }
    let own_grant = Admin::SetGrant {
        name: "operator",
        grant: ALL,
    };
    assert_eq!(admin.admin(own_grant).err(), Some(Refusal::UnknownMember));
}

fn an_open_link_follows_its_grant(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let (a, b) = (admin.add_key("a"), admin.add_key("b"));
    let mut engine = rig.connect(
        &admin
            .add_member("edge", Role::Engine(only(&["a"])))
            .unwrap(),
    );
    let (session, unknown) = (engine.session(&a), Some(Refusal::UnknownKey));
    assert_eq!(engine.refusal(&b), unknown);

    admin
        .admin(Admin::SetGrant {
            name: "edge",
            grant: only(&["b"]),
        })
        .unwrap();
    assert_eq!(engine.refusal(&a), unknown);
    assert_eq!(engine.refusal(&a.resuming(&session)), unknown);
    assert_eq!(engine.refusal(&b), None);
    assert_eq!(engine.keys(), ["b"]);

    admin.admin(Admin::RemoveKey { name: "b" }).unwrap();
    assert_eq!(engine.refusal(&b), unknown);
}

fn an_engine_is_told_only_of_changes_that_may_concern_it(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let mut engine = rig.connect(&admin.add_engine("edge"));
    let mut last = engine.status().unwrap().generation;
    let mut changed = || {
        let now = engine.status().unwrap().generation;
        std::mem::replace(&mut last, now) != now
    };
    admin.add_engine("other");
    rig.connect(&rig.add_tenant("other")).add_key("site");
    assert!(!changed());
    admin.add_key("site");
    assert!(changed());
    admin
        .admin(Admin::SetGrant {
            name: "edge",
            grant: only(&["x"]),
        })
        .unwrap();
    assert!(changed());
}

#[test]
fn a_rate_holds_over_all_of_an_engines_links_and_for_it_alone() {
    let (rig, clock) = Rig::clocked(Settings::default());
    let mut admin = rig.admin();
    let call = admin.add_key("site");
    let mut add = |name| admin.add_member(name, Role::Engine(rated(4))).unwrap();
    let (slow, other) = (add("slow"), add("other"));
    let (mut first, mut second) = (rig.connect(&slow), rig.connect(&slow));
    assert_eq!(burst(&mut first, &call), 4);
    assert_eq!(burst(&mut second, &call), 0);
    assert_eq!(burst(&mut rig.connect(&slow), &call), 0);
    assert_eq!(
        first.ask(&tls12::request(&call)).err(),
        Some(Refusal::RateLimited)
    );
    assert!(first.status().is_ok());
    assert_eq!(burst(&mut rig.connect(&other), &call), 4);

    for (after, allowed) in [
        (249, 0),
        (250, 1),
        (750, 2),
        (60_000, 4),
        (59_900, 0),
        (0, 4),
    ] {
        clock.set(EPOCH + after);
        assert_eq!(burst(&mut second, &call), allowed, "after {after} ms");
    }
    admin
        .admin(Admin::SetGrant {
            name: "slow",
            grant: rated(8),
        })
        .unwrap();
    clock.set(EPOCH + 1000);
    assert_eq!(burst(&mut first, &call), 8);
}

/// How many handshakes succeed before one is over the rate.
fn burst(engine: &mut Link<'_>, call: &Call) -> usize {
    let refused = (0..20).find_map(|count| Some((count, engine.refusal(call)?)));
    let (count, refusal) = refused.expect("the rate never applied");
    assert_eq!(refusal, Refusal::RateLimited);
    count
}
