//! Sealing to a TPM, and changing what seals a state.

#![cfg(target_os = "linux")]

use std::{fs, path::Path};

use lurkt::link::PublicKey;
use lurkt_server::{Error, Host, Meta, Options, Protect, Sealing, Server, init, reseal};
use tempfile::TempDir;

#[test]
fn a_resealed_state_opens_in_the_new_way_only() {
    let dir = state(&Protect::Nothing);
    let service = Meta::read(&dir).unwrap().service;
    let (one, two) = (passphrase("one"), passphrase("two"));
    let unsealed = read(&dir, "state.toml");
    reseal(&dir, &Protect::Nothing, &one).unwrap();
    assert!(matches!(
        open(&dir, &Protect::Nothing),
        Err(Error::WrongSealing { .. })
    ));
    reseal(&dir, &one, &two).unwrap();
    assert!(matches!(open(&dir, &one), Err(Error::WrongPassphrase)));
    open(&dir, &two).unwrap();

    // The root has changed, not just what the folder says about it.
    let sealed = read(&dir, "state.toml");
    write(&dir, "state.toml", &unsealed);
    assert!(matches!(
        open(&dir, &Protect::Nothing),
        Err(Error::Damaged { .. })
    ));
    write(&dir, "state.toml", &sealed);

    reseal(&dir, &two, &Protect::Nothing).unwrap();
    open(&dir, &Protect::Nothing).unwrap();
    assert_eq!(Meta::read(&dir).unwrap().service, service);
}

#[test]
fn a_reseal_that_is_refused_changes_nothing() {
    let right = passphrase("right");
    let dir = state(&right);
    let before = files(&dir);
    let refusal = |old: &Protect, new: &Protect| reseal(&dir, old, new).unwrap_err();
    assert!(matches!(
        refusal(&passphrase("wrong"), &Protect::Nothing),
        Error::WrongPassphrase
    ));
    assert!(matches!(
        refusal(&Protect::Nothing, &right),
        Error::WrongSealing { .. }
    ));
    assert!(matches!(
        refusal(&right, &passphrase("")),
        Error::Options(_)
    ));
    assert!(matches!(
        refusal(&right, &tpm("nowhere", "7")),
        Error::TpmSeal(_) | Error::NoTpmFeature
    ));
    assert_eq!(files(&dir), before);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn no_state_moves_into_or_out_of_an_enclave() {
    let dir = state(&Protect::Nothing);
    let enclave = Protect::Enclave(lurkt::Enclave::simulation(dir.path().join("absent.so")));
    let error = reseal(&dir, &Protect::Nothing, &enclave).unwrap_err();
    assert!(error.to_string().contains("into or out of an enclave"));
    edit(&dir, "nothing", "enclave");
    let before = files(&dir);
    for old in [enclave, Protect::Nothing] {
        let error = reseal(&dir, &old, &Protect::Nothing).unwrap_err();
        assert!(error.to_string().contains("into or out of an enclave"));
    }
    assert_eq!(files(&dir), before);
}

/// Lays out the folder as each step of a reseal leaves it.
#[test]
fn after_a_crash_the_state_opens_as_it_says_and_is_tidied() {
    let (old, new) = (passphrase("old"), Protect::Nothing);
    let dir = state(&old);
    let before = files(&dir);
    reseal(&dir, &old, &new).unwrap();
    let after = files(&dir);
    let (root, meta) = (&read(&dir, "root")[..], &read(&dir, "state.toml")[..]);
    for (written, protect, settled) in [
        (vec![("root.reseal", &root[..9])], &old, &before),
        (
            vec![("root.reseal", root), ("state.toml.reseal", meta)],
            &old,
            &before,
        ),
        (
            vec![("root", root), ("state.toml.reseal", meta)],
            &new,
            &after,
        ),
    ] {
        for (name, bytes) in &before {
            write(&dir, name, bytes);
        }
        for (name, bytes) in written {
            write(&dir, name, bytes);
        }
        assert_eq!(Meta::read(&dir).unwrap().sealing, protect.sealing());
        open(&dir, protect).unwrap();
        assert_eq!(&files(&dir), settled);
    }
}

#[cfg(not(feature = "tpm"))]
#[test]
fn a_build_without_the_feature_says_so_and_still_describes_the_state() {
    let dir = state(&Protect::Nothing);
    let tcti = format!("device:{}/absent", dir.path().display());
    let (protect, new) = (tpm(&tcti, "7"), dir.path().join("new"));
    assert!(matches!(
        init(&new, &protect, OPERATOR),
        Err(Error::NoTpmFeature)
    ));
    assert!(!new.exists());
    let table = format!("tpm = {{ tcti = {tcti:?}, pcrs = \"7\", sealed = \"00\" }}");
    edit(&dir, "\"nothing\"", &format!("\"tpm\"\n{table}"));
    let meta = Meta::read(&dir).unwrap();
    assert_eq!(meta.sealing, Sealing::Tpm);
    assert_eq!(meta.to_string(), "sealed to a TPM and its PCRs 7");
    assert!(matches!(open(&dir, &protect), Err(Error::NoTpmFeature)));
}

#[cfg(feature = "tpm")]
#[test]
#[ignore = "needs swtpm"]
fn a_state_opens_only_on_its_tpm_with_its_pcrs() {
    let (mut chip, other) = (lurkt_testkit::Swtpm::start(), lurkt_testkit::Swtpm::start());
    let (sealed, loose) = (tpm(&chip.tcti(), "0,7"), tpm(&chip.tcti(), "0"));
    let dir = state(&sealed);
    let refused = |protect: &Protect, cause: &str| {
        let error = open(&dir, protect).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    };
    let meta = Meta::read(&dir).unwrap();
    assert_eq!(meta.sealing, Sealing::Tpm);
    assert_eq!(meta.tpm(), Some((&*chip.tcti(), "0,7".parse().unwrap())));
    chip.extend(8);
    open(&dir, &sealed).unwrap();
    refused(&Protect::Nothing, "is sealed to a TPM");
    refused(&tpm(&other.tcti(), "0,7"), "another TPM sealed it");
    refused(&loose, "other PCRs");

    chip.extend(7);
    refused(&sealed, "PCR 7 changed");
    assert!(matches!(
        reseal(&dir, &sealed, &loose),
        Err(Error::TpmUnseal(_))
    ));
    edit(&dir, "\"0,7\"", "\"0\"");
    refused(&loose, "has been edited");
    edit(&dir, "pcrs = \"0\"", "pcrs = \"0,7\"");
    chip.stop();
    refused(&sealed, "cannot open the TPM");
    chip.restart();
    open(&dir, &sealed).unwrap();

    // A planned upgrade, after which the old boot is the one that is refused.
    reseal(&dir, &sealed, &loose).unwrap();
    chip.extend(7);
    reseal(&dir, &loose, &sealed).unwrap();
    open(&dir, &sealed).unwrap();
    let moved = tpm(&other.tcti(), "0,7");
    let before = files(&dir);
    reseal(&dir, &sealed, &moved).unwrap();
    open(&dir, &moved).unwrap();
    refused(&sealed, "another TPM sealed it");
    for (name, bytes) in &before {
        write(&dir, name, bytes);
    }
    chip.restart();
    refused(&sealed, "PCR 7 changed");
}

fn state(protect: &Protect) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    init(&dir, protect, OPERATOR).unwrap();
    dir
}

#[tokio::main(flavor = "current_thread")]
async fn open(dir: &TempDir, protect: &Protect) -> Result<(), Error> {
    let options = Options {
        host: Host::InProcess,
        protect: protect.clone(),
        ..Options::default()
    };
    Server::start(dir, options).await?.shutdown().await;
    Ok(())
}

fn passphrase(text: &str) -> Protect {
    Protect::Passphrase(text.as_bytes().to_vec().into())
}

fn tpm(tcti: &str, pcrs: &str) -> Protect {
    Protect::Tpm {
        tcti: tcti.to_owned(),
        pcrs: pcrs.parse().unwrap(),
    }
}

/// The name and content of each file beside `records/`, but for the audit log.
fn files(dir: &TempDir) -> Vec<(String, Vec<u8>)> {
    let names = fs::read_dir(dir)
        .unwrap()
        .map(|file| file.unwrap().file_name());
    let mut files: Vec<_> = names
        .map(|name| name.into_string().unwrap())
        .filter(|name| dir.path().join(name).is_file() && name != "audit.log")
        .map(|name| (name.clone(), read(dir, name)))
        .collect();
    files.sort();
    files
}

fn read(dir: &TempDir, name: impl AsRef<Path>) -> Vec<u8> {
    fs::read(dir.path().join(name)).unwrap()
}

fn write(dir: &TempDir, name: &str, bytes: &[u8]) {
    fs::write(dir.path().join(name), bytes).unwrap();
}

fn edit(dir: &TempDir, from: &str, to: &str) {
    let text = String::from_utf8(read(dir, "state.toml")).unwrap();
    assert!(text.contains(from), "{text}");
    write(dir, "state.toml", text.replace(from, to).as_bytes());
}

const OPERATOR: PublicKey = PublicKey([7; 32]);
