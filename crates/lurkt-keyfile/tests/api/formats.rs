//! Every accepted form of a key gives the same result.

use der::{Decode, Encode};
use pkcs8::PrivateKeyInfoRef;
use rcgen::PublicKeyData;
use sec1::{EcParameters, EcPrivateKey};

use crate::support::*;

#[test]
fn pkcs8_of_every_kind() {
    for (pair, kind) in KEYS.iter().zip(["Rsa2048", "P256", "P384", "Ed25519"]) {
        let loaded = key(pair.serialize_pem()).unwrap();
        assert_eq!(format!("{loaded:?}"), format!("PrivateKey({kind})"));
        assert_eq!(loaded.spki(), pair.subject_public_key_info());
        assert_loads_everywhere(&loaded);
        assert_eq!(key(pair.serialize_der()).unwrap().pkcs8(), loaded.pkcs8());
        assert_eq!(key(loaded.pkcs8()).unwrap().pkcs8(), loaded.pkcs8());
    }
}

#[test]
fn pkcs1_under_any_label_and_repeated() {
    let expected = key(KEYS[0].serialize_der()).unwrap();
    let info = PrivateKeyInfoRef::from_der(expected.pkcs8()).unwrap();
    let der = info.private_key.as_bytes();
    for file in [
        der.to_vec(),
        pem("RSA PRIVATE KEY", der).into(),
        pem("PRIVATE KEY", der).into(),
        (pem("RSA PRIVATE KEY", der) + &KEYS[0].serialize_pem()).into(),
    ] {
        assert_eq!(key(file).unwrap().pkcs8(), expected.pkcs8());
    }
}

#[test]
fn sec1_with_any_public_half() {
    for pair in &KEYS[1..3] {
        let expected = key(pair.serialize_der()).unwrap();
        let info = PrivateKeyInfoRef::from_der(expected.pkcs8()).unwrap();
        let inner = EcPrivateKey::from_der(info.private_key.as_bytes()).unwrap();
        let point = inner.public_key.unwrap();
        let mut compressed = point[..=point.len() / 2].to_vec();
        compressed[0] = 2 | (point[point.len() - 1] & 1);
        let curve = info.algorithm.parameters_oid().unwrap();

        for public_key in [Some(point), Some(&compressed[..]), None] {
            let parameters = Some(EcParameters::NamedCurve(curve));
            let der = EcPrivateKey {
                parameters,
                public_key,
                ..inner
            }
            .to_der()
            .unwrap();
            let text =
                pem("EC PARAMETERS", &curve.to_der().unwrap()) + &pem("EC PRIVATE KEY", &der);
            assert_eq!(key(der).unwrap().pkcs8(), expected.pkcs8());
            assert_eq!(key(text).unwrap().pkcs8(), expected.pkcs8());
        }
    }
}

#[test]
fn ed25519_in_all_three_layouts() {
    let expected = key(KEYS[3].serialize_der()).unwrap();
    let v2 = expected.pkcs8();
    let v1 = PrivateKeyInfoRef {
        public_key: None,
        ..PrivateKeyInfoRef::from_der(v2).unwrap()
    };
    let old_ring = [b"\x30\x53", &v2[2..48], b"\xa1\x23\x03", &v2[49..]].concat();
    assert_eq!(key(v1.to_der().unwrap()).unwrap().pkcs8(), v2);
    assert_eq!(key(old_ring).unwrap().pkcs8(), v2);
}

#[test]
fn ed448_needs_its_feature() {
    let der = [
        &b"\x30\x47\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x71\x04\x3b\x04\x39"[..],
        &[7; 57],
    ]
    .concat();
    if cfg!(feature = "curve448") {
        assert_eq!(key(&der).unwrap().pkcs8(), der);
    } else {
        assert!(key(&der).unwrap_err().to_string().contains("`curve448`"));
    }
}

#[test]
fn text_as_editors_leave_it() {
    let certificate = self_signed(&KEYS[1]);
    let expected = key(KEYS[1].serialize_der()).unwrap();
    let (private, public) = (
        pem("PRIVATE KEY", expected.pkcs8()),
        pem("CERTIFICATE", certificate.der()),
    );
    let text = format!("{private}{public}");
    let commented = KEYS[2].serialize_pem().replace('\n', "\n# ");
    let files: [Vec<u8>; _] = [
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        text.replace('\n', " ").into(),
        text.replace('\n', "").into(),
        text.replace('\n', "\n\n").into(),
        format!("\u{feff}{private}\u{feff}{public}\0").into(),
        format!("tls: |\n    {}", text.replace('\n', " \t\n    ")).into(),
        format!("tls: \"{}\"", text.replace('\n', "\\r\\n")).into(),
        format!("0 s:CN = localhost\nBag Attributes\n    localKeyID: 01\n{text}---\n").into(),
        format!("# {commented}\n{text}").into(),
        [b"friendlyName: caf\xe9\n", text.as_bytes()].concat(),
        utf16(&text, u16::to_le_bytes),
        utf16(&text, u16::to_be_bytes),
        [expected.pkcs8(), certificate.der(), b"\r\n"].concat(),
    ];
    for (index, file) in files.iter().enumerate() {
        let loaded = identity(file).unwrap_or_else(|error| panic!("file {index}: {error}"));
        assert_eq!(loaded.key.pkcs8(), expected.pkcs8());
        assert_eq!(loaded.chain, [certificate.der().to_vec()]);
    }
}
