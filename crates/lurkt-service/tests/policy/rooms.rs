//! Shares of a heap of 1 MiB: half for the state, and a quarter for links.

use lurkt_proto::{
    Mode, Refusal, Request,
    admin::{Admin, KeySource, Settings},
    limits,
    link::Role,
    operate::Operate,
};

use crate::{heap, peer::*, rig::Rig, start};

fn small() -> Rig {
    let settings = Settings {
        ticket_capacity: 8,
        ..Default::default()
    };
    heap::limited(1 << 20, || Rig::clocked(settings).0)
}

/// How many times `add` succeeds before it gets `refusal`.
#[track_caller]
fn fits(refusal: Refusal, mut add: impl FnMut(usize) -> Option<Refusal>) -> usize {
    let end = (0..400).find_map(|count| Some((count, add(count)?)));
    let (count, got) = end.expect("there is always room");
    assert_eq!(got, refusal);
    count
}

/// How many keys with the longest chain a tenant can add. Each takes a little over 60 KiB.
fn large_keys(admin: &mut Link<'_>) -> usize {
    fits(Refusal::NoRoom, |count| {
        let added = admin.import(&count.to_string(), &identity());
        added
            .and_then(|call| admin.admin(pad_chain(&call.key, limits::CHAIN)))
            .err()
    })
}

#[test]
fn a_tenant_takes_half_of_the_room_that_is_left_and_the_operators_all_of_it() {
    let rig = small();
    let [mut first, mut second] = ["a", "b"].map(|name| rig.connect(&rig.add_tenant(name)));
    assert_eq!(large_keys(&mut first), 4);
    assert_eq!(large_keys(&mut second), 2);
    assert_eq!(large_keys(&mut rig.admin()), 2);
}

#[test]
fn a_tenant_past_its_share_can_still_revoke_and_remove_and_gets_the_room_back() {
    let rig = small();
    let mut admin = rig.connect(&rig.add_tenant("a"));
    admin.add_engine("edge");
    assert_eq!(large_keys(&mut admin), 4);
    assert_eq!(large_keys(&mut rig.admin()), 4);
    assert_eq!(
        admin.import("more", &identity()).err(),
        Some(Refusal::NoRoom)
    );
    assert_eq!(admin.revoke("edge"), Ok(()));
    for name in ["0", "1", "2", "3", "4"] {
        assert_eq!(admin.admin(Admin::RemoveKey { name }).err(), None);
    }
    assert_eq!(large_keys(&mut admin), 2);
}

#[test]
fn a_key_that_grows_needs_room_only_for_its_growth() {
    let rig = small();
    let mut admin = rig.admin();
    assert_eq!(large_keys(&mut admin), 8);
    let key = &admin.key_pages()[0][0];
    for len in [limits::CHAIN - 1000, limits::CHAIN] {
        assert_eq!(admin.admin(pad_chain(key, len)).err(), None);
    }
}

#[test]
fn keys_without_certificates_take_room() {
    let (rig, identity) = (small(), identity());
    let mut admin = rig.admin();
    let add = |count: usize| {
        let request = Admin::AddKey {
            name: &count.to_string(),
            mode: Mode::Active,
            tls12: false,
            source: KeySource::Pkcs8(&identity.pkcs8),
            chain: Vec::new(),
        };
        admin.admin(request).err()
    };
    // A loaded P-256 key counts as 1.4 KiB.
    assert_eq!(fits(Refusal::NoRoom, add), 363);
}

#[test]
fn empty_certificates_take_room() {
    let rig = small();
    let mut admin = rig.admin();
    let leaf = admin.add_key("site").key.chain;
    for (empty, refusal) in [(8000, Some(Refusal::NoRoom)), (4000, None)] {
        let chain = [leaf.clone(), vec![Vec::new(); empty]].concat();
        assert_eq!(
            admin
                .admin(Admin::InstallChain {
                    name: "site",
                    chain
                })
                .err(),
            refusal
        );
    }
}

#[test]
fn grants_take_room() {
    let rig = small();
    let (mut admin, names) = (rig.admin(), Vec::from_iter(0..limits::GRANT_KEYS));
    let add = |count: usize| {
        admin
            .add_member(&count.to_string(), Role::Engine(only(&names)))
            .err()
    };
    assert_eq!(fits(Refusal::NoRoom, add), 5);
}

#[test]
fn strangers_take_half_of_the_links_room_until_they_leave() {
    let rig = small();
    let mut admin = rig.admin();
    let open = |link| {
        rig.turn(Operate::Link {
            link: 100 + link as u64,
            input: &[],
        })
        .err()
    };
    // Each may come to hold 20 KiB.
    assert_eq!(fits(Refusal::Busy, open), 6);
    assert!(admin.status().is_ok());
    rig.operate(Operate::Unlink(100)).unwrap();
    assert_eq!((open(50), open(51)), (None, Some(Refusal::Busy)));
}

#[test]
fn unfinished_frames_take_only_their_engines_share() {
    let rig = small();
    let greedy = rig.admin().add_engine("greedy");
    let frame = framed(&Request::Claim(&[0; 8 * 1024]));
    let (most, rest) = frame.split_at(frame.len() - 1);
    let mut links = Vec::new();
    let hold = |_| {
        let mut link = rig.connect(&greedy);
        let refusal = link.send(most).pop().map(|(_, answer)| answer.unwrap_err());
        links.push(link);
        refusal
    };
    // Each holds 22 KiB, which counts in the total, for its tenant and for its member.
    assert_eq!(fits(Refusal::Busy, hold), 4);
    assert!(rig.admin().status().is_ok());
    assert_eq!(links[0].send(rest).len(), 1);
    assert!(links[0].send(most).is_empty());
}

#[test]
fn a_link_that_grows_needs_room_only_for_its_growth() {
    let rig = small();
    let mut link = rig.admin();
    let frame = framed(&Request::Claim(&[0; 36 * 1024]));
    let answers: Vec<_> = frame
        .chunks(4096)
        .flat_map(|part| link.send(part))
        .collect();
    assert!(matches!(answers[..], [(1, Err(Refusal::Forbidden))]));
}

#[test]
fn idle_links_take_room() {
    let rig = small();
    let (edge, mut links) = (rig.admin().add_engine("edge"), Vec::new());
    rig.events.take();
    let open = |_| {
        let mut link = Link::new(&rig, edge.config());
        let hello = link.output();
        match rig.turn(Operate::Link {
            link: link.id,
            input: &hello,
        }) {
            Ok(turn) => link.follow(turn),
            Err(refusal) => return Some(refusal),
        };
        link.flush();
        let [event] = rig.events.take().try_into().unwrap();
        links.push(link);
        event.refusal
    };
    assert_eq!(fits(Refusal::Busy, open), 14);
}

/// An administrator's turn answers one request, so a host that skips turns piles them up.
#[test]
fn a_link_holds_no_more_than_a_frame_and_a_turns_input() {
    let rig = start();
    let mut link = rig.admin();
    let status = framed(&Request::Status);
    let requests = status.repeat(30 * 1024 / status.len());
    let pile = |_| {
        std::io::Write::write_all(&mut link.tls.writer(), &requests).unwrap();
        let input = &link.output();
        let turn = rig
            .turn(Operate::Link {
                link: link.id,
                input,
            })
            .unwrap();
        turn.events.first().and_then(|event| event.refusal)
    };
    let most = (limits::FRAME + limits::LINK_INPUT).div_ceil(requests.len());
    assert_eq!(fits(Refusal::TooLarge, pile), most);
}
