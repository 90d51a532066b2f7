//! `lurkt key` and `lurkt cert`.

use rcgen::{CertificateParams, KeyPair};
use serde_json::json;

use crate::support::{Authority, Site, text};

#[test]
fn a_key_is_generated_certified_changed_and_removed() {
    let (site, authority) = (Site::new(), Authority::new());
    site.ok("key generate site --type p384 --mode passive --tls12");
    site.ok("key csr site --dns a.test,b.test --dns *.c.test --out site.csr");
    let leaf = authority.sign(&site.read("site.csr"), 2100);
    site.write("backwards.pem", authority.pem() + &leaf);
    site.ok("cert install site backwards.pem");
    let expected = json!([{
        "name": "site", "type": "p384", "mode": "passive", "tls12": true, "never_leaves": false,
        "names": ["a.test", "b.test", "*.c.test"], "expires": "2100-01-01T00:00:00Z",
    }]);
    assert_eq!(site.json("key list"), expected);
    assert!(site.ok("key list").contains("a.test,b.test,*.c.test"));
    assert_eq!(site.json("key set site --tls12 false")["tls12"], false);
    site.ok("key remove site");
    assert_eq!(site.json("key list"), json!([]));
}

#[test]
fn a_key_is_imported_with_or_without_certificates() {
    let site = Site::new();
    let made = rcgen::generate_simple_self_signed(["a.test".to_owned()]).unwrap();
    site.write("key.pem", made.signing_key.serialize_pem());
    site.write("cert.pem", made.cert.pem());
    site.write("both.pem", made.cert.pem() + &site.read("key.pem"));
    assert_eq!(site.json("key import bare key.pem")["names"], json!([]));
    for line in ["two key.pem --cert cert.pem", "one both.pem"] {
        assert_eq!(
            site.json(&format!("key import {line}"))["names"],
            json!(["a.test"])
        );
    }
    site.fails("key import bad cert.pem", 3, "cert.pem");
    site.fails("key import bad absent.pem", 3, "absent.pem");
}

#[test]
#[ignore = "needs openssl"]
fn encrypted_keys_are_imported() {
    let site = Site::new();
    site.write("right", "open sesame\n");
    site.write("wrong", "open barley\n");
    for line in [
        "req -x509 -newkey rsa:2048 -subj /CN=a.test -addext subjectAltName=DNS:a.test -keyout key.pem -out cert.pem -passout file:right",
        "pkcs12 -export -inkey key.pem -in cert.pem -passin file:right -passout env:PHRASE -out both.p12",
    ] {
        let mut openssl = site.program("openssl");
        let output = openssl
            .args(line.split(' '))
            .env("PHRASE", "open sesame")
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", text(&output.stderr));
    }
    for (name, files) in [("a", "key.pem --cert cert.pem"), ("b", "both.p12")] {
        let line = format!("key import {name} {files}");
        site.fails(&line, 3, "--passphrase-file");
        site.fails(&format!("{line} --passphrase-file wrong"), 3, "passphrase");
        let key = site.json(&format!("{line} --passphrase-file right"));
        assert_eq!(key["names"], json!(["a.test"]));
    }
}

#[test]
fn mistakes_are_named() {
    let site = Site::certified();
    site.ok("key generate other --type ed25519");
    site.fails("cert install other chain.pem", 3, "CN=localhost");
    site.fails("cert install absent chain.pem", 4, "key absent");
    site.fails("key generate site --type p256", 4, "taken");
    site.fails("key generate a/b --type p256", 4, "letters");
    site.fails("key generate new --type dsa", 2, "p256");
    site.fails("key remove absent", 4, "no key");
    site.fails("key set site", 2, "--tls12");
    site.fails("key csr site --dns bücher.test", 2, "xn--");
    site.fails("key export site", 2, "export");
}

#[test]
fn a_request_replaces_only_a_request() {
    let site = Site::certified();
    site.ok("key csr site --dns a.test --out site.csr");
    site.ok("key csr site --dns b.test --out site.csr");
    site.fails(
        "key csr site --dns a.test --out ca.pem",
        8,
        "never overwritten",
    );
}

#[test]
fn an_expired_certificate_brings_a_warning() {
    let site = Site::certified();
    let request = site.ok("key csr site --dns a.test");
    site.write("old.pem", Authority::new().sign(&request, 2001));
    let output = site.run("cert install site old.pem");
    assert!(output.status.success());
    assert!(text(&output.stderr).contains("expired at 2001-01-01"));
}

#[test]
fn a_certificate_cannot_steer_the_terminal() {
    let (site, key) = (Site::new(), KeyPair::generate().unwrap());
    let mut params = CertificateParams::new(["\x1b[2J\x7f\nfake.test".to_owned()]).unwrap();
    params
        .distinguished_name
        .push(rcgen::DnType::CommonName, "\x1b[2J\u{9b}");
    site.write("cert.pem", params.self_signed(&key).unwrap().pem());
    site.write("key.pem", key.serialize_pem());
    site.ok("key generate other");
    for printed in [
        site.ok("key import site key.pem --cert cert.pem"),
        site.ok("key list"),
        site.ok("key list --json"),
        site.fails("cert install other cert.pem", 3, "cert.pem"),
    ] {
        assert!(printed.contains("[2J"), "{printed}");
        assert!(!printed.contains(['\x1b', '\x7f', '\u{9b}']), "{printed:?}");
        assert!(!printed.contains("\nfake"), "{printed:?}");
    }
}
