//! Key, certificate and passphrase files, as they are and inside each kind of wrapping.

use std::{fs, path::Path};

use aws_lc_rs::{cipher, hmac, pbkdf2};
use lurkt_crypto::Backend;
use lurkt_keyfile::{Error, PrivateKey};
use pkcs12::kdf::{Pkcs12KeyType, derive_key};
use rc4::{KeyInit, Rc4, StreamCipher};
use tempfile::NamedTempFile;

use crate::{
    fixture::{AUTHORITY, ED25519, P256, P384, RSA, der},
    input::Input,
};

pub fn run(bytes: &[u8]) {
    let input = &mut Input(bytes);
    let (wrapping, passphrase) = (
        input.byte() % 8,
        *input.pick(&[PASSPHRASE, b"", "é".as_bytes(), b"\xff"]),
    );
    let content = input.rest();
    let bytes = match wrapping {
        PEM => armour("PRIVATE KEY", content).into(),
        SEALED_KEY => sealed_key(content),
        SEALED_BAGS => archive(&sealed_bags(content)),
        PARTS => archive(content),
        _ => content.to_vec(),
    };
    let file = NamedTempFile::new().unwrap();
    let path = file.path();
    fs::write(path, &bytes).unwrap();

    // Text from the fuzzer could hide a KDF's cost from `is_slow`.
    let binary = bytes.first() == Some(&0x30) && bytes.iter().take(16).any(|byte| *byte <= 6);
    let bundle = ((binary || wrapping == PEM) && !is_slow(content))
        .then(|| shown(lurkt_keyfile::load_bundle(path, Some(passphrase))))
        .flatten();
    let identity = shown(lurkt_keyfile::load_identity(path, path));
    shown(lurkt_keyfile::load_certificates(path));
    shown(lurkt_keyfile::load_passphrase(path));
    let key = match identity.or(bundle) {
        Some(identity) => {
            let spki = identity.key.spki();
            let holds_key = |leaf: &Vec<u8>| leaf.windows(spki.len()).any(|bytes| bytes == spki);
            assert!(identity.chain.first().is_none_or(holds_key));
            Some(identity.key)
        }
        None => shown(lurkt_keyfile::load_key(path)),
    };
    if let Some(key) = key {
        check(&key, path);
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    let mut add = |wrapping: u8, content: &[u8]| seeds.push([&[wrapping, 0], content].concat());
    for site in [&ED25519, &P256, &P384, &RSA] {
        let (key, root) = (&site.pkcs8[..], &AUTHORITY.der()[..]);
        let text = armour("PRIVATE KEY", key)
            + &armour("CERTIFICATE", root)
            + &armour("CERTIFICATE", &site.leaf);
        add(0, text.as_bytes());
        add(0, &[key, &site.leaf, root].concat());
        add(PEM, key);
        add(SEALED_KEY, key);
        // PKCS#1 or SEC1, which is the last field of PKCS#8.
        let mut fields = value(key).unwrap().1;
        while let Some((_, inner, rest)) = value(fields) {
            fields = rest;
            if rest.is_empty() {
                add(PEM, inner);
            }
        }
        let certificate = sequence(&[&pkcs(&[9, 22, 1]), &der(0xa0, &[&der(4, &[&site.leaf])])]);
        let clear = sequence(&[&bag(1, key), &bag(6, &sequence(&[&bag(3, &certificate)]))]);
        add(SEALED_BAGS, &clear);
        add(
            PARTS,
            &data(&sequence(&[
                &bag(2, &sealed_key(key)),
                &bag(3, &certificate),
            ])),
        );
        add(0, &archive(&sealed_bags(&clear)));
    }
    let text = format!("\u{feff}{}", armour("PRIVATE KEY", &P256.pkcs8));
    add(
        0,
        &text
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    add(0, b"-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\nAAAA\n-----END RSA PRIVATE KEY-----\n");

    // The first scheme opens this ciphertext. The others get as far as decrypting it.
    let (iv, ciphertext) = aes(&P256.pkcs8);
    let pbkdf2 = sequence(&[
        &pkcs(&[5, 12]),
        &sequence(&[SALT, ONE, &sequence(&[HMAC_SHA256])]),
    ]);
    let scrypt = sequence(&[SCRYPT, &sequence(&[SALT, b"\x02\x01\x02", ONE, ONE])]);
    let pbes2 = |kdf: &[u8], cipher: &[u8], iv: &[u8]| {
        sequence(&[
            &pkcs(&[5, 13]),
            &sequence(&[kdf, &sequence(&[cipher, &der(4, &[iv])])]),
        ])
    };
    let modern = [
        pbes2(&pbkdf2, AES_256, &iv),
        pbes2(&scrypt, AES_256, &iv),
        pbes2(&pbkdf2, TRIPLE_DES, &iv[..8]),
    ];
    for scheme in modern.into_iter().chain((1..=6).map(pbe)) {
        add(0, &sequence(&[&scheme, &der(4, &[&ciphertext])]));
    }

    // Were a wrapping wrong, its inputs would silently stop there.
    let file = NamedTempFile::new().unwrap();
    fs::write(
        &file,
        archive(&sealed_bags(&sequence(&[&bag(
            2,
            &sealed_key(&P256.pkcs8),
        )]))),
    )
    .unwrap();
    lurkt_keyfile::load_bundle(file.path(), Some(PASSPHRASE)).unwrap();
    seeds
}

/// A key that was accepted loads on both libraries, and is already in its one form.
fn check(key: &PrivateKey, scratch: &Path) {
    for backend in [Backend::aws_lc_rs(), Backend::ring()] {
        assert_eq!(backend.load(key.pkcs8()).unwrap().spki(), key.spki());
    }
    fs::write(scratch, key.pkcs8()).unwrap();
    assert_eq!(
        lurkt_keyfile::load_key(scratch).unwrap().pkcs8(),
        key.pkcs8()
    );
}

/// Writes out any error, which must not pass a file's control characters on to a terminal.
fn shown<T>(result: Result<T, Error>) -> Option<T> {
    let control = |c: char| c.is_control() && c != '\n';
    result
        .inspect_err(|error| assert!(!error.to_string().contains(control), "{error:?}"))
        .ok()
}

/// Whether a salt is followed by costs that are within the limits, but would stall the fuzzer.
fn is_slow(bytes: &[u8]) -> bool {
    (0..bytes.len()).any(|start| {
        let Some((4, _, mut rest)) = value(&bytes[start..]) else {
            return false;
        };
        let mut cost = 1u64;
        while let Some((2, digits, after)) = value(rest) {
            let number = digits
                .iter()
                .fold(0u64, |n, digit| n.saturating_mul(256) | u64::from(*digit));
            if cost == 1 && number > lurkt_keyfile::MAX_KDF_ITERATIONS {
                return false;
            }
            (cost, rest) = (cost.saturating_mul(number.max(1)), after);
        }
        cost > 128
    })
}

/// The tag and content of the DER value at the start of `bytes`, and what follows it.
fn value(bytes: &[u8]) -> Option<(u8, &[u8], &[u8])> {
    let (tag, len, rest) = match bytes {
        [tag, len @ 0..=0x7f, rest @ ..] | [tag, 0x81, len, rest @ ..] => {
            (tag, u16::from(*len), rest)
        }
        [tag, 0x82, high, low, rest @ ..] => (tag, u16::from_be_bytes([*high, *low]), rest),
        _ => return None,
    };
    let (content, rest) = rest.split_at_checked(len.into())?;
    Some((*tag, content, rest))
}

/// A PKCS#12 archive of `parts`, with a true MAC (RFC 7292, 4).
fn archive(parts: &[u8]) -> Vec<u8> {
    let safe = sequence(&[parts]);
    let key = hmac::Key::new(
        hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
        &derive(Pkcs12KeyType::Mac, 20),
    );
    let digest = sequence(&[
        &sequence(&[SHA1]),
        &der(4, &[hmac::sign(&key, &safe).as_ref()]),
    ]);
    sequence(&[
        b"\x02\x01\x03",
        &data(&safe),
        &sequence(&[&digest, SALT, ONE]),
    ])
}

fn data(content: &[u8]) -> Vec<u8> {
    sequence(&[&pkcs(&[7, 1]), &der(0xa0, &[&der(4, &[content])])])
}

fn sealed_bags(bags: &[u8]) -> Vec<u8> {
    let content = sequence(&[&pkcs(&[7, 1]), &pbe(1), &der(0x80, &[&rc4(bags)])]);
    sequence(&[
        &pkcs(&[7, 6]),
        &der(0xa0, &[&sequence(&[b"\x02\x01\0", &content])]),
    ])
}

fn bag(kind: u8, content: &[u8]) -> Vec<u8> {
    sequence(&[&pkcs(&[12, 10, 1, kind]), &der(0xa0, &[content])])
}

fn sealed_key(key: &[u8]) -> Vec<u8> {
    sequence(&[&pbe(1), &der(4, &[&rc4(key)])])
}

/// A scheme of RFC 7292, appendix C. The first is RC4.
fn pbe(number: u8) -> Vec<u8> {
    sequence(&[&pkcs(&[12, 1, number]), &sequence(&[SALT, ONE])])
}

fn rc4(plain: &[u8]) -> Vec<u8> {
    let mut bytes = plain.to_vec();
    Rc4::new_from_slice(&derive(Pkcs12KeyType::EncryptionKey, 16))
        .unwrap()
        .apply_keystream(&mut bytes);
    bytes
}

/// The IV and the ciphertext.
fn aes(plain: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let (mut key, mut bytes) = ([0; 32], plain.to_vec());
    pbkdf2::derive(
        pbkdf2::PBKDF2_HMAC_SHA256,
        1.try_into().unwrap(),
        &SALT[2..],
        PASSPHRASE,
        &mut key,
    );
    let key = cipher::UnboundCipherKey::new(&cipher::AES_256, &key).unwrap();
    let context = cipher::PaddedBlockEncryptingKey::cbc_pkcs7(key)
        .unwrap()
        .encrypt(&mut bytes)
        .unwrap();
    (<&[u8]>::try_from(&context).unwrap().to_vec(), bytes)
}

fn derive(purpose: Pkcs12KeyType, len: usize) -> Vec<u8> {
    let wide: Vec<_> = PASSPHRASE
        .iter()
        .chain(&[0])
        .flat_map(|byte| [0, *byte])
        .collect();
    derive_key::<sha1::Sha1>(&wide, &SALT[2..], purpose, 1, len).unwrap()
}

/// An identifier under 1.2.840.113549.1.
fn pkcs(arcs: &[u8]) -> Vec<u8> {
    der(6, &[b"\x2a\x86\x48\x86\xf7\x0d\x01", arcs])
}

fn sequence(fields: &[&[u8]]) -> Vec<u8> {
    der(0x30, fields)
}

fn armour(label: &str, der: &[u8]) -> String {
    pem::encode(&pem::Pem::new(label, der))
}

// The first byte of an input. With any other, the rest is the file.
const PEM: u8 = 1;
const SEALED_KEY: u8 = 2;
const SEALED_BAGS: u8 = 3;
const PARTS: u8 = 4;

const PASSPHRASE: &[u8] = b"fuzz";
const SALT: &[u8] = b"\x04\x08saltsalt";
const ONE: &[u8] = b"\x02\x01\x01";
const SHA1: &[u8] = b"\x06\x05\x2b\x0e\x03\x02\x1a";
const HMAC_SHA256: &[u8] = b"\x06\x08\x2a\x86\x48\x86\xf7\x0d\x02\x09";
const SCRYPT: &[u8] = b"\x06\x09\x2b\x06\x01\x04\x01\xda\x47\x04\x0b";
const AES_256: &[u8] = b"\x06\x09\x60\x86\x48\x01\x65\x03\x04\x01\x2a";
const TRIPLE_DES: &[u8] = b"\x06\x08\x2a\x86\x48\x86\xf7\x0d\x03\x07";
