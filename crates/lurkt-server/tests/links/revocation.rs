//! Revocation, with a host that does not cut the links that it is told to.

use lurkt_proto::{Refusal, Request, admin::Admin, link::Role, operate::Stored};
use lurkt_testkit::{TestHost, on_every_host};

use crate::{peer::*, rig::*};

on_every_host!(
    it_ends_open_links_and_resumption_before_it_is_answered,
    it_holds_even_if_it_cannot_be_stored,
    a_new_member_of_the_same_name_revives_nothing,
    an_administrator_is_revoked_by_another,
);

fn it_ends_open_links_and_resumption_before_it_is_answered(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let call = admin.add_key("site");
    let edge = admin.add_engine("edge");
    let mut other = rig.connect(&admin.add_engine("other"));
    let [mut full, mut resuming, mut idle] = [(); 3].map(|()| rig.connect(&edge));
    let session = resuming.session(&call);

    rig.storing.set(None);
    let revoke = Request::Admin(Admin::Revoke {
        tenant: None,
        name: "edge",
    });
    assert!(admin.send(&framed(&revoke)).is_empty());
    assert_eq!(rig.cuts.take(), [full.peer.as_ref().unwrap().id]);
    let refused = Some(Refusal::Unauthorised);
    assert_eq!(full.refusal(&call), refused);
    assert_eq!(resuming.refusal(&call.resuming(&session)), refused);
    assert_eq!(idle.status().err(), refused);
    assert!(full.closed && resuming.closed && idle.closed);
    assert_eq!(rig.connect(&edge).status().err(), refused);
    assert!(other.resumes(&call, &session));
}

fn it_holds_even_if_it_cannot_be_stored(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let edge = admin.add_engine("edge");
    let mut engine = rig.connect(&edge);
    assert!(engine.status().is_ok());
    rig.storing.set(Some(Stored::No));
    assert_eq!(admin.revoke("edge"), Err(Refusal::NotStored));
    assert_eq!(engine.status(), Err(Refusal::Unauthorised));

    rig.storing.set(Some(Stored::Durably));
    admin.add_key("later");
    assert_eq!(admin.revoke("edge"), Ok(()));
    rig.restart();
    assert_eq!(rig.connect(&edge).status(), Err(Refusal::Unauthorised));
}

fn a_new_member_of_the_same_name_revives_nothing(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let old = admin.add_engine("edge");
    let mut open = rig.connect(&old);
    assert_eq!(
        admin.add_member("edge", Role::Admin).err(),
        Some(Refusal::NameTaken)
    );
    admin.revoke("edge").unwrap();
    let regrant = Admin::SetGrant {
        name: "edge",
        grant: ALL,
    };
    assert_eq!(admin.admin(regrant).err(), Some(Refusal::UnknownMember));

    let mut new = rig.connect(&admin.add_engine("edge"));
    assert!(new.status().is_ok());
    assert_ne!(
        new.peer.as_ref().unwrap().id,
        open.peer.as_ref().unwrap().id
    );
    assert_eq!(open.status(), Err(Refusal::Unauthorised));
    assert_eq!(rig.connect(&old).status(), Err(Refusal::Unauthorised));
}

fn an_administrator_is_revoked_by_another(host: TestHost) {
    let rig = Rig::new(host);
    let mut first = rig.admin();
    assert_eq!(first.revoke("operator"), Err(Refusal::RevokesSelf));
    let mut second = rig.connect(&first.add_member("second", Role::Admin).unwrap());
    second.revoke("operator").unwrap();
    assert_eq!(first.revoke("second"), Err(Refusal::Unauthorised));
    assert!(second.status().is_ok());
}
