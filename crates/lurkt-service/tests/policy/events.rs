//! What the host is told for its audit log.

use lurkt_proto::{
    KeyKind, Mode, Refusal, Request,
    admin::{Admin, KeySource},
    link::Role,
    operate::Action,
};

use crate::{peer::*, rig::Rig, start};

/// Asserts that there has been exactly one event since the last were taken.
#[track_caller]
fn assert_event(rig: &Rig, action: Action, subject: &str, refusal: Option<Refusal>) {
    let [event] = rig.events.take().try_into().unwrap();
    assert_eq!(
        (event.action, &*event.subject, event.refusal),
        (action, subject, refusal)
    );
}

#[test]
fn each_change_and_each_signature_of_an_administrator_is_an_event() {
    let (rig, identity) = (start(), identity());
    let mut admin = rig.admin();
    assert_event(&rig, Action::Link, "", None);
    let add = |name, role| Admin::AddMember {
        name,
        key: Member::new().public,
        role,
    };
    let (name, tenant, key) = ("site", "shop", Member::new().public);
    let generate = Admin::AddKey {
        name: "new",
        mode: Mode::Active,
        tls12: false,
        source: KeySource::Generate(KeyKind::P256),
        chain: Vec::new(),
    };
    for (request, action, subject) in [
        (generate, Action::GenerateKey, "new"),
        (
            import(name, Mode::Active, &identity),
            Action::ImportKey,
            name,
        ),
        (
            Admin::InstallChain {
                name,
                chain: vec![],
            },
            Action::InstallChain,
            name,
        ),
        (
            Admin::SignX509 {
                name,
                body: &[0x30, 3, 2, 1, 0],
            },
            Action::SignX509,
            name,
        ),
        (
            Admin::AllowTls12 { name, tls12: true },
            Action::SetKey,
            name,
        ),
        (Admin::RemoveKey { name }, Action::RemoveKey, name),
        (add("second", Role::Admin), Action::AddAdmin, "second"),
        (add("edge", Role::Engine(ALL)), Action::AddEngine, "edge"),
        (
            Admin::SetGrant {
                name: "edge",
                grant: ALL,
            },
            Action::SetGrant,
            "edge",
        ),
        (
            Admin::AddTenant {
                tenant,
                admin: "boss",
                key,
            },
            Action::AddTenant,
            "shop/boss",
        ),
        (
            Admin::Revoke {
                tenant: Some(tenant),
                name: "boss",
            },
            Action::Revoke,
            "shop/boss",
        ),
    ] {
        admin.admin(request).unwrap();
        assert_event(&rig, action, subject, None);
    }

    // A request that only reads is an event only if it is refused.
    admin.admin(Admin::Key { name: "new" }).unwrap();
    admin.admin(Admin::Key { name }).unwrap_err();
    assert_event(&rig, Action::Request, "", Some(Refusal::UnknownKey));
}

#[test]
fn each_handshake_and_each_refusal_of_an_engine_is_an_event() {
    let rig = start();
    let mut admin = rig.admin();
    let (call, edge) = (admin.add_key("site"), admin.add_engine("edge"));
    let mut engine = rig.connect(&edge);
    rig.events.take();
    let session = engine.session(&call);
    assert_event(&rig, Action::Handshake, "site", None);
    assert!(engine.resumes(&call, &session));
    assert_event(&rig, Action::Resume, "site", None);
    engine.ask(&Request::Claim(&[])).unwrap_err();
    assert_event(&rig, Action::Request, "", Some(Refusal::Forbidden));

    admin.revoke("edge").unwrap();
    rig.events.take();
    assert!(rig.connect(&edge).closed);
    assert_event(&rig, Action::Link, "", Some(Refusal::Unauthorised));
}
