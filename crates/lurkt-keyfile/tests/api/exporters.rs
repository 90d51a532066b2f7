//! Encrypted files as `openssl` and `keytool` write them, and the commands that errors suggest.

use lurkt_keyfile::{Found, Problem, load_bundle, load_certificates, load_identity};

use crate::encrypted::{PASSPHRASE, bundle};
use crate::openssl::{certified, run};
use crate::support::*;

#[test]
#[ignore = "needs openssl"]
fn openssl_pkcs8() {
    let scratch = certified(P256);
    let expected = load_identity(&scratch.path("cert"), &scratch.path("key")).unwrap();
    for options in [
        "",
        "-outform DER",
        "-v2 des3 -v2prf hmacWithSHA1",
        "-v2 aes128 -v2prf hmacWithSHA512-224",
        "-v2 aes192 -v2prf hmacWithSHA512-256",
        "-scrypt -scrypt_N 1024",
        "-v1 PBE-SHA1-3DES",
        "-v1 PBE-SHA1-2DES -outform DER",
        "-v1 PBE-SHA1-RC2-40",
        "-v1 PBE-SHA1-RC2-128",
        "-v1 PBE-SHA1-RC4-40",
        "-v1 PBE-SHA1-RC4-128",
    ] {
        for passphrase in ["", PASSPHRASE] {
            let command = format!(
                "openssl pkcs8 -topk8 {LEGACY} -in key {options} -passout 'pass:{passphrase}'"
            );
            let file = run(&scratch, &command);
            let loaded = bundle(&file, Some(passphrase)).expect(&command);
            assert_eq!(loaded.key.pkcs8(), expected.key.pkcs8());
            assert_eq!(
                problem(bundle(&file, Some("wrong"))),
                Problem::WrongPassphrase(Found::PrivateKey)
            );
        }
    }
}

#[test]
#[ignore = "needs openssl"]
fn openssl_pkcs12() {
    let [leaf, middle, root] = ["leaf", "middle", "root"].map(Party::new);
    let chain = [
        root.signed_by(&root),
        leaf.signed_by(&middle),
        middle.signed_by(&root),
    ];
    let scratch = Scratch::new();
    let expected = load_identity(
        &scratch.write("cert", chain.map(|one| one.pem()).concat()),
        &scratch.write("key", leaf.key.serialize_pem()),
    )
    .unwrap();
    let export = |options: &str, passphrase: &str| {
        run(
            &scratch,
            &format!("openssl pkcs12 -export -inkey key {options} -passout 'pass:{passphrase}'"),
        )
    };
    for options in [
        "",
        "-legacy",
        // The algorithms and attributes of a Windows export.
        "-legacy -descert -iter 2000 -LMK -keyex -CSP provider -name site",
        "-macalg sha224",
        "-macalg sha384 -noiter -nomaciter",
        "-macalg sha512",
        "-nomac",
        "-nomac -legacy -certpbe PBE-SHA1-RC2-40",
        "-keypbe NONE -certpbe NONE",
        "-keypbe NONE -certpbe NONE -nomac",
    ] {
        for passphrase in [None, Some(PASSPHRASE)] {
            let file = export(
                &format!("-in cert {options}"),
                passphrase.unwrap_or_default(),
            );
            let loaded = bundle(file, passphrase).expect(options);
            assert_eq!(loaded.key.pkcs8(), expected.key.pkcs8());
            assert_eq!(loaded.chain, expected.chain);
        }
    }
    assert!(
        bundle(export("-nocerts", ""), None)
            .unwrap()
            .chain
            .is_empty()
    );
    let no_key = bundle(export("-nokeys -in cert", ""), None);
    assert_eq!(problem(no_key), Problem::NoKey(Found::Certificate));
    // What OpenSSL 1.0 made of "é": a character for each byte.
    bundle(export("-legacy -in cert", "\u{c3}\u{a9}"), Some("é")).unwrap();
}

#[test]
#[ignore = "needs openssl"]
fn suggested_conversions_work() {
    let scratch = certified(P256);
    for (command, found, extra) in [
        ("pkcs8 -topk8 -in key -v1 PBE-MD5-DES", "single DES", ""),
        (
            "pkcs8 -topk8 -in key -v2 camellia256 -outform DER",
            "Camellia",
            "",
        ),
        ("pkcs12 -export -in cert -inkey key -macalg md5", "MD5", ""),
        (
            "pkcs12 -export -in cert -inkey key -certpbe PBE-SHA1-DES",
            "single DES",
            "",
        ),
        ("ec -in key -aes128", "Proc-Type", "-aes256"),
    ] {
        run(
            &scratch,
            &format!("openssl {command} {LEGACY} -passout pass:secret -out old"),
        );
        let load = |name| load_bundle(&scratch.path(name), Some(b"secret"));
        let message = load("old").unwrap_err().to_string();
        assert!(message.contains(found), "{message}");
        let fix = message.split('`').nth(1).unwrap();
        run(
            &scratch,
            &format!("{fix} {extra} -passin pass:secret -passout pass:secret"),
        );
        load("old.new").unwrap();
    }
}

#[test]
#[ignore = "needs keytool"]
fn keytool_pkcs12() {
    for (key, options) in [
        ("RSA -keysize 2048", ""),
        ("EC", "-J-Dkeystore.pkcs12.legacy"),
    ] {
        let scratch = Scratch::new();
        let keytool = |command: &str| {
            run(
                &scratch,
                &format!(
                    "keytool {command} {options} -keystore store -storetype PKCS12 -storepass 'se cret'"
                ),
            )
        };
        let load = || load_bundle(&scratch.path("store"), Some(b"se cret"));
        keytool(&format!(
            "-genkeypair -alias site -dname CN=site -keyalg {key}"
        ));
        keytool("-genseckey -alias other -keyalg AES -keysize 128");
        let cert = scratch.write("cert", keytool("-exportcert -alias site"));
        let loaded = load().unwrap();
        assert_eq!(loaded.chain, load_certificates(&cert).unwrap());
        assert_loads_everywhere(&loaded.key);

        keytool("-genkeypair -alias second -dname CN=second -keyalg EC");
        assert_eq!(problem(load()), Problem::SeveralKeys);
    }
}

const P256: &str = "ecparam -genkey -name prime256v1";
const LEGACY: &str = "-provider default -provider legacy";
