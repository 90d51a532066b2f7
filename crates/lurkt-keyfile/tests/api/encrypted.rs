//! Encrypted PKCS#8 and PKCS#12 as other Rust libraries write them, and passphrase files.

use der::asn1::{Any, AnyRef, ObjectIdentifier, OctetString};
use der::{Decode, Encode, Tag, TagNumber};
use hmac::{Hmac, KeyInit, Mac};
use lurkt_keyfile::{
    Error, Found, Identity, MAX_KDF_ITERATIONS, Problem, load_bundle, load_passphrase,
};
use p12_keystore::EncryptionAlgorithm::{self, *};
use p12_keystore::{KeyStore, KeyStoreEntry, PrivateKeyChain};
use pkcs5::pbes2::{
    EncryptionScheme, Kdf, Parameters, Pbkdf2Params, Pbkdf2Prf, Salt, ScryptParams,
};
use pkcs12::Pfx;
use pkcs12::kdf::{Pkcs12KeyType, derive_key};
use rcgen::{Certificate, KeyPair};

use crate::support::*;

#[test]
fn pkcs8_in_every_scheme() {
    for pair in KEYS.iter() {
        let expected = key(pair.serialize_der()).unwrap();
        for parameters in schemes() {
            let der = seal(pair, parameters, PASSPHRASE);
            for file in [pem(LABEL, &der).into(), der] {
                let loaded = bundle(file, Some(PASSPHRASE)).unwrap();
                assert_eq!(loaded.key.pkcs8(), expected.pkcs8());
                assert!(loaded.chain.is_empty());
            }
        }
    }
}

#[test]
fn the_chain_comes_out_in_order() {
    let [leaf, middle, root] = ["leaf", "middle", "root"].map(Party::new);
    let chain = [
        leaf.signed_by(&middle),
        root.signed_by(&root),
        middle.signed_by(&root),
    ];
    let expected = [0, 2, 1].map(|at| chain[at].der().to_vec());
    let text: String = chain.iter().map(Certificate::pem).collect();
    for file in [
        archive(&[(&leaf.key, &chain)], PbeWithHmacSha256AndAes256, "secret"),
        (pem(LABEL, &seal(&leaf.key, aes(pbkdf2(2)), "secret")) + &text).into(),
        (text + &leaf.key.serialize_pem()).into(),
    ] {
        assert_eq!(bundle(file, Some("secret")).unwrap().chain, expected);
    }
}

#[test]
fn missing_and_wrong_passphrases() {
    let pair = &KEYS[1];
    let p12 = archive(
        &[(pair, &[self_signed(pair)])],
        PbeWithShaAnd3KeyTripleDesCbc,
        "secret",
    );
    for (file, found) in [
        (seal(pair, aes(pbkdf2(1)), "secret"), Found::PrivateKey),
        (without_mac(&p12), Found::Pkcs12),
        (p12, Found::Pkcs12),
    ] {
        assert_eq!(
            problem(bundle(&file, None)),
            Problem::NeedsPassphrase(found)
        );
        // Enough guesses that some leave valid padding.
        for guess in 0..1000 {
            let result = bundle(&file, Some(&guess.to_string()));
            assert_eq!(problem(result), Problem::WrongPassphrase(found));
        }
        for passphrase in [None, Some("wrong")] {
            let message = bundle(&file, passphrase).unwrap_err().to_string();
            assert!(message.contains("--passphrase-file"), "{message}");
        }
        let message = identity(&file).unwrap_err().to_string();
        assert!(message.contains("`lurkt key import "), "{message}");
    }
}

#[test]
fn the_mac_is_checked_under_both_empty_passphrases() {
    let file = archive(&[(&KEYS[1], &[])], PbeWithHmacSha256AndAes256, "");
    bundle(&file, None).unwrap();

    let mut pfx = Pfx::from_der(&file).unwrap();
    set_mac(&mut pfx, b"");
    bundle(pfx.to_der().unwrap(), None).unwrap();

    pfx.mac_data.as_mut().unwrap().mac.digest = OctetString::new([0; 32]).unwrap();
    let result = bundle(pfx.to_der().unwrap(), None);
    assert_eq!(problem(result), Problem::NeedsPassphrase(Found::Pkcs12));
}

#[test]
fn contents_under_another_passphrase_than_the_mac() {
    let mut pfx = Pfx::from_der(&archive(
        &[(&KEYS[1], &[])],
        PbeWithHmacSha256AndAes256,
        "secret",
    ))
    .unwrap();
    set_mac(&mut pfx, b"\0x\0\0");
    assert_eq!(
        problem(bundle(pfx.to_der().unwrap(), Some("x"))),
        Problem::SecondPassphrase
    );
}

#[test]
fn several_keys() {
    let sealed = |pair| pem(LABEL, &seal(pair, aes(pbkdf2(1)), "secret"));
    for file in [
        archive(
            &[(&KEYS[1], &[]), (&KEYS[2], &[])],
            PbeWithHmacSha256AndAes256,
            "secret",
        ),
        (sealed(&KEYS[1]) + &sealed(&KEYS[2])).into(),
    ] {
        assert_eq!(problem(bundle(file, Some("secret"))), Problem::SeveralKeys);
    }
}

#[test]
fn costly_or_senseless_parameters() {
    let claim = |kdf| envelope(aes(kdf), &[0; 16]);
    let refusal = |file: Vec<u8>| problem(bundle(file, Some("secret")));
    let (found, iterations) = (Found::PrivateKey, MAX_KDF_ITERATIONS + 1);
    let too_many = Problem::TooManyIterations { found, iterations };
    assert_eq!(refusal(claim(pbkdf2(iterations as u32))), too_many);
    let sum = [claim(pbkdf2(MAX_KDF_ITERATIONS as u32)), claim(pbkdf2(1))];
    assert_eq!(refusal(sum.concat()), too_many);
    for (kdf, bytes) in [
        (scrypt(1 << 19, 8, 1), 512 << 20),
        (scrypt(1 << 14, 8, 17), 272 << 20),
        (scrypt(1 << 63, u16::MAX, u16::MAX), u64::MAX),
    ] {
        assert_eq!(refusal(claim(kdf)), Problem::TooMuchMemory { found, bytes });
    }
    for kdf in [
        pbkdf2(0),
        scrypt(0, 1, 1),
        scrypt(3, 1, 1),
        scrypt(2, 0, 1),
        scrypt(2, 1, 0),
    ] {
        assert_eq!(refusal(claim(kdf)), Problem::DamagedDer);
    }

    let mut pfx =
        Pfx::from_der(&archive(&[(&KEYS[1], &[])], PbeWithHmacSha256AndAes256, "")).unwrap();
    pfx.mac_data.as_mut().unwrap().iterations = i32::MAX;
    assert!(matches!(
        refusal(pfx.to_der().unwrap()),
        Problem::TooManyIterations { .. }
    ));
}

#[test]
fn what_is_unsupported_is_named() {
    let encryption = EncryptionScheme::Aes256Gcm { nonce: [0; 12] };
    let gcm = envelope(
        Parameters {
            kdf: pbkdf2(1),
            encryption,
        },
        &[0; 16],
    );
    for (file, found, name) in [
        (&gcm[..], Found::PrivateKey, "AES-GCM"),
        (
            b"\x30\x80\x02\x01\x03",
            Found::Pkcs12,
            "BER with indefinite lengths",
        ),
    ] {
        let name = name.into();
        assert_eq!(
            problem(bundle(file, None)),
            Problem::UnsupportedProtection { found, name }
        );
    }
}

#[test]
fn bags_nest_only_so_deep() {
    let nest = |depth| {
        let bags = (0..depth).fold(key_bag(&KEYS[1]), |inner, _| {
            sequence(&typed(pkcs12::PKCS_12_SAFE_CONTENTS_BAG_OID, &inner))
        });
        bundle(wrap(&bags), None)
    };
    nest(8).unwrap();
    assert_eq!(problem(nest(9)), Problem::DamagedDer);
}

#[test]
fn passphrase_files_as_people_save_them() {
    let scratch = Scratch::new();
    let load = |file: &[u8]| load_passphrase(&scratch.write("passphrase", file));
    for end in ["", "\n", "\r\n", "\r", "\nanother line\n"] {
        let text = format!("{PASSPHRASE}{end}");
        for file in [
            utf16(&text, u16::to_le_bytes),
            utf16(&text, u16::to_be_bytes),
            format!("\u{feff}{text}").into(),
            text.into(),
        ] {
            assert_eq!(*load(&file).unwrap(), PASSPHRASE.as_bytes());
        }
    }
    assert!(load(b"").unwrap().is_empty());
    assert_eq!(problem(load(b"caf\xe9")), Problem::PassphraseEncoding);
    assert_eq!(problem(load(b"k\n\x9c\xf1")), Problem::PassphraseEncoding);
    assert_eq!(problem(load(b"p\0w\0")), Problem::PassphraseEncoding);
    assert_eq!(
        problem(load_passphrase(&scratch.path("absent"))),
        Problem::Missing
    );
}

pub(crate) fn bundle(
    content: impl AsRef<[u8]>,
    passphrase: Option<&str>,
) -> Result<Identity, Error> {
    load_bundle(
        &Scratch::new().write("bundle", content),
        passphrase.map(str::as_bytes),
    )
}

pub(crate) fn schemes() -> Vec<Parameters> {
    use Pbkdf2Prf::*;

    let with = |prf, encryption| {
        let mut kdf = Pbkdf2Params::hmac_sha256(2, b"saltsalt").unwrap();
        kdf.prf = prf;
        Parameters {
            kdf: kdf.into(),
            encryption,
        }
    };
    vec![
        with(HmacWithSha1, EncryptionScheme::DesEde3Cbc { iv: [1; 8] }),
        with(HmacWithSha224, EncryptionScheme::Aes128Cbc { iv: [2; 16] }),
        with(HmacWithSha384, EncryptionScheme::Aes192Cbc { iv: [3; 16] }),
        with(HmacWithSha512, EncryptionScheme::Aes256Cbc { iv: [4; 16] }),
        aes(pbkdf2(2)),
        aes(scrypt(4, 1, 2)),
    ]
}

pub(crate) fn seal(pair: &KeyPair, parameters: Parameters, passphrase: &str) -> Vec<u8> {
    let ciphertext = parameters.encrypt(passphrase, &pair.serialize_der());
    envelope(parameters, &ciphertext.unwrap())
}

pub(crate) fn archive(
    entries: &[(&KeyPair, &[Certificate])],
    cipher: EncryptionAlgorithm,
    passphrase: &str,
) -> Vec<u8> {
    let mut store = KeyStore::new();
    for (index, (pair, chain)) in entries.iter().enumerate() {
        let key = p12_keystore::PrivateKey::from_der(&pair.serialize_der()).unwrap();
        let chain =
            (chain.iter()).map(|one| p12_keystore::Certificate::from_der(one.der()).unwrap());
        let entry = PrivateKeyChain::new(vec![index as u8], key, chain);
        store.add_entry(&index.to_string(), KeyStoreEntry::PrivateKeyChain(entry));
    }
    let writer = store.writer(passphrase).encryption_algorithm(cipher);
    writer
        .encryption_iterations(2)
        .mac_iterations(2)
        .write()
        .unwrap()
}

pub(crate) fn without_mac(archive: &[u8]) -> Vec<u8> {
    let mut pfx = Pfx::from_der(archive).unwrap();
    pfx.mac_data = None;
    pfx.to_der().unwrap()
}

/// An archive with neither MAC nor encryption.
pub(crate) fn clear_archive(pair: &KeyPair) -> Vec<u8> {
    wrap(&key_bag(pair))
}

/// `form` is the passphrase as the key derivation takes it.
fn set_mac(pfx: &mut Pfx, form: &[u8]) {
    let mac = pfx.mac_data.as_mut().unwrap();
    let salt = mac.mac_salt.as_bytes();
    let key = derive_key::<sha2::Sha256>(form, salt, Pkcs12KeyType::Mac, mac.iterations, 32);
    let hmac = Hmac::<sha2::Sha256>::new_from_slice(&key.unwrap()).unwrap();
    let tag = hmac.chain_update(pfx.auth_safe.content.value()).finalize();
    mac.mac.digest = OctetString::new(tag.into_bytes().to_vec()).unwrap();
}

fn key_bag(pair: &KeyPair) -> Vec<u8> {
    sequence(&typed(pkcs12::PKCS_12_KEY_BAG_OID, &pair.serialize_der()))
}

fn wrap(bags: &[u8]) -> Vec<u8> {
    let data = |bytes: &[u8]| {
        typed(
            ObjectIdentifier::new_unwrap("1.2.840.113549.1.7.1"),
            &value(Tag::OctetString, bytes),
        )
    };
    sequence(&[3u8.to_der().unwrap(), data(&sequence(&data(bags)))].concat())
}

fn typed(kind: ObjectIdentifier, content: &[u8]) -> Vec<u8> {
    let explicit = Tag::ContextSpecific {
        constructed: true,
        number: TagNumber(0),
    };
    sequence(&[kind.to_der().unwrap(), value(explicit, content)].concat())
}

fn envelope(parameters: Parameters, ciphertext: &[u8]) -> Vec<u8> {
    let algorithm = Any::encode_from(&pkcs5::EncryptionScheme::from(parameters)).unwrap();
    sequence(
        &[
            algorithm.to_der().unwrap(),
            value(Tag::OctetString, ciphertext),
        ]
        .concat(),
    )
}

fn sequence(content: &[u8]) -> Vec<u8> {
    value(Tag::Sequence, content)
}

fn value(tag: Tag, content: &[u8]) -> Vec<u8> {
    AnyRef::new(tag, content).unwrap().to_der().unwrap()
}

fn aes(kdf: Kdf) -> Parameters {
    let encryption = EncryptionScheme::Aes256Cbc { iv: [0; 16] };
    Parameters { kdf, encryption }
}

fn pbkdf2(iterations: u32) -> Kdf {
    Pbkdf2Params::hmac_sha256(iterations, b"saltsalt")
        .unwrap()
        .into()
}

fn scrypt(n: u64, r: u16, p: u16) -> Kdf {
    Kdf::Scrypt(ScryptParams {
        salt: Salt::new(b"saltsalt").unwrap(),
        cost_parameter: n,
        block_size: r,
        parallelization: p,
        key_length: None,
    })
}

pub(crate) const LABEL: &str = "ENCRYPTED PRIVATE KEY";
pub(crate) const PASSPHRASE: &str = " pâté  鍵 🔑 ";
