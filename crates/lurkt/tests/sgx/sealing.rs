//! Keys that are stored sealed.

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use lurkt::{Key, KeyKind, Mode, Refusal};
use lurkt_proto::{
    Request,
    admin::{Admin, KeySource},
};
use lurkt_testkit::{Authority, KINDS, TestHost, enclave::usual};
use tempfile::TempDir;

use crate::{
    raw::Raw,
    support::{NAME, assert_fails, assert_serves, generated, on, open},
};

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_generated_key_is_the_same_on_the_next_start() {
    for kind in [KeyKind::P256, KeyKind::P384, KeyKind::Ed25519] {
        let ((_folder, file), key) = (place(), Key::generate(kind, [NAME]));
        let start = |key: &Key| on(usual()).key(key.clone()).start().unwrap();
        let sealed = key.clone().sealed(&file);
        let (first, blob) = (start(&sealed), fs::read(&file).unwrap());
        let second = start(&sealed);
        assert_eq!(second.keys()[0].spki, first.keys()[0].spki);
        assert_ne!(start(&key).keys()[0].spki, first.keys()[0].spki);
        assert_eq!(fs::read(&file).unwrap(), blob);
        assert_serves(&second);
    }
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn an_imported_key_needs_its_file_only_once() {
    for kind in KINDS {
        let ((_folder, file), identity) = (place(), Authority::shared().issue(kind, &[NAME]));
        let start = || on(usual()).key(identity.key().sealed(&file)).start();
        let first = start().unwrap().keys();
        fs::remove_file(&identity.key_path).unwrap();
        let second = start().unwrap();
        assert_eq!(second.keys(), first);
        assert_serves(&second);
        fs::remove_file(&file).unwrap();
        assert_fails(start(), identity.key_path.display());
    }
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_sealed_key_is_not_taken_for_another() {
    let (_folder, file) = place();
    open(usual(), &file).unwrap();
    let start = |key: Key| on(usual()).key(key.sealed(&file)).start();
    assert_fails(
        start(Key::generate(KeyKind::P384, [NAME])),
        "it is of type p256, not p384",
    );
    let other = Authority::shared().issue(KeyKind::P256, &[NAME]);
    assert_fails(start(other.key()), other.cert_path.display());
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn the_mode_cannot_be_changed() {
    let modes = [Mode::Active, Mode::Passive, Mode::Keyless];
    for sealed in modes {
        let (_folder, file) = place();
        let start = |mode| {
            on(usual())
                .key(generated().mode(mode).sealed(&file))
                .start()
        };
        start(sealed).unwrap();
        for mode in modes.into_iter().filter(|mode| *mode != sealed) {
            assert_fails(start(mode), format!("it was not sealed in {mode} mode"));
        }
        assert_eq!(start(sealed).unwrap().keys()[0].mode, sealed);
    }
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn no_blob_opens_with_a_bit_flipped_or_its_length_changed() {
    let (_folder, file) = place();
    open(usual(), &file).unwrap();
    let (blob, enclave) = (fs::read(&file).unwrap(), Raw::new().started());
    let add = |blob: &[u8]| {
        enclave.call(&Request::Admin(Admin::AddKey {
            tls12: false,
            name: "key",
            mode: Mode::Active,
            source: KeySource::Sealed(blob),
            chain: Vec::new(),
        }))
    };
    for damaged in damage(&blob, 1) {
        let refusal = add(&damaged).unwrap_err();
        assert!(
            matches!(refusal, Refusal::BadSeal | Refusal::SealedByNewer),
            "{refusal}"
        );
    }
    let with_format = |format| [&blob[..12], &[format], &blob[13..]].concat();
    assert_eq!(add(&with_format(0)).unwrap_err(), Refusal::BadSeal);
    assert_eq!(add(&with_format(2)).unwrap_err(), Refusal::SealedByNewer);
    add(&with_format(1)).unwrap();
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_damaged_file_is_an_error_and_is_left_untouched() {
    let (folder, file) = place();
    let (key, blob) = (open(usual(), &file).unwrap(), fs::read(&file).unwrap());
    for damaged in damage(&blob, 7) {
        fs::write(&file, &damaged).unwrap();
        assert_fails(
            open(usual(), &file),
            format!("(sealed in {})", file.display()),
        );
        assert_eq!(fs::read(&file).unwrap(), damaged);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    fs::write(&file, blob).unwrap();
    assert_eq!(open(usual(), &file).unwrap(), key);
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_blob_shows_no_part_of_its_key_and_no_two_are_alike() {
    let identity = Authority::shared().issue(KeyKind::Rsa2048, &[NAME]);
    let seal = || {
        let (_folder, file) = place();
        on(usual())
            .key(identity.key().sealed(&file))
            .start()
            .unwrap();
        fs::read(file).unwrap()
    };
    let share = |a: &[u8], b: &[u8]| {
        a.windows(8)
            .any(|part| b.windows(8).any(|other| other == part))
    };
    let blob = seal();
    let body = &blob[blob.len() - identity.pkcs8.len()..];
    assert!(!share(&blob, &identity.pkcs8));
    assert!(share(
        &[&blob, &identity.pkcs8[700..708]].concat(),
        &identity.pkcs8
    ));
    assert!(!share(body, &seal()));
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn only_its_owner_can_read_the_file() {
    let (_folder, file) = place();
    open(usual(), &file).unwrap();
    assert_eq!(
        fs::metadata(file).unwrap().permissions().mode() & 0o7777,
        0o600
    );
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_key_that_cannot_be_stored_is_not_served() {
    let file = place().1;
    assert_fails(open(usual(), &file), file.display());
}

#[test]
fn other_hosts_neither_seal_nor_unseal() {
    for host in [TestHost::InProcess, TestHost::Ring, TestHost::Isolated] {
        let (_folder, file) = place();
        let start = || host.builder().key(generated().sealed(&file)).start();
        assert_fails(start(), Refusal::NoSealing);
        assert!(!file.exists());
        let blob = b"lurkt-sealed\x01\0\0";
        fs::write(&file, blob).unwrap();
        assert_fails(start(), Refusal::NoSealing);
        assert_eq!(fs::read(&file).unwrap(), blob);
    }
}

fn place() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("key.sealed");
    (folder, file)
}

/// The blob with each `step`th bit flipped, cut at each byte, and with a byte more.
fn damage(blob: &[u8], step: usize) -> impl Iterator<Item = Vec<u8>> {
    let flipped = (0..8 * blob.len()).step_by(step).map(|bit| {
        let mut blob = blob.to_vec();
        blob[bit / 8] ^= 1 << (bit % 8);
        blob
    });
    let cut = (0..blob.len()).map(|len| blob[..len].to_vec());
    flipped.chain(cut).chain([[blob, &[0]].concat()])
}
