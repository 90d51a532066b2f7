//! What the host of a Service that serves links can and cannot do.

use lurkt_proto::{
    Mode, Refusal, Reply, Request,
    admin::{Admin, KeySource, Settings},
    link::Role,
    operate::{Operate, Stored},
};
use lurkt_testkit::{TestHost, forge::Model, on_every_host};

use crate::{peer::*, rig::*, tls12};

on_every_host!(
    the_host_uses_no_key_or_ticket_and_adds_no_member,
    the_host_cannot_change_a_state_that_is_being_served,
    the_host_sees_no_secret,
    a_recorded_link_cannot_be_played_again,
    an_answer_goes_only_to_the_link_that_asked,
    the_hosts_claim_of_protection_cannot_drive_a_terminal,
);

fn the_host_uses_no_key_or_ticket_and_adds_no_member(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let call = admin.add_key("site");
    let mut engine = rig.connect(&admin.add_engine("edge"));
    let (session, friend) = (engine.session(&call), Member::new());
    let resuming = call.resuming(&session);
    for request in [
        call.request(),
        resuming.request(),
        call.open(None),
        tls12::request(&call),
    ] {
        assert_eq!(rig.ask(&request).err(), Some(Refusal::UnknownKey));
    }
    for request in [
        Request::Claim(&session.ticket),
        Request::Status,
        Request::Admin(Admin::Seal { name: "site" }),
        Request::Admin(Admin::AddMember {
            name: "friend",
            key: friend.public,
            role: Role::Admin,
        }),
    ] {
        assert_eq!(rig.ask(&request).err(), Some(Refusal::Forbidden));
    }
    // This makes another state, and leaves the one being served as it is.
    let Ok(Reply::Created(other)) = rig.operate(Operate::Init(friend.public)) else {
        panic!("no state was made");
    };
    assert_ne!(other.service, rig.service);
    assert_eq!(rig.connect(&friend).status(), Err(Refusal::Unauthorised));
    assert!(engine.resumes(&call, &session));
}

#[test]
fn a_host_that_never_locks_the_service_gains_nothing() {
    let (rig, _) = Rig::clocked(Settings::default());
    let (mut admin, identity) = (rig.admin(), identity());
    let call = admin.import("site", &identity).unwrap();
    let mut engine = rig.connect(&admin.add_engine("edge"));
    let (name, key) = ("site", Member::new().public);
    for (request, refusal) in [
        (Admin::Seal { name }, Refusal::UnknownKey),
        (
            Admin::SignX509 {
                name,
                body: &[0x30, 3, 2, 1, 0],
            },
            Refusal::UnknownKey,
        ),
        (
            Admin::AddMember {
                name,
                key,
                role: Role::Admin,
            },
            Refusal::Forbidden,
        ),
        (
            Admin::AddTenant {
                tenant: "new",
                admin: name,
                key,
            },
            Refusal::Forbidden,
        ),
        (
            Admin::SetGrant {
                name: "edge",
                grant: ALL,
            },
            Refusal::Forbidden,
        ),
        (
            Admin::AddKey {
                name,
                mode: Mode::Active,
                tls12: false,
                source: KeySource::Sealed(&rig.root),
                chain: Vec::new(),
            },
            Refusal::BadSeal,
        ),
    ] {
        assert_eq!(rig.ask(&Request::Admin(request)).err(), Some(refusal));
    }

    // Not even a copy of the key, under the same name, opens the tenant's tickets.
    rig.ask(&Request::Admin(import(name, Mode::Active, &identity)))
        .unwrap();
    let session = engine.session(&call);
    let answer = rig.ask(&call.resuming(&session).request());
    assert!(matches!(answer, Ok(Reply::Handshake(opening, _)) if !opening.resumed));
    assert!(engine.resumes(&call, &session));
}

fn the_host_cannot_change_a_state_that_is_being_served(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let edge = admin.add_engine("edge");
    let earlier = rig.records().into_iter().map(Into::into).collect();
    admin.revoke("edge").unwrap();
    for request in [
        Operate::Unseal(&rig.root),
        Operate::Load(earlier),
        Operate::Serve { protection: "more" },
        Operate::Stored(Stored::Durably),
    ] {
        assert_eq!(rig.operate(request).err(), Some(Refusal::Forbidden));
    }
    assert_eq!(rig.connect(&edge).status(), Err(Refusal::Unauthorised));
    assert!(admin.status().is_ok());
}

fn the_host_sees_no_secret(host: TestHost) {
    let rig = Rig::new(host);
    let (mut admin, identity) = (rig.admin(), identity());
    let call = admin.import("site", &identity).unwrap();
    let mut engine = rig.connect(&admin.add_engine("edge"));
    let answer = engine.ask(&call.request());
    let Ok(Reply::Handshake(opening, closing)) = &answer else {
        panic!("{answer:?}");
    };
    let session = &Model::check(&call, opening, closing).sessions[0];
    let secrets: [&[u8]; 8] = [
        &opening.handshake.client,
        &opening.handshake.server,
        &closing.application.client,
        &closing.application.server,
        &closing.exporter,
        &session.ticket,
        &call.nonce,
        // The private scalar.
        &identity.pkcs8[36..68],
    ];
    let count = |bytes: &[u8]| {
        let holds = |secret: &&&[u8]| bytes.windows(secret.len()).any(|part| part == **secret);
        secrets.iter().filter(holds).count()
    };
    assert_eq!(count(&rig.seen.borrow()), 0);
    assert_eq!(count(&rig.records().concat()), 0);

    // The same messages outside the link hold them all.
    let mut plain = lurkt_proto::Buffer::default();
    let sent = (import("site", Mode::Active, &identity), call.request());
    lurkt_proto::frame::encode(&mut plain, &(sent, &answer));
    assert_eq!(count(&plain), secrets.len());
}

fn a_recorded_link_cannot_be_played_again(host: TestHost) {
    let rig = Rig::new(host);
    let mut link = Link::new(&rig, rig.operator.config());
    let flights = [(); 2].map(|()| {
        let flight = link.output();
        link.relay(&flight);
        flight
    });
    assert!(link.peer.is_some());
    let mut replay = Link::new(&rig, Member::new().config());
    flights.iter().for_each(|flight| replay.relay(flight));
    assert!(replay.closed && replay.peer.is_none());
}

fn an_answer_goes_only_to_the_link_that_asked(host: TestHost) {
    let rig = Rig::new(host);
    rig.admin().add_engine("edge");
    rig.storing.set(None);
    let change = framed(&Request::Admin(Admin::SetGrant {
        name: "edge",
        grant: ALL,
    }));
    for replaced in [false, true] {
        let mut link = rig.admin();
        assert!(link.send(&change).is_empty());
        if replaced {
            // Its peer would take "done" for the answer to a revocation that the host holds back.
            rig.next_link.set(link.id);
            drop(link);
            link = rig.admin();
        }
        link.follow(rig.turn(Operate::Stored(Stored::Durably)).unwrap());
        assert_eq!(link.send(&[]).len(), usize::from(!replaced));
    }
}

fn the_hosts_claim_of_protection_cannot_drive_a_terminal(host: TestHost) {
    assert_eq!(
        Rig::new(host).admin().status().unwrap().protection,
        "a test"
    );
}
