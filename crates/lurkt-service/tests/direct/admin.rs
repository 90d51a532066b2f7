//! What an administrator may do before the Service is locked.

use lurkt_crypto::Backend;
use lurkt_proto::{
    KeyKind, Mode, Refusal,
    Refusal::*,
    Reply, Request,
    admin::{Admin, KeySource, Settings},
    limits,
};

use crate::rig::{Rig, batch};

fn refusal(rig: &Rig, request: Admin<'_>) -> Option<Refusal> {
    rig.local().ask(&Request::Admin(request)).err()
}

fn add<'a>(name: &'a str, source: KeySource<'a>) -> Admin<'a> {
    Admin::AddKey {
        tls12: false,
        name,
        mode: Mode::Keyless,
        source,
        chain: Vec::new(),
    }
}

const P256: KeySource<'_> = KeySource::Generate(KeyKind::P256);

#[test]
fn a_key_needs_a_plain_name_of_its_own() {
    let rig = Rig::new();
    let long = "n".repeat(limits::NAME + 1);
    for name in ["", "a b", "../a", "é", &long] {
        assert_eq!(refusal(&rig, add(name, P256)), Some(BadName), "{name}");
    }
    for name in ["A.b_c-1", &long[1..]] {
        assert_eq!(refusal(&rig, add(name, P256)), None);
    }
    assert_eq!(refusal(&rig, add("active", P256)), Some(NameTaken));
    assert!(!rig.local().handshake(&rig.call(Mode::Active)).0);
}

#[test]
fn a_key_must_load() {
    for crypto in [Backend::aws_lc_rs(), Backend::ring()] {
        let pkcs8 = crypto.generate(KeyKind::P256).unwrap();
        let rig = Rig::with(crypto, Settings::default());
        for len in 0..pkcs8.len() {
            assert_eq!(
                refusal(&rig, add("a", KeySource::Pkcs8(&pkcs8[..len]))),
                Some(BadKey)
            );
        }
        assert_eq!(refusal(&rig, add("a", KeySource::Pkcs8(&pkcs8))), None);
    }
}

#[test]
fn ring_makes_no_rsa_key() {
    let rig = Rig::with(Backend::ring(), Settings::default());
    let rsa = KeySource::Generate(KeyKind::Rsa2048);
    assert_eq!(refusal(&rig, add("a", rsa)), Some(Unsupported));
    assert_eq!(refusal(&rig, add("a", P256)), None);
}

#[test]
fn a_chain_is_the_keys_and_not_too_long_and_keeps_its_mode_and_tickets() {
    let rig = Rig::new();
    let full = rig.call(Mode::Active);
    let session = rig.local().session(&full);
    let install = |name, chain| refusal(&rig, Admin::InstallChain { name, chain });
    let leaf = &full.key.chain[0];
    let room = limits::CHAIN - leaf.len() - 2 * 5;
    assert_eq!(install("nobody", vec![leaf.clone()]), Some(UnknownKey));
    assert_eq!(
        install("passive", vec![leaf.clone()]),
        Some(WrongCertificate)
    );
    assert_eq!(
        install("active", vec![leaf.clone(), vec![0; room + 1]]),
        Some(TooLarge)
    );
    assert_eq!(install("active", vec![leaf.clone(), vec![0; room]]), None);
    assert!(rig.local().resumes(&full, &session));
}

#[test]
fn only_the_body_of_a_certificate_or_of_a_request_is_signed() {
    let rig = Rig::new();
    let sign = |body: &[u8]| {
        refusal(
            &rig,
            Admin::SignX509 {
                name: "active",
                body,
            },
        )
    };
    let body = &[&[0x30, 0x82, 1, 5, 0xa0, 3, 2, 1, 2][..], &[0; 256]].concat();
    let request = |header: &[u8], len: usize| [header, &[2, 1, 0], &vec![0; len - 3]].concat();
    assert_eq!(sign(body), None);
    assert_eq!(sign(&request(&[0x30, 127], 127)), None);
    assert_eq!(sign(&request(&[0x30, 0x81, 128], 128)), None);

    let tls13 = [
        &[b' '; 64][..],
        b"TLS 1.3, server CertificateVerify\0",
        &[0; 32],
    ]
    .concat();
    // TLS 1.2 signs the client's random first, and one in 256 of those starts like a sequence.
    let tls12 = |start: &[u8]| [start, &vec![0x55; 100 - start.len()]].concat();
    for other in [
        &[][..],
        &tls13,
        &tls12(&[0x30]),
        &tls12(&[0x30, 98]),
        &request(&[0x31, 127], 127),
        &body[..body.len() - 1],
        &[&body[..], &[0]].concat(),
    ] {
        assert_eq!(sign(other), Some(MalformedRequest));
    }
}

#[test]
fn the_lock_holds_from_the_next_request_of_its_batch() {
    let requests = [add("a", P256), Admin::Lock, add("b", P256)].map(Request::Admin);
    let answers = Rig::new().local().send(&batch(requests)).unwrap();
    assert!(matches!(
        answers[..],
        [Ok(Reply::Key(_)), Ok(Reply::Done), Err(Forbidden)]
    ));
}
