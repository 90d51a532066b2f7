//! What the host says when it starts, and when it cannot.

use std::{fs, path::Path};

use lurkt::{Enclave, Key, KeyKind, Protection, Refusal};
use lurkt_proto::{Reply, Request, admin::Admin};
use lurkt_testkit::{TestHost, enclave};
use tempfile::TempDir;

use crate::support::{NAME, assert_fails, assert_serves, bulky, generated, on};

#[test]
fn everything_that_is_missing_is_named_at_once() {
    let folder = TempDir::new().unwrap();
    let enclave =
        Enclave::hardware(folder.path().join("absent.so")).runtime(folder.path().join("urts.so"));
    let error = on(enclave)
        .key(generated())
        .start()
        .unwrap_err()
        .to_string();
    assert!(error.contains("absent.so is missing"), "{error}");
    assert!(
        error.contains("runtime is missing") && error.contains("urts.so"),
        "{error}"
    );
    let devices = ["/dev/sgx_enclave", "/dev/sgx/enclave", "/dev/isgx"];
    let present = devices.iter().any(|device| Path::new(device).exists());
    assert_eq!(
        error.contains("device /dev/sgx_enclave is missing"),
        !present,
        "{error}"
    );
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn what_is_not_missing_is_not_blamed() {
    let ((file, _), folder) = (enclave::files(), TempDir::new().unwrap());
    let absent = folder.path().join("absent.so");
    for (enclave, cause) in [
        (
            Enclave::simulation(&absent).runtime(enclave::built(enclave::DOUBLE)),
            "absent.so is missing",
        ),
        (
            Enclave::simulation(file).runtime(&absent),
            "runtime is missing",
        ),
    ] {
        let error = on(enclave)
            .key(generated())
            .start()
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause) && !error.contains("Also"), "{error}");
    }
}

#[test]
fn a_runtime_is_a_file_and_never_a_name_on_the_library_path() {
    let start = on(Enclave::simulation("absent.so").runtime("libc.so.6"))
        .key(generated())
        .start();
    assert_fails(start, std::path::absolute("libc.so.6").unwrap().display());
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn the_hardware_host_refuses_a_file_that_is_not_for_hardware() {
    let enclave = Enclave::hardware(enclave::files().0);
    assert_fails(
        on(enclave).key(generated()).start(),
        "was not built for SGX hardware",
    );
}

#[test]
fn a_file_with_a_wrong_label_is_refused() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("enclave.so");
    let foreign = "is not an enclave for this version";
    for (label, cause) in [
        (
            "lurkt-enclave-1:hardware:release:4;",
            "was built for SGX hardware",
        ),
        ("", foreign),
        ("lurkt-enclave-1:", foreign),
        ("lurkt-enclave-2:rig:release:4;", foreign),
        ("lurkt-enclave-1:other:release:4;", foreign),
        ("lurkt-enclave-1:rig:other:4;", foreign),
        ("lurkt-enclave-1:rig:release:0;", foreign),
        ("lurkt-enclave-1:rig:release:257;", foreign),
        ("lurkt-enclave-1:rig:release:4", foreign),
    ] {
        fs::write(&file, label).unwrap();
        assert_fails(
            on(Enclave::simulation(&file)).key(generated()).start(),
            cause,
        );
    }
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_file_with_only_a_label_does_not_load() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("enclave.so");
    fs::write(&file, "lurkt-enclave-1:simulation:release:4;").unwrap();
    let mut enclave = Enclave::simulation(file);
    if enclave::simulated("usual").is_none() {
        enclave = enclave.runtime(enclave::built(enclave::DOUBLE));
    }
    assert_fails(
        on(enclave).key(generated()).start(),
        "does not load: SGX status 0x2001",
    );
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn protection_claims_no_more_than_there_is() {
    let service = on(enclave::usual()).key(generated()).start().unwrap();
    let (protection, words) = match enclave::simulated("usual") {
        Some(_) => (Protection::SgxSimulation, "nothing"),
        None => (Protection::TestRig, "not SGX"),
    };
    assert_eq!(service.protection(), protection);
    assert!(protection.to_string().contains(words));
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_heap_too_small_for_the_tickets_is_named() {
    let builder = on(enclave::usual()).key(generated());
    assert_fails(
        builder.clone().ticket_capacity(1 << 20).start(),
        "heap is too small for 1048576 tickets",
    );
    assert_serves(&builder.ticket_capacity(1 << 18).start().unwrap());
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn the_enclave_does_not_generate_rsa_keys() {
    let key = Key::generate(KeyKind::Rsa2048, [NAME]);
    assert_fails(
        TestHost::Enclave.builder().key(key).start(),
        Refusal::Unsupported,
    );
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_started_enclave_is_locked() {
    let service = on(enclave::usual()).key(generated()).start().unwrap();
    let seal = Request::Admin(Admin::Seal { name: "key-1" });
    assert_eq!(
        service.host().call(&seal).unwrap_err(),
        Refusal::Forbidden.into()
    );
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_long_answer_arrives_whole() {
    let service = on(enclave::usual()).key(bulky()).start().unwrap();
    assert!(service.keys()[0].chain[0].len() > 30_000);
    let reply = service.host().call(&Request::Keys { after: "" });
    assert!(matches!(reply, Ok(Reply::Keys(keys)) if keys == service.keys()));
    assert_serves(&service);
}
