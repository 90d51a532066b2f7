//! A recorded handshake cannot be had again.

use std::collections::HashSet;

use lurkt::Mode;
use lurkt_proto::{Nonce, Reply};
use lurkt_testkit::{TestHost, forge::Model, on_every_host};
use ring::digest;

use crate::rig::Rig;

on_every_host!(
    a_signature_cannot_be_had_again_without_the_nonce,
    the_same_active_request_gets_new_shares_secrets_and_tickets,
);

/// The worst case: the Engine picks the share, so the random is all that it cannot repeat.
fn a_signature_cannot_be_had_again_without_the_nonce(host: TestHost) {
    let rig = Rig::start(host);
    for mode in [Mode::Passive, Mode::Keyless] {
        let recorded = rig.call(mode);
        let signs_the_recording = |nonce| {
            let replay = recorded.but(|call| call.nonce = nonce);
            let signature = match rig.ask(&replay.request()).unwrap() {
                Reply::Handshake(_, closing) => closing.signature.unwrap(),
                Reply::Signed(signature) => signature,
                other => panic!("{other:?}"),
            };
            assert!(Model::signs(&replay, &replay.share, &signature));
            Model::signs(&recorded, &recorded.share, &signature)
        };
        let seed = [&recorded.nonce[..], b"tls13 pfs srv"].concat();
        let on_the_wire = Nonce(recorded.nonce).server_random();
        assert_eq!(on_the_wire, digest::digest(&digest::SHA256, &seed).as_ref());
        assert!(signs_the_recording(recorded.nonce));
        assert!(!signs_the_recording(on_the_wire));
    }
}

fn the_same_active_request_gets_new_shares_secrets_and_tickets(host: TestHost) {
    let rig = Rig::start(host);
    let call = rig.call(Mode::Active).but(|call| call.tickets = 2);
    let mut seen = HashSet::new();
    for _ in 0..10 {
        for (opening, closing) in [rig.handshake(&call), rig.halves(&call, None).unwrap()] {
            for session in Model::check(&call, &opening, &closing).sessions {
                seen.extend([session.ticket, session.psk]);
            }
            seen.extend([opening.share, closing.application.server.to_vec()]);
        }
    }
    assert_eq!(seen.len(), 10 * 2 * 6);
}
