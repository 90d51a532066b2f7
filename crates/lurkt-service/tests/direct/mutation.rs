//! Seeded mutations of good input: nothing panics, and trailing bytes are never accepted.

use fastrand::Rng;
use lurkt_proto::{
    Block, Group, Mode, Refusal, Reply, Request, TicketId,
    admin::{Admin, KeySource},
    hello,
};
use lurkt_testkit::forge::{ClientHello, Model, message};

use crate::rig::{Rig, batch};

/// Mostly keeps the length, so that many results get past the outer checks.
fn mutate(rng: &mut Rng, bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..bytes.len());
        match rng.u8(..12) {
            0 => bytes.truncate(at + 1),
            1 => bytes.insert(at, rng.u8(..)),
            2 => bytes.extend_from_within(at..),
            3 | 4 => bytes[at] = 0,
            5 | 6 => bytes[at] = 0xff,
            7 | 8 => bytes[at] = bytes[at].wrapping_add(1),
            _ => bytes[at] = rng.u8(..),
        }
    }
    bytes
}

#[test]
fn a_hello_that_parses_does_not_with_a_byte_more() {
    let mut rng = Rng::with_seed(1);
    let plain = ClientHello::default();
    let seeds = [
        plain.encode(),
        plain
            .offering(&[b"a", b"b"], &[&[1; 32], &[2; 48]])
            .encode(),
    ];
    let mut parsed = 0;
    for seed in seeds.iter().cycle().take(20_000) {
        let bytes = mutate(&mut rng, seed);
        let Ok(client) = hello::ClientHello::parse(&bytes) else {
            continue;
        };
        parsed += 1;
        assert!(bytes.starts_with(client.truncated));
        let after = [&bytes[..], &[rng.u8(..)]].concat();
        for longer in [message(1, &after[4..]), after] {
            assert_eq!(
                hello::ClientHello::parse(&longer).err(),
                Some(Refusal::MalformedHello)
            );
        }
    }
    assert!((1_000..19_000).contains(&parsed), "{parsed}");
}

#[test]
fn an_accepted_handshake_is_signed_as_sent_and_is_refused_with_a_byte_more() {
    let mut rng = Rng::with_seed(2);
    let rig = Rig::new();
    let seed = rig.call(Mode::Keyless).asking_for_certificate();
    let mut accepted = 0;
    for _ in 0..3_000 {
        let call = seed.but(|call| match rng.bool() {
            true => call.hello = mutate(&mut rng, &call.hello),
            false => call.flight = mutate(&mut rng, &call.flight),
        });
        let Ok(Reply::Signed(signature)) = rig.local().ask(&call.request()) else {
            continue;
        };
        accepted += 1;
        assert!(Model::signs(&call, &call.share, &signature));
        let longer = call.but(|call| call.flight.push(rng.u8(..)));
        assert_eq!(
            rig.local().ask(&longer.request()).err(),
            Some(Refusal::MalformedFlight)
        );
    }
    assert!((100..2_900).contains(&accepted), "{accepted}");
}

#[test]
fn any_frame_gets_one_answer_and_none_is_accepted_with_a_byte_more() {
    let mut rng = Rng::with_seed(3);
    let rig = Rig::new();
    let (local, full) = (rig.local(), rig.call(Mode::Active));
    let (passive, keyless) = (rig.call(Mode::Passive), rig.call(Mode::Keyless));
    let first = ClientHello::default()
        .sharing(Group::P256, &[4; 65])
        .encode();
    let retried = full.but(|call| call.retried = Some(first));
    let (name, hash) = ("keyless", Block::new(&[1; 32]).unwrap());
    let mut accepted = 0;
    for _ in 0..400 {
        let (session, claimed) = (local.session(&passive), local.session(&passive));
        let (resumed, halved) = (passive.resuming(&session), passive.resuming(&claimed));
        let claim = local.claim(&claimed).unwrap();
        for request in [
            retried.request(),
            keyless.request(),
            resumed.request(),
            Request::Claim(&session.ticket),
            Request::Binder {
                claim,
                suite: full.suite,
                hash: hash.clone(),
            },
            halved.open(Some(claim)),
            passive.close(local.open(&passive, None).unwrap()),
            Request::Complete {
                tickets: vec![TicketId([1; 16])],
                hash: hash.clone(),
            },
            Request::Admin(Admin::InstallChain {
                name,
                chain: keyless.key.chain.clone(),
            }),
            Request::Admin(Admin::AddKey {
                tls12: false,
                name,
                mode: Mode::Active,
                source: KeySource::Pkcs8(&keyless.key.spki),
                chain: Vec::new(),
            }),
        ] {
            let framed = |rest: &[u8]| [&(rest.len() as u32).to_be_bytes(), rest].concat();
            let good = batch([request]);
            let rest = [&good[4..9], &mutate(&mut rng, &good[9..])].concat();
            let answers = local.send(&framed(&rest)).unwrap();
            assert_eq!(answers.len(), 1);
            if answers[0].is_ok() {
                accepted += 1;
                let longer = local.send(&framed(&[&rest[..], &[0]].concat())).unwrap();
                assert!(matches!(longer[..], [Err(Refusal::MalformedRequest)]));
            }
        }
    }
    assert!((200..3_800).contains(&accepted), "{accepted}");
}
