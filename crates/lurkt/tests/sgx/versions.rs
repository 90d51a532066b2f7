//! Which enclaves open what another has sealed.

use std::{env, fs, path::Path, process::Command};

use lurkt::{Enclave, Error, Refusal};
use lurkt_testkit::enclave::simulated;
use tempfile::TempDir;

use crate::{
    double::{Double, Setup},
    support::{assert_fails, open},
};

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_key_opens_in_a_later_enclave_and_never_in_an_earlier_one() {
    assert_one_way(
        |file| open_in("usual", file),
        |file| open_in("upgraded", file),
    );
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_key_opens_after_a_microcode_update_and_never_before_it() {
    if simulated("usual").is_none() {
        let updated = Double::with(
            "rig",
            Setup {
                cpu_svn: 2,
                ..Setup::USUAL
            },
        );
        assert_one_way(
            |file| open_in("usual", file),
            |file| open(updated.enclave(), file),
        );
    } else if env::var_os(OWN_HOME).is_some() {
        let after = |change: &str, file: &Path| {
            let tool =
                Path::new(&env::var_os("SGX_SDK").unwrap()).join("bin/x64/sgx_config_cpusvn");
            Command::new(tool).arg(change).output().unwrap();
            open_in("usual", file)
        };
        assert_one_way(|file| after("-reset", file), |file| after("-upgrade", file));
    } else {
        // The simulator keeps its CPUSVN in the home folder, so this needs a process of its own.
        let home = TempDir::new().unwrap();
        let output = Command::new(env::current_exe().unwrap())
            .args([
                "--ignored",
                "--exact",
                std::thread::current().name().unwrap(),
            ])
            .env("HOME", home.path())
            .env(OWN_HOME, "1")
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(
            output.status.success() && report.contains(" 1 passed"),
            "{report}"
        );
    }
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn signers_do_not_share_keys() {
    assert_apart(
        |file| open_in("usual", file),
        |file| open_in("other-signer", file),
    );
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_debug_enclave_shares_no_keys_with_a_release_one() {
    assert_apart(|file| open_in("usual", file), |file| open_in("debug", file));
}

/// Neither side opens the other's key, though each opens its own.
pub(crate) fn assert_apart(a: impl Fn(&Path) -> Opened, b: impl Fn(&Path) -> Opened) {
    assert_refused(&a, &b, Refusal::BadSeal);
    assert_refused(&b, &a, Refusal::BadSeal);
}

fn assert_one_way(earlier: impl Fn(&Path) -> Opened, later: impl Fn(&Path) -> Opened) {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("key.sealed");
    assert_eq!(earlier(&file).unwrap(), later(&file).unwrap());
    assert_refused(later, earlier, Refusal::SealedByNewer);
}

fn assert_refused(
    sealer: impl Fn(&Path) -> Opened,
    other: impl Fn(&Path) -> Opened,
    refusal: Refusal,
) {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("key.sealed");
    let (key, blob) = (sealer(&file).unwrap(), fs::read(&file).unwrap());
    assert_fails(other(&file), refusal);
    assert_eq!(fs::read(&file).unwrap(), blob);
    assert_eq!(sealer(&file).unwrap(), key);
}

/// Opens or makes the file in the named enclave, or in a rig with that enclave's identity.
fn open_in(name: &str, file: &Path) -> Opened {
    if let Some(enclave) = simulated(name) {
        return open(Enclave::simulation(enclave), file);
    }
    let double = match name {
        "usual" => Double::new(),
        "upgraded" => Double::with(
            "rig",
            Setup {
                isv_svn: 2,
                ..Setup::USUAL
            },
        ),
        "other-signer" => Double::with(
            "rig",
            Setup {
                signer: 2,
                ..Setup::USUAL
            },
        ),
        "debug" => Double::with("rig-debug", Setup::USUAL),
        _ => unreachable!(),
    };
    open(double.enclave(), file)
}

type Opened = Result<Vec<u8>, Error>;

const OWN_HOME: &str = "LURKT_TEST_HAS_OWN_HOME";
