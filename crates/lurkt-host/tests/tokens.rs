//! Tokens in this process, where a test can take their sessions away.

#![cfg(feature = "pkcs11")]

use std::{fs, process::Command};

use cryptoki::{
    context::Pkcs11,
    object::{Attribute, AttributeType, ObjectClass},
};
use lurkt_crypto::{Backend, Signing};
use lurkt_host::tokens::{Token, Tokens};
use lurkt_proto::{KeyKind, Refusal};

/// SoftHSM reads its configuration once in a process, so this is the file's only test.
#[test]
#[ignore = "needs softhsm2"]
fn a_token_keeps_its_keys_and_outlives_its_sessions() {
    let dir = tempfile::tempdir().unwrap();
    let (config, pin_file) = (dir.path().join("conf"), dir.path().join("pin"));
    let text = format!("directories.tokendir = {}", dir.path().display());
    fs::write(&config, text).unwrap();
    #[allow(unsafe_code, reason = "the module's only setting")]
    // SAFETY: no other thread is running a test.
    unsafe {
        std::env::set_var("SOFTHSM2_CONF", &config)
    };
    let init = "--init-token --free --label t --so-pin officer --pin right".split(' ');
    let made = Command::new("softhsm2-util").args(init).output().unwrap();
    assert!(made.status.success());
    let token = Token {
        module: MODULE.into(),
        label: "t".into(),
        pin_file: pin_file.clone(),
        tenant: "a".into(),
    };
    let tokens = Tokens::new(&[token]).unwrap();
    fs::write(&pin_file, "right").unwrap();
    tokens.log_in().unwrap();
    let crypto = tokens.attach(Backend::aws_lc_rs());

    // Batches that would fill the vectors of the multi-buffer backend, in every scheme.
    let keys = [KeyKind::P256, KeyKind::Rsa2048].map(|kind| {
        let uri = format!("pkcs11:token=t;object={kind}");
        let key = crypto.load_from_token("a", &uri, Some(kind)).unwrap();
        for &scheme in kind.schemes() {
            let (key, message) = (&key, &b"message"[..]);
            let signed = crypto.sign(
                &[Signing {
                    key,
                    scheme,
                    message,
                }; 8],
            );
            assert_eq!(signed.iter().flatten().count(), 8);
        }
        key
    });
    let sign = || keys[0].sign(KeyKind::P256.x509_scheme(), b"message");

    let module = Pkcs11::new(MODULE).unwrap();
    let slot = module.get_slots_with_initialized_token().unwrap()[0];
    let session = module.open_ro_session(slot).unwrap();
    let private = session.find_objects(&[Attribute::Class(ObjectClass::PRIVATE_KEY)]);
    assert_eq!(private.as_ref().unwrap().len(), 2);
    for key in private.unwrap() {
        let asked = [
            AttributeType::AlwaysSensitive,
            AttributeType::NeverExtractable,
        ];
        assert_eq!(
            session.get_attributes(key, &asked).unwrap(),
            [
                Attribute::AlwaysSensitive(true),
                Attribute::NeverExtractable(true)
            ]
        );
    }

    session.logout().unwrap();
    sign().unwrap();

    // SoftHSM raises this flag at a wrong PIN, and lowers it at the right one.
    let tried_wrong = || module.get_token_info(slot).unwrap().user_pin_count_low();
    session.logout().unwrap();
    fs::write(&pin_file, "wrong").unwrap();
    assert_eq!((sign(), tried_wrong()), (Err(Refusal::Token), true));
    fs::write(&pin_file, "\u{feff}right\r\n").unwrap();
    assert!(sign().is_ok() && !tried_wrong());
    session.logout().unwrap();
    fs::write(&pin_file, "wrong").unwrap();
    assert_eq!((sign(), tried_wrong()), (Err(Refusal::Token), false));

    // As when a token is reset: every session and handle is gone.
    fs::write(&pin_file, "right").unwrap();
    sign().unwrap();
    drop(session);
    module.clone().finalize().unwrap();
    sign().unwrap();
}

const MODULE: &str = "/usr/lib/softhsm/libsofthsm2.so";
