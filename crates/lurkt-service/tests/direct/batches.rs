//! The limits of a batch, and the independence of its requests.

use std::collections::HashSet;

use lurkt_proto::{Group, Mode, Refusal::*, Reply, Request, limits};
use lurkt_testkit::forge::{ClientHello, Model};

use crate::rig::{Rig, batch};

/// A frame of exactly `len` bytes, which must be over 16 KiB.
fn frame_of(len: usize) -> Vec<u8> {
    let frame = batch([Request::Claim(&vec![0; len - 13])]).to_vec();
    assert_eq!(frame.len(), len);
    frame
}

#[test]
fn a_batch_may_reach_each_limit_but_not_pass_it() {
    let rig = Rig::new();
    let count = |input: &[u8]| rig.local().send(input).map(|answers| answers.len());
    let many = |count| batch(vec![Request::Keys { after: "" }; count]);
    assert_eq!(count(&[]), Ok(0));
    assert_eq!(
        count(&many(limits::BATCH_REQUESTS)),
        Ok(limits::BATCH_REQUESTS)
    );
    assert_eq!(count(&many(limits::BATCH_REQUESTS + 1)), Err(TooLarge));
    assert_eq!(count(&frame_of(limits::FRAME)), Ok(1));
    assert_eq!(count(&frame_of(limits::FRAME + 1)), Err(TooLarge));
    let quarter = limits::BATCH_BYTES / 4;
    let bytes = |more| [frame_of(quarter).repeat(3), frame_of(quarter + more)].concat();
    assert_eq!(count(&bytes(0)), Ok(4));
    assert_eq!(count(&bytes(1)), Err(TooLarge));
}

#[test]
fn a_refused_batch_has_no_effect() {
    let rig = Rig::new();
    let full = rig.call(Mode::Active);
    let session = rig.local().session(&full);
    let claim = batch([Request::Claim(&session.ticket)]);
    for (rest, refusal) in [
        (&[0][..], MalformedRequest),
        (&[0; 4], MalformedRequest),
        (&claim[..claim.len() - 1], MalformedRequest),
        (&claim.repeat(limits::BATCH_REQUESTS), TooLarge),
    ] {
        assert_eq!(
            rig.local().send(&[&claim, rest].concat()).err(),
            Some(refusal)
        );
    }
    assert!(rig.local().resumes(&full, &session));
}

#[test]
fn a_bad_request_fails_alone_and_each_answer_has_its_requests_id() {
    let rig = Rig::new();
    let [active, passive, keyless] =
        [Mode::Active, Mode::Passive, Mode::Keyless].map(|mode| rig.call(mode));
    let low_order = ClientHello::default().sharing(Group::X25519, &[0; 32]);
    let resumed = active.resuming(&rig.local().session(&active));
    let calls = [
        (active.clone(), None),
        (active.from(&low_order), Some(BadShare)),
        (resumed.clone(), None),
        (passive.sending(&[]), Some(MalformedFlight)),
        (passive, None),
        (resumed, None),
        (keyless, None),
        (active.but(|call| call.nonce = [1; 32]), None),
        (active.clone(), Some(Version)),
        (active, Some(MalformedRequest)),
    ];
    let mut input = batch(calls.iter().map(|(call, _)| call.request()));
    let (end, last) = (input.len(), batch([calls[9].0.request()]).len());
    input[end - 2 * last + 4] += 1;
    input[end - last + 9] = 0x7f;

    let answers = rig.local().send(&input).unwrap();
    assert_eq!(answers.len(), calls.len());
    let (mut shares, mut resumptions) = (HashSet::new(), 0);
    for ((call, refusal), answer) in calls.iter().zip(answers) {
        assert_eq!(answer.as_ref().err(), refusal.as_ref());
        match answer {
            Ok(Reply::Handshake(opening, closing)) => {
                Model::check(call, &opening, &closing);
                resumptions += usize::from(opening.resumed);
                assert!(shares.insert(opening.share));
            }
            Ok(Reply::Signed(signature)) => assert!(Model::signs(call, &call.share, &signature)),
            other => assert!(other.is_err()),
        }
    }
    assert_eq!((shares.len(), resumptions), (5, 1));
}
