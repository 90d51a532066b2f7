//! The TPM verifier, on quotes that a key in memory signs.

use std::collections::BTreeMap;

use lurkt_evidence::{Claim, Quote, tpm};
use ring::{
    digest::{SHA256, digest},
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING as P256, EcdsaKeyPair, KeyPair},
};

#[test]
fn the_claims_are_as_documented() {
    let key = key();
    let (measured, data) = signed(&key, &attest(BANK)).verify(0).unwrap();
    let signer = sha256(key.public_key().as_ref());
    let named = [
        &b"lurkt tpm 1\0"[..],
        &signer,
        &[0, 0x80, 0, 1],
        &pcr_digest(),
    ];
    assert_eq!(measured.measurement, sha256(&named.concat()));
    assert_eq!(measured.signer, Some(signer));
    let registers = [(0, vec![1; 32]), (23, vec![2; 32])];
    assert_eq!((measured.registers, data), (registers.into(), DATA));
}

#[test]
fn the_same_values_in_other_pcrs_are_another_measurement() {
    let key = key();
    let measure = |bank| signed(&key, &attest(bank)).verify(0).unwrap().0.measurement;
    assert_ne!(measure(BANK), measure(b"\0\0\0\x01\0\x0b\x03\x03\0\0"));
    assert_eq!(measure(BANK), measure(b"\0\0\0\x01\0\x0b\x04\x01\0\x80\0"));
}

#[test]
fn a_signature_does_not_excuse_another_structure() {
    let key = key();
    let changed = |at: usize| {
        let mut attest = attest(BANK);
        attest[at] ^= 1;
        attest
    };
    for (what, attest) in [
        ("magic", changed(0)),
        ("type", changed(5)),
        ("trailing byte", [attest(BANK), vec![0]].concat()),
        ("no bank", attest(b"\0\0\0\0")),
        ("SHA-1", attest(b"\0\0\0\x01\0\x04\x03\x01\0\x80")),
        (
            "two banks",
            attest(b"\0\0\0\x02\0\x0b\x01\x01\0\x0b\x01\x02"),
        ),
        ("no PCR", attest(b"\0\0\0\x01\0\x0b\x03\0\0\0")),
        ("one PCR", attest(b"\0\0\0\x01\0\x0b\x03\x01\0\0")),
        ("PCR 24", attest(b"\0\0\0\x01\0\x0b\x04\x01\0\x80\x01")),
        ("long bitmap", attest(b"\0\0\0\x01\0\x0b\x05\x01\0\x80\0\0")),
    ] {
        let refused = signed(&key, &attest).verify(0).unwrap_err();
        assert_eq!(refused.claim(), Claim::Malformed, "{what}");
    }
}

#[test]
fn every_flipped_bit_cut_and_added_byte_is_refused() {
    let good = signed(&key(), &attest(BANK));
    let mut rng = fastrand::Rng::with_seed(1);
    let parts: [fn(&mut Quote) -> &mut Vec<u8>; 2] = [|q| &mut q.body, |q| &mut q.support];
    for part in parts {
        let refused = |change: &mut dyn FnMut(&mut Vec<u8>)| {
            let mut quote = good.clone();
            change(part(&mut quote));
            quote.verify(0).is_err()
        };
        assert!(!refused(&mut |_| ()));
        for at in 0..part(&mut good.clone()).len() {
            assert!(refused(&mut |bytes| bytes[at] ^= 1 << rng.u8(..8)), "{at}");
            assert!(refused(&mut |bytes| bytes.truncate(at)), "{at}");
            assert!(refused(&mut |bytes| bytes.push(rng.u8(..))), "{at}");
        }
    }
}

#[test]
fn signed_noise_never_panics_or_claims_other_data() {
    let (key, mut rng) = (key(), fastrand::Rng::with_seed(2));
    for _ in 0..500 {
        let mut attest = attest(BANK);
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..attest.len());
            match rng.u8(..3) {
                0 => attest[at] = rng.u8(..),
                1 => attest.insert(at, rng.u8(..)),
                _ => drop(attest.remove(at)),
            }
        }
        if let Ok((measured, data)) = signed(&key, &attest).verify(0) {
            assert_eq!((measured.registers.len(), data), (2, DATA));
        }
    }
}

fn key() -> EcdsaKeyPair {
    let pkcs8 = EcdsaKeyPair::generate_pkcs8(&P256, &SystemRandom::new()).unwrap();
    EcdsaKeyPair::from_pkcs8(&P256, pkcs8.as_ref(), &SystemRandom::new()).unwrap()
}

fn attest(selection: &[u8]) -> Vec<u8> {
    let (head, data) = (b"\xffTCG\x80\x18\0\x04name\0\x20", sha256(&DATA));
    [
        &head[..],
        &data,
        &[9; 25],
        selection,
        b"\0\x20",
        &pcr_digest(),
    ]
    .concat()
}

fn signed(key: &EcdsaKeyPair, attest: &[u8]) -> Quote {
    let signature = key.sign(&SystemRandom::new(), attest).unwrap();
    let signature = signature.as_ref().try_into().unwrap();
    let key = key.public_key().as_ref().try_into().unwrap();
    let pcrs = BTreeMap::from([(0, [1; 32]), (23, [2; 32])]);
    tpm::quote(attest, signature, key, &DATA, &pcrs)
}

fn pcr_digest() -> Vec<u8> {
    sha256([[1; 32], [2; 32]].as_flattened())
}

fn sha256(bytes: &[u8]) -> Vec<u8> {
    digest(&SHA256, bytes).as_ref().to_vec()
}

const DATA: [u8; 64] = [7; 64];
/// PCRs 0 and 23 of the SHA-256 bank.
const BANK: &[u8] = b"\0\0\0\x01\0\x0b\x03\x01\0\x80";
