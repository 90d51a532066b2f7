//! A revocation that overtakes a request, as one on another thread can.
//!
//! The request is interrupted where it copies a certificate of a size that nothing else has.

use std::cell::RefCell;

use lurkt_proto::{Refusal, Request, admin::Admin, link::Role};

use crate::{heap, peer::*, rig::Rig, start};

const SIZE: usize = 12_345;

/// A Service with the key `site`, and the request that adds the telling certificate to its chain.
fn site() -> (&'static Rig, Admin<'static>) {
    let rig = Box::leak(Box::new(start()));
    let mut chain = rig.admin().add_key("site").key.chain;
    chain.push(vec![0; SIZE]);
    (
        rig,
        Admin::InstallChain {
            name: "site",
            chain,
        },
    )
}

fn revocation(rig: &'static Rig, name: &'static str) -> impl Fn() + 'static {
    let admin = RefCell::new(rig.admin());
    move || admin.borrow_mut().revoke(name).unwrap()
}

#[test]
fn an_engine_that_is_revoked_during_its_turn_gets_no_answer() {
    let (rig, install) = site();
    rig.admin().admin(install).unwrap();
    let mut engine = rig.connect(&rig.admin().add_engine("edge"));
    let request = Request::Keys { after: "" };
    assert!(engine.ask(&request).is_ok());
    let answer = heap::interrupted(SIZE, revocation(rig, "edge"), || engine.ask(&request));
    assert_eq!(answer.err(), Some(Refusal::Unauthorised));
}

#[test]
fn an_administrator_that_is_revoked_during_its_turn_changes_nothing() {
    let (rig, install) = site();
    let mut second = rig.connect(&rig.admin().add_member("second", Role::Admin).unwrap());
    let (before, request) = (rig.admin().key_pages(), framed(&Request::Admin(install)));
    heap::interrupted(SIZE, revocation(rig, "second"), || second.send(&request));
    assert!(second.closed);
    assert_eq!(rig.admin().key_pages(), before);
    assert!(rig.admin().send(&request)[0].1.is_ok());
}
