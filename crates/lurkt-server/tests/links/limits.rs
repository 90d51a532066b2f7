//! Pages, batches, and sizes just under and over their limits.

use lurkt_proto::{
    Buffer, Refusal, Request, admin::Admin, frame, limits, link::Role, operate::Operate,
};
use lurkt_testkit::{TestHost, on_every_host};

use crate::{peer::*, rig::*};

on_every_host!(
    pages_hold_each_key_and_member_once,
    answers_before_a_page,
    a_description_of_protection_is_cut,
    names_chains_and_grants,
    frames_and_turns,
    one_members_links,
    requests_may_come_in_heaps_or_byte_by_byte,
);

fn pages_hold_each_key_and_member_once(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let names: Vec<_> = (0..7).map(|number| format!("n{number}")).collect();
    let many: Vec<_> = (0..limits::GRANT_KEYS).collect();
    for name in &names {
        let key = admin.add_key(name).key;
        admin.admin(pad_chain(&key, limits::CHAIN)).unwrap();
        admin.add_member(name, Role::Engine(only(&many))).unwrap();
    }
    assert_eq!(admin.key_pages().len(), 3);
    assert_eq!(admin.keys(), names);
    assert_eq!(admin.member_pages(None).len(), 4);
    assert_eq!(
        admin.members(None),
        [&names[..], &["operator".into()]].concat()
    );

    let mut engine = rig.connect(
        &admin
            .add_member("edge", Role::Engine(only(&names[1..])))
            .unwrap(),
    );
    assert_eq!(engine.keys(), names[1..]);
    let answers = engine.send(&framed(&Request::Keys { after: "" }).repeat(3));
    let refusals: Vec<_> = answers
        .into_iter()
        .map(|(_, answer)| answer.err())
        .collect();
    assert_eq!(
        refusals,
        [None, Some(Refusal::TooLarge), Some(Refusal::TooLarge)]
    );
}

fn answers_before_a_page(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let keys = ["a", "b"].map(|name| admin.add_key(name).key);
    for key in &keys {
        admin.admin(pad_chain(key, 30_000)).unwrap();
    }
    let mut engine = rig.connect(&admin.add_engine("edge"));
    // The length of the first of two answers, and the refusal of the second.
    let mut ask_twice = || {
        let answers = engine.send(&framed(&Request::Keys { after: "" }).repeat(2));
        let [(id, first), (_, second)] = answers.try_into().unwrap();
        let mut bytes = Buffer::default();
        frame::write(&mut bytes, id, &first);
        (bytes.len(), second.err())
    };
    let room = 64 * 1024 - ask_twice().0;
    for (over, refusal) in [(0, None), (1, Some(Refusal::TooLarge))] {
        let chain = pad_chain(&keys[1], 30_000 + room + over);
        admin.admin(chain).unwrap();
        assert_eq!(ask_twice(), (64 * 1024 + over, refusal));
    }
}

fn a_description_of_protection_is_cut(host: TestHost) {
    let rig = Rig::new(host);
    for len in [200, 201] {
        rig.relaunch();
        rig.operate(Operate::Unseal(&rig.root)).unwrap();
        let records = rig.records().into_iter().map(Into::into).collect();
        rig.operate(Operate::Load(records)).unwrap();
        let protection = &"é".repeat(len);
        rig.operate(Operate::Serve { protection }).unwrap();
        assert_eq!(rig.admin().status().unwrap().protection, "é".repeat(200));
    }
}

fn names_chains_and_grants(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let key = admin.add_key("site").key;
    for over in [0, 1] {
        let refusal = |refusal| (over > 0).then_some(refusal);
        let name = "n".repeat(limits::NAME + over);
        assert_eq!(
            admin.import(&name, &identity()).err(),
            refusal(Refusal::BadName)
        );
        assert_eq!(
            admin.add_member(&name, Role::Admin).err(),
            refusal(Refusal::BadName)
        );
        let chain = pad_chain(&key, limits::CHAIN + over);
        assert_eq!(admin.admin(chain).err(), refusal(Refusal::TooLarge));
        let keys: Vec<_> = (0..limits::GRANT_KEYS + over).collect();
        let added = admin.add_member(&over.to_string(), Role::Engine(only(&keys)));
        assert_eq!(added.err(), refusal(Refusal::TooLarge));
    }
    let forged_line = admin.admin(Admin::RemoveKey { name: "a\nb" });
    assert_eq!(forged_line.err(), Some(Refusal::UnknownKey));
    assert_eq!(rig.events.take().pop().unwrap().subject, "");
}

fn frames_and_turns(host: TestHost) {
    let rig = Rig::new(host);
    for over in [0, 1] {
        let mut link = rig.admin();
        let ticket = vec![0; limits::FRAME + over - 13];
        let frame = framed(&Request::Claim(&ticket));
        assert_eq!(frame.len(), limits::FRAME + over);
        let [(id, answer)] = link.send(&frame).try_into().unwrap();
        let expected = [(1, Refusal::Forbidden), (0, Refusal::TooLarge)][over];
        assert_eq!((id, answer.unwrap_err()), expected);

        let mut link = rig.admin();
        std::io::Write::write_all(
            &mut link.tls.writer(),
            &frame[..2 * limits::LINK_INPUT].repeat(1 - over),
        )
        .unwrap();
        let mut input = link.output();
        input.resize(limits::LINK_INPUT + over, 0);
        let turn = rig
            .turn(Operate::Link {
                link: link.id,
                input: &input,
            })
            .unwrap();
        assert_eq!(
            turn.events.first().and_then(|event| event.refusal),
            [None, Some(Refusal::TooLarge)][over]
        );
    }
}

fn one_members_links(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let edge = admin.add_engine("edge");
    let mut links: Vec<_> = (0..limits::MEMBER_LINKS)
        .map(|_| rig.connect(&edge))
        .collect();
    assert!(links.iter().all(|link| !link.closed));
    assert_eq!(rig.connect(&edge).status(), Err(Refusal::Quota));
    assert!(rig.connect(&admin.add_engine("other")).status().is_ok());
    links.pop();
    assert!(rig.connect(&edge).status().is_ok());
}

fn requests_may_come_in_heaps_or_byte_by_byte(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let edge = admin.add_engine("edge");
    let (mut engine, status) = (rig.connect(&edge), framed(&Request::Status));
    for count in [limits::BATCH_REQUESTS, 2 * limits::BATCH_REQUESTS + 1] {
        for link in [&mut admin, &mut engine] {
            link.tls.refresh_traffic_keys().unwrap();
            let answers = link.send(&status.repeat(count));
            assert_eq!(
                answers.iter().filter(|(_, answer)| answer.is_ok()).count(),
                count
            );
        }
    }

    let mut config = edge.config();
    config.max_fragment_size = Some(32);
    let mut link = Link::new(&rig, config);
    while link.tls.wants_write() {
        link.output().chunks(7).for_each(|bytes| link.relay(bytes));
    }
    let answers: Vec<_> = status.iter().flat_map(|byte| link.send(&[*byte])).collect();
    assert!(matches!(answers[..], [(1, Ok(_))]));
}
