//! Files as the `openssl` program writes them, and the commands that errors suggest.

use std::fs;
use std::process::Command;

use lurkt_keyfile::{Found, Problem, load_certificates, load_identity, load_key};

use crate::support::*;

#[test]
#[ignore = "needs openssl"]
fn every_output_form_gives_one_key() {
    const ANY: &[&str] = &[
        "pkey -in key -text",
        "pkey -in key -outform DER",
        "pkcs8 -topk8 -nocrypt -in key -outform DER",
        "pkcs12 -in p12 -passin pass: -nodes",
    ];
    const RSA: &[&str] = &["rsa -in key -traditional"];
    const EC: &[&str] = &[
        "ec -in key -no_public",
        "ec -in key -conv_form compressed",
        "ec -in key -param_enc explicit",
        "ec -in key -param_enc explicit | openssl pkey",
        "ec -in key -no_public | openssl pkey",
    ];
    for (generate, forms) in [
        ("genrsa 2048", RSA),
        ("genrsa 3072", RSA),
        ("genrsa 4096", RSA),
        ("ecparam -genkey -name prime256v1", EC),
        ("ecparam -genkey -name secp384r1", EC),
        ("genpkey -algorithm ED25519", &[]),
    ] {
        let scratch = certified(generate);
        let expected = load_identity(&scratch.path("cert"), &scratch.path("key")).unwrap();
        assert_loads_everywhere(&expected.key);
        run(
            &scratch,
            "openssl pkcs12 -export -in cert -inkey key -passout pass: -out p12",
        );
        for form in ANY.iter().chain(forms) {
            let loaded = key(run(&scratch, &format!("openssl {form}")));
            let loaded = loaded.unwrap_or_else(|error| panic!("{form}: {error}"));
            assert_eq!(loaded.pkcs8(), expected.key.pkcs8(), "{form}");
        }
        let dump = scratch.write("dump", run(&scratch, "openssl x509 -in cert -text"));
        assert_eq!(load_certificates(&dump).unwrap(), expected.chain);
    }
}

#[test]
#[ignore = "needs openssl"]
#[cfg(feature = "curve448")]
fn ed448_matches_its_certificate() {
    let scratch = certified("genpkey -algorithm ED448");
    let loaded = load_identity(&scratch.path("cert"), &scratch.path("key")).unwrap();
    assert_eq!(
        loaded.key.pkcs8(),
        run(&scratch, "openssl pkey -in key -outform DER")
    );
}

#[test]
#[ignore = "needs openssl"]
fn unsupported_keys_are_named() {
    let scratch = Scratch::new();
    let refusal = |command| problem(key(run(&scratch, &format!("openssl {command}"))));
    for (command, name) in [
        ("genrsa 1024", "RSA-1024"),
        (
            "genrsa -3 2048",
            "RSA with a public exponent below 65537 or above 33 bits",
        ),
        ("genrsa -primes 3 2048", "RSA with more than two primes"),
        ("ecparam -genkey -name secp256k1", "secp256k1"),
        ("ecparam -genkey -name secp521r1", "P-521"),
        ("genpkey -algorithm X25519", "X25519"),
        ("dsaparam -genkey 1024", "DSA"),
        (
            "dsaparam -genkey -noout 1024 | openssl pkey -traditional",
            "DSA",
        ),
    ] {
        assert_eq!(refusal(command), Problem::UnsupportedKey(name.into()));
    }
    assert_eq!(refusal("genpkey -algorithm RSA-PSS"), Problem::RsaPssOnly);
    assert_eq!(
        refusal("ecparam -genkey -name secp256k1 -param_enc explicit"),
        Problem::ExplicitCurve
    );
}

#[test]
#[ignore = "needs openssl"]
fn suggested_commands_work() {
    let scratch = certified("ecparam -genkey -name prime256v1");
    let expected = load_identity(&scratch.path("cert"), &scratch.path("key")).unwrap();
    let (name, fixed) = ("it's a file", scratch.path("it's a file.new"));
    let make = |command| scratch.write(name, run(&scratch, &format!("openssl {command}")));
    let follow = |message: String, extra| {
        let _ = fs::remove_file(&fixed);
        run(
            &scratch,
            &format!("{} {extra}", message.split('`').nth(1).unwrap()),
        );
    };

    const PASS: &str = "-passin pass:secret";
    for (command, refusal, extra) in [
        (
            "pkcs8 -topk8 -in key -passout pass:secret",
            Problem::Encrypted,
            PASS,
        ),
        (
            "pkcs8 -topk8 -in key -passout pass:secret -outform DER",
            Problem::Encrypted,
            PASS,
        ),
        (
            "ec -in key -aes128 -passout pass:secret",
            Problem::EncryptedPem,
            PASS,
        ),
        (
            "pkcs12 -export -in cert -inkey key -passout pass:secret",
            Problem::NoKey(Found::Pkcs12),
            PASS,
        ),
        ("base64 -A -in key", Problem::NoKey(Found::Base64Pem), ""),
        ("base64 -in key", Problem::NoKey(Found::Base64Pem), ""),
    ] {
        let error = load_key(&make(command)).unwrap_err();
        assert_eq!(*error.problem(), refusal);
        follow(error.to_string(), extra);
        assert_eq!(
            load_key(&fixed).unwrap().pkcs8(),
            expected.key.pkcs8(),
            "{command}"
        );
    }
    for command in [
        "crl2pkcs7 -nocrl -certfile cert",
        "crl2pkcs7 -nocrl -certfile cert -outform DER",
    ] {
        follow(
            load_certificates(&make(command)).unwrap_err().to_string(),
            "",
        );
        assert_eq!(load_certificates(&fixed).unwrap(), expected.chain);
    }
}

#[test]
#[ignore = "needs openssl"]
fn leaves_that_cannot_be_served() {
    let load = |scratch: &Scratch| load_identity(&scratch.path("cert"), &scratch.path("key"));
    for form in ["-conv_form compressed", "-param_enc explicit"] {
        let scratch = certified(&format!(
            "ecparam -genkey -name prime256v1 | openssl ec {form}"
        ));
        assert_eq!(problem(load(&scratch)), Problem::LeafKeyEncoding);
    }

    // OpenSSL 3.2 and later write version 1 only when told to.
    let scratch = certified("genpkey -algorithm ED25519");
    run(
        &scratch,
        "openssl req -new -x509v1 -config /dev/null -key key -subj /CN=old -out cert \
         || openssl req -new -key key -subj /CN=old | openssl x509 -req -signkey key -out cert",
    );
    assert_eq!(problem(load(&scratch)), Problem::LeafVersion);
}

/// A directory with the files `key` and `cert`.
pub(crate) fn certified(generate: &str) -> Scratch {
    let scratch = Scratch::new();
    run(&scratch, &format!("openssl {generate} > key"));
    run(
        &scratch,
        "openssl req -x509 -key key -subj /CN=localhost -out cert",
    );
    scratch
}

#[track_caller]
pub(crate) fn run(scratch: &Scratch, script: &str) -> Vec<u8> {
    let output = Command::new("sh")
        .args(["-c", script])
        .current_dir(scratch.0.path())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{script}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}
