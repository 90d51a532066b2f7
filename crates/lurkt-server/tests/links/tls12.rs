//! What the Service signs for TLS 1.2.

use lurkt_proto::{
    Group, Nonce, Refusal, Reply, Request, Scheme, Tls12, admin::Admin, hello::extension::*,
};
use lurkt_testkit::{
    TestHost, client_provider,
    forge::{Call, ClientHello, codes},
    on_every_host,
};
use rustls::SignatureScheme;

use crate::rig::Rig;

on_every_host!(
    only_a_key_that_allows_it_signs_and_always_with_the_marker,
    it_signs_nothing_but_a_key_exchange_that_the_client_offered,
);

/// The TLS 1.2 request with the parts of `call`.
pub(crate) fn request(call: &Call) -> Request<'_> {
    Request::Tls12(Tls12 {
        key: &call.key.name,
        nonce: Nonce(call.nonce),
        hello: &call.hello,
        group: call.group,
        share: &call.share,
        scheme: call.scheme.unwrap(),
    })
}

fn only_a_key_that_allows_it_signs_and_always_with_the_marker(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let (call, other) = (admin.add_key("site"), admin.add_key("other"));
    let mut engine = rig.connect(&admin.add_engine("edge"));
    let mut allow = |tls12| {
        admin
            .admin(Admin::AllowTls12 {
                name: "site",
                tls12,
            })
            .unwrap()
    };
    assert_eq!(engine.ask(&request(&call)).err(), Some(Refusal::Tls12));
    allow(true);
    assert_eq!(engine.ask(&request(&other)).err(), Some(Refusal::Tls12));

    let older = ClientHello::default().without(SUPPORTED_VERSIONS);
    for call in [&call, &call.from(&older)] {
        let Ok(Reply::Signed(signature)) = engine.ask(&request(call)) else {
            panic!("no signature");
        };
        let fresh = Nonce(call.nonce).server_random();
        let marked = [&fresh[..24], b"DOWNGRD\x01"].concat();
        assert!(verifies(call, &marked, &signature.bytes));
        assert!(!verifies(call, &fresh, &signature.bytes));
    }
    allow(false);
    assert_eq!(engine.ask(&request(&call)).err(), Some(Refusal::Tls12));
}

fn it_signs_nothing_but_a_key_exchange_that_the_client_offered(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let call = admin.add_key("site");
    admin
        .admin(Admin::AllowTls12 {
            name: "site",
            tls12: true,
        })
        .unwrap();
    let mut engine = rig.connect(&admin.add_engine("edge"));
    let offering = |code, only| call.from(&ClientHello::default().with(code, codes(2, [only])));
    // The 100 bytes to sign would be a DER request for a certificate, or a certificate.
    let starting = |der: &[u8]| call.but(|call| call.hello[6..6 + der.len()].copy_from_slice(der));
    for (call, refusal) in [
        (call.clone(), None),
        (starting(&[0x30, 97, 2, 1, 0]), None),
        (
            starting(&[0x30, 98, 2, 1, 0]),
            Some(Refusal::MalformedHello),
        ),
        (
            starting(&[0x30, 98, 0xa0, 3, 2, 1, 2]),
            Some(Refusal::MalformedHello),
        ),
        (
            call.but(|call| call.hello.push(0)),
            Some(Refusal::MalformedHello),
        ),
        (
            offering(SUPPORTED_GROUPS, Group::P256.code()),
            Some(Refusal::NotOffered),
        ),
        (
            offering(SIGNATURE_ALGORITHMS, Scheme::Ed25519.code()),
            Some(Refusal::NotOffered),
        ),
        (
            call.but(|call| call.scheme = Some(Scheme::EcdsaP384)),
            Some(Refusal::WrongScheme),
        ),
        (call.but(|call| call.share.push(0)), Some(Refusal::BadShare)),
        (
            call.but(|call| (call.group, call.share) = (Group::X25519MlKem768, vec![0; 1120])),
            Some(Refusal::BadShare),
        ),
    ] {
        assert_eq!(engine.ask(&request(&call)).err(), refusal);
    }
}

/// Whether `signature` is for the ServerKeyExchange of `call` with this server random.
fn verifies(call: &Call, random: &[u8], signature: &[u8]) -> bool {
    let message = [&call.hello[6..38], random, &[3, 0, 0x1d, 32], &call.share].concat();
    let mut schemes = client_provider()
        .signature_verification_algorithms
        .mapping
        .iter();
    let p256 = schemes.find(|(scheme, _)| *scheme == SignatureScheme::ECDSA_NISTP256_SHA256);
    let point = &call.key.spki[26..];
    p256.unwrap().1[0]
        .verify_signature(point, &message, signature)
        .is_ok()
}
