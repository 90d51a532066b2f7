use alloc::{collections::BTreeSet, vec, vec::Vec};

use der::{Decode, asn1::UintRef};
use lurkt_mb::{nist, rsa};
use lurkt_proto::{KeyKind, Refusal, Scheme};
use pkcs1::RsaPrivateKeyRef;
use pkcs8::{PrivateKeyInfoRef, SubjectPublicKeyInfoRef};

use super::{P256_ORDER, P384_ORDER, assert_lanes, new_key, scripted, seeded, taken, unhex};
use crate::{
    Backend, PrivateKey, Signing,
    multi_buffer::{BREAK_EVEN, Key},
};

#[test]
fn multi_buffer_signs_at_every_batch_size_with_mixed_keys_and_kinds() {
    let (backend, mut rng) = (seeded(1), fastrand::Rng::with_seed(1));
    let keys = KINDS.map(|(kind, _)| [(); 2].map(|()| new_key(&backend, kind)));
    let text: Vec<_> = (0..300).map(|_| rng.u8(..)).collect();
    let alone = (0..KINDS.len()).flat_map(|kind| (1..=17).map(move |count| (kind..=kind, count)));
    let mixed = (0..=17)
        .chain([40, 64])
        .map(|count| (0..=KINDS.len() - 1, count));
    for (kinds, count) in alone.chain(mixed) {
        let job = |_| {
            let key = &keys[rng.usize(kinds.clone())][rng.usize(..2)];
            Signing {
                key,
                scheme: *rng.choice(key.kind().schemes()).unwrap(),
                message: &text[rng.usize(..100)..rng.usize(100..300)],
            }
        };
        let jobs: Vec<_> = (0..count).map(job).collect();
        let of = |kind| jobs.iter().filter(|job| job.key.kind() == kind).count();
        let lanes = KINDS.map(|(kind, least)| taken(of(kind), least));
        sign(&backend, &jobs, lanes.iter().sum());
    }
}

#[test]
fn multi_buffer_gives_the_same_ed25519_signature_for_every_length() {
    let backend = Backend::aws_lc_rs();
    let (key, text) = (new_key(&backend, KeyKind::Ed25519), [0xa5; 400]);
    let jobs: Vec<_> = (0..400).map(|len| job(&key, &text[..len])).collect();
    for (job, signature) in jobs.iter().zip(sign(&backend, &jobs, 400)) {
        assert_eq!(Ok(signature), key.sign(job.scheme, job.message));
    }
}

#[test]
fn multi_buffer_repeats_no_nonce_and_encodes_short_ecdsa_numbers() {
    for (kind, len) in [(KeyKind::P256, 32), (KeyKind::P384, 48)] {
        let backend = seeded(2);
        let key = new_key(&backend, kind);
        let signatures = sign(&backend, &vec![job(&key, b"same"); 4096], 4096);
        let parts = signatures
            .iter()
            .map(|der| Vec::<UintRef<'_>>::from_der(der).unwrap());
        let (r, s): (BTreeSet<_>, Vec<_>) = parts
            .map(|parts| (parts[0].as_bytes(), parts[1].as_bytes()))
            .unzip();
        assert_eq!(r.len(), 4096);
        assert!(r.iter().any(|r| r.len() < len) && s.iter().any(|s| s.len() < len));
    }
}

#[test]
fn multi_buffer_shares_no_nonce_between_keys_or_messages_if_its_generator_repeats() {
    for kind in [KeyKind::P256, KeyKind::P384] {
        let backend = scripted(vec![7; 1 << 10]);
        let keys = [(); 2].map(|()| new_key(&backend, kind));
        let jobs: Vec<_> = (0..8)
            .map(|n| job(&keys[n % 2], &b"text"[n / 2..]))
            .collect();
        let signatures = sign(&backend, &jobs, 8);
        let r = |der| Vec::<UintRef<'_>>::from_der(der).unwrap()[0].as_bytes();
        let all: BTreeSet<_> = signatures.iter().map(|der| r(der)).collect();
        assert_eq!(all.len(), 8);
    }
}

#[test]
fn multi_buffer_signs_with_no_nonce_out_of_range() {
    for (kind, order) in [(KeyKind::P256, P256_ORDER), (KeyKind::P384, P384_ORDER)] {
        for stream in [Vec::new(), vec![0; 1 << 16], unhex(order).repeat(1 << 10)] {
            let backend = scripted(stream);
            sign(&backend, &[job(&new_key(&backend, kind), b"text"); 8], 0);
        }
    }
}

#[test]
fn multi_buffer_fails_only_the_lane_of_a_digest_out_of_range() {
    let Some(vector) = Backend::aws_lc_rs().vector else {
        return;
    };
    let key = nist::P256.key(&[1]).unwrap();
    let jobs = [[1; 32], [0xff; 32], [0; 32], [2; 32]]
        .map(|digest| nist::P256.job(&key, &digest).unwrap());
    let results = nist::P256.sign(vector.cpu, &jobs, &vector.random());
    assert!(matches!(results[..], [Some(_), None, None, Some(_)]));
}

#[test]
fn multi_buffer_leaves_other_schemes_and_sizes_to_the_scalar_library() {
    let backend = Backend::aws_lc_rs();
    sign(
        &backend,
        &[job(&new_key(&backend, KeyKind::Rsa3072), b"text"); 8],
        0,
    );
    let kinds = [
        KeyKind::P256,
        KeyKind::P384,
        KeyKind::Ed25519,
        KeyKind::Rsa2048,
    ];
    for key in &kinds.map(|kind| new_key(&backend, kind)) {
        let schemes = kinds.map(|kind| kind.schemes()[0]).into_iter();
        for scheme in schemes.chain([Scheme::RsaPkcs1Sha256]) {
            if !key.kind().schemes().contains(&scheme) {
                let jobs = [Signing {
                    scheme,
                    ..job(key, b"text")
                }; 8];
                assert_lanes(&backend, 0, |vector| vector.sign(&jobs));
                assert_eq!(backend.sign(&jobs), vec![key.sign(scheme, b"text"); 8]);
            }
        }
    }
}

#[test]
fn multi_buffer_holds_back_a_faulty_rsa_signature() {
    let backend = Backend::aws_lc_rs();
    let pkcs8 = backend.generate(KeyKind::Rsa2048).unwrap();
    let (good, parts) = (backend.load(&pkcs8).unwrap(), rsa_parts(&pkcs8));
    let private = [
        parts.prime1,
        parts.prime2,
        parts.exponent1,
        parts.exponent2,
        parts.coefficient,
    ];
    for (number, place) in private.into_iter().zip([0, 1, 3, 6, 7]) {
        // One bit flips in the vector path's copy, after the scalar library has checked the key.
        let mut damaged = pkcs8.to_vec();
        damaged[pkcs8.element_offset(&number.as_bytes()[40]).unwrap()] ^= 1;
        let mut faulty = backend.load(&pkcs8).unwrap();
        faulty.vector = Key::load(KeyKind::Rsa2048, &damaged, faulty.spki());

        let mut jobs = [job(&good, b"text"); 8];
        jobs[place].key = &faulty;
        for (lane, result) in backend.sign(&jobs).into_iter().enumerate() {
            if lane == place && backend.is_multi_buffer() {
                assert_eq!(result, Err(Refusal::Internal));
            } else {
                verify(&backend, &jobs[lane], &result.unwrap());
            }
        }
    }
}

#[test]
fn multi_buffer_takes_no_rsa_key_of_an_unusual_shape() {
    let pkcs8 = Backend::aws_lc_rs().generate(KeyKind::Rsa2048).unwrap();
    let key = rsa_parts(&pkcs8);
    let public_der = &der::Encode::to_der(&key.public_key()).unwrap();
    let (n, p) = (key.modulus.as_bytes(), key.prime1.as_bytes());
    let takes = |modulus, exponent, p, q, dp| {
        let private = [p, q, dp, dp, dp];
        rsa::Key::<256>::new(&rsa::Parts {
            public_der,
            modulus,
            exponent,
            private,
        })
        .is_some()
    };
    let e = &[1, 0, 1];
    assert!(takes(n, e, p, p, &[1]));
    assert!(!takes(n, &[1, 0, 3], p, p, p));
    assert!(!takes(&[0x7f; 256], e, p, p, p) && !takes(&[0xff; 257], e, p, p, p));
    assert!(!takes(n, e, &[0x7f; 128], p, p) && !takes(n, e, p, &[0xff; 129], p));
    assert!(!takes(n, e, &[], p, p) && !takes(n, e, p, p, n));
}

/// Has the scalar library verify each signature. The vector path must make `lanes` of them.
#[track_caller]
fn sign(backend: &Backend, jobs: &[Signing<'_>], lanes: usize) -> Vec<Vec<u8>> {
    assert_lanes(backend, lanes, |vector| vector.sign(jobs));
    let signatures: Vec<_> = backend.sign(jobs).into_iter().map(Result::unwrap).collect();
    assert_eq!(signatures.len(), jobs.len());
    for (job, signature) in jobs.iter().zip(&signatures) {
        verify(backend, job, signature);
    }
    signatures
}

fn verify(backend: &Backend, job: &Signing<'_>, signature: &[u8]) {
    let mut known = backend
        .provider()
        .signature_verification_algorithms
        .mapping
        .iter();
    let (_, algorithms) = known
        .find(|(scheme, _)| u16::from(*scheme) == job.scheme.code())
        .unwrap();
    let spki = SubjectPublicKeyInfoRef::from_der(job.key.spki()).unwrap();
    let public = spki.subject_public_key.raw_bytes();
    algorithms[0]
        .verify_signature(public, job.message, signature)
        .unwrap();
}

fn job<'a>(key: &'a PrivateKey, message: &'a [u8]) -> Signing<'a> {
    let scheme = key.kind().schemes()[0];
    Signing {
        key,
        scheme,
        message,
    }
}

fn rsa_parts(pkcs8: &[u8]) -> RsaPrivateKeyRef<'_> {
    let info = PrivateKeyInfoRef::from_der(pkcs8).unwrap();
    RsaPrivateKeyRef::from_der(info.private_key.as_bytes()).unwrap()
}

const KINDS: [(KeyKind, usize); 5] = [
    (KeyKind::P256, BREAK_EVEN.ecdsa_p256),
    (KeyKind::P384, BREAK_EVEN.ecdsa_p384),
    (KeyKind::Ed25519, BREAK_EVEN.ed25519),
    (KeyKind::Rsa2048, BREAK_EVEN.rsa2048),
    (KeyKind::Rsa4096, BREAK_EVEN.rsa4096),
];
