//! A request that overtakes another, as one on another thread can.

use std::cell::RefCell;

use lurkt_crypto::Backend;
use lurkt_host::StateSecret;
use lurkt_proto::{
    Answer, Buffer, Refusal, Reply, Request,
    admin::{Admin, Settings},
    frame::Frame,
    link::Role,
    operate::Operate,
};
use lurkt_service::{Caller, Service};

use crate::{heap, peer::*, rig::Rig, start};

/// A request is interrupted where it copies a certificate of this size, which nothing else has.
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

#[test]
fn no_record_slips_in_between_the_check_of_a_state_and_its_serving() {
    let secret = Box::new(StateSecret([7; 32].into()));
    let service = Service::new(Backend::aws_lc_rs(), Settings::default()).with_sealing(secret);
    let service: &Service = Box::leak(Box::new(service));
    let operate = move |request: Operate<'_>| -> Answer {
        let (input, mut output) = (framed(&Request::Operate(request)), Buffer::default());
        service.call(Caller::Local, 0, &input, &mut output)?;
        Frame::first(&output, usize::MAX)?.unwrap().decode()?
    };
    let Ok(Reply::Created(created)) = operate(Operate::Init(Member::new().public)) else {
        panic!("no state was made");
    };
    operate(Operate::Unseal(&created.root)).unwrap();
    let load = move || operate(Operate::Load(vec![created.record.bytes.clone()])).err();
    assert_eq!(load(), None);

    let moments: &RefCell<Vec<_>> = Box::leak(Box::default());
    let note = move || {
        moments
            .borrow_mut()
            .push((load(), operate(Operate::Tenants).err()))
    };
    heap::pestered(note, || operate(Operate::Serve { protection: "none" })).unwrap();
    let mut moments = moments.take();
    moments.dedup();
    // The record is a repeat for as long as the Service looks at records at all.
    let (closed, waiting) = (Some(Refusal::Forbidden), Some(Refusal::NoState));
    assert_eq!(
        moments[..2],
        [(Some(Refusal::BadRecord), waiting), (closed, waiting)]
    );
}
