//! Each file that cannot be used gets its own error.

use lurkt_keyfile::{Found, MAX_FILE_SIZE, PemFault, Problem, load_identity, load_key};
use rcgen::{CertificateParams, CustomExtension, KeyPair};

use crate::support::*;

#[test]
fn files_that_cannot_be_read() {
    let scratch = Scratch::new();
    assert_eq!(problem(load_key(&scratch.path("absent"))), Problem::Missing);
    assert_eq!(problem(load_key(scratch.0.path())), Problem::Directory);
    assert_eq!(problem(key("")), Problem::Empty);
    assert_eq!(problem(key("\u{feff} \r\n")), Problem::Empty);
    #[cfg(unix)]
    {
        let below_a_file = scratch.write("file", "").join("key");
        assert!(matches!(
            problem(load_key(&below_a_file)),
            Problem::Unreadable(_)
        ));
    }
}

#[test]
fn the_size_limit_is_exact() {
    let mut file = KEYS[1].serialize_pem().into_bytes();
    file.resize(MAX_FILE_SIZE, b' ');
    key(&file).unwrap();
    file.push(b' ');
    assert_eq!(problem(key(&file)), Problem::TooLarge);
}

#[test]
fn the_wrong_kind_of_file() {
    let request = CertificateParams::default()
        .serialize_request(&KEYS[1])
        .unwrap();
    for (file, found) in [
        (self_signed(&KEYS[1]).pem(), Found::Certificate),
        (KEYS[1].public_key_pem(), Found::PublicKey),
        (request.pem().unwrap(), Found::Request),
        (
            pem("OPENSSH PRIVATE KEY", b"openssh-key-v1\0"),
            Found::SshKey,
        ),
        ("ssh-ed25519 AAAA".into(), Found::SshKey),
        (pem("DH PARAMETERS", b"0"), Found::Parameters),
        ("<html>404</html>".into(), Found::Unknown),
    ] {
        assert_eq!(problem(key(file)), Problem::NoKey(found));
    }
    assert_eq!(
        problem(identity(KEYS[1].serialize_pem())),
        Problem::NoCertificate(Found::PrivateKey)
    );
}

#[test]
fn keys_that_cannot_be_used() {
    let p521 = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P521_SHA512).unwrap();
    assert_eq!(
        problem(key(p521.serialize_pem())),
        Problem::UnsupportedKey("P-521".into())
    );
    assert_eq!(
        problem(key(KEYS[1].serialize_pem() + &KEYS[2].serialize_pem())),
        Problem::SeveralKeys
    );
}

#[test]
fn files_that_do_not_go_together() {
    let scratch = Scratch::new();
    let cert = scratch.write("cert", self_signed(&KEYS[1]).pem());
    let right = scratch.write("right", KEYS[1].serialize_pem());
    let wrong = scratch.write("wrong", KEYS[2].serialize_pem());
    load_identity(&cert, &right).unwrap();
    assert_eq!(
        problem(load_identity(&right, &cert)),
        Problem::Swapped { other: right }
    );
    let mismatch = problem(load_identity(&cert, &wrong));
    assert!(matches!(mismatch, Problem::KeyMismatch { key, .. } if key == Some(wrong)));
}

#[test]
fn a_leaf_that_rustls_refuses() {
    let mut extension = CustomExtension::from_oid_content(&[1, 2, 3, 4], vec![5, 0]);
    extension.set_criticality(true);
    let mut params = CertificateParams::default();
    params.custom_extensions.push(extension);
    let file = KEYS[1].serialize_pem() + &params.self_signed(&KEYS[1]).unwrap().pem();
    assert!(matches!(problem(identity(file)), Problem::UnusableLeaf(_)));
}

#[test]
fn a_damaged_issuer_is_not_skipped() {
    let [leaf, ca] = ["leaf", "ca"].map(Party::new);
    let good = leaf.key.serialize_pem() + &leaf.signed_by(&ca).pem();
    let issuer = ca.signed_by(&ca);
    let text = issuer.pem();
    let first = good.lines().count() + 1;
    let last = first + text.lines().count() - 2;
    for (tail, line, fault) in [
        (text[..8].into(), first, PemFault::Marker),
        (
            text.replace("-----", "\u{2014}\u{2013}"),
            first,
            PemFault::Marker,
        ),
        (text[..200].into(), first, PemFault::NoEnd),
        (text[..200].to_owned() + &text, first, PemFault::NoEnd),
        (
            text.split_once('\n').unwrap().1.into(),
            last,
            PemFault::NoBegin,
        ),
        (text.replacen("MI", "M*", 1), first, PemFault::Base64),
        (
            pem("CERTIFICATE", &issuer.der()[..99]),
            first,
            PemFault::Content,
        ),
    ] {
        let file = good.clone() + &tail;
        for file in [file.replace("\r\n", "\n").replace('\n', "\r\n"), file] {
            assert_eq!(problem(identity(file)), Problem::DamagedPem { line, fault });
        }
    }
    for parts in [
        [good.as_bytes(), issuer.der()],
        [issuer.der(), good.as_bytes()],
        [good.as_bytes(), &utf16(&text, u16::to_le_bytes)],
        [&utf16(&good, u16::to_le_bytes), text.as_bytes()],
    ] {
        assert_eq!(problem(identity(parts.concat())), Problem::MixedEncodings);
    }
    let bundled = identity(good + &pem("PKCS7", b"0"));
    assert_eq!(
        problem(bundled),
        Problem::WrappedCertificates(Found::Pkcs7 { pem: true })
    );
}

#[test]
fn commands_quote_the_path() {
    let file = KEYS[0]
        .serialize_pem()
        .replacen('\n', "\nProc-Type: 4,ENCRYPTED\n", 1);
    let error = load_key(&Scratch::new().write("it's $my key", file)).unwrap_err();
    assert_eq!(*error.problem(), Problem::EncryptedPem);
    assert!(
        error.to_string().contains(r"it'\''s $my key' -out '"),
        "{error}"
    );
}
