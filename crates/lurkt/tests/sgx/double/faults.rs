//! What the host does when the runtime or the enclave fails.

use lurkt::{CallError, Refusal, Service};
use lurkt_proto::{Reply, Request, admin::Admin, enclave::Operation, limits::BATCH_REQUESTS};
use lurkt_testkit::enclave::THREADS;

use super::{Double, Setup, outcome, until};
use crate::support::{assert_fails, assert_serves, generated, on};

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_lost_enclave_is_reloaded_and_the_call_succeeds() {
    let double = Double::new();
    let service = double.start(generated(), 1);
    for status in [LOST, INVALID_ID] {
        double.fail_next_ecall(status);
        call(&service).unwrap();
        assert_restored(&service);
    }
    assert_eq!(double.changes(), ["destroy", "create", "destroy", "create"]);
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn workers_that_lose_the_enclave_together_reload_it_once() {
    let double = Double::new();
    let service = double.start(generated(), THREADS);
    let (gate, calls) = double.hold(&service, THREADS);
    double.fail_next_ecall(LOST);
    drop(gate);
    assert!(calls.into_iter().all(|call| outcome(call).is_ok()));
    assert_eq!(double.changes(), ["destroy", "create"]);
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_crash_fails_its_batch_and_the_enclave_is_reloaded() {
    for status in [CRASHED, STACK_OVERRUN] {
        let double = Double::new();
        let service = double.start(generated(), 1);
        double.fail_next_ecall(status);
        assert_unavailable(call(&service), &format!("{status:#06x}"));
        assert_restored(&service);
        assert_eq!(double.changes(), ["destroy", "create"]);
    }
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn an_enclave_that_runs_out_of_heap_aborts_and_is_reloaded() {
    let double = Double::with(
        "rig",
        Setup {
            heap: 896 << 10,
            ..Setup::USUAL
        },
    );
    let service = double.start(generated(), 1);
    let (gate, mut first) = double.hold(&service, 1);
    let batch: Vec<_> = (0..BATCH_REQUESTS)
        .map(|_| service.host().submit(&Request::Claim(&[0; 4000])))
        .collect();
    drop(gate);
    outcome(first.remove(0)).unwrap();
    for call in batch {
        assert_unavailable(outcome(call), "0x1006");
    }
    assert_restored(&service);
    assert_eq!(double.changes(), ["destroy", "create"]);
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_failing_reload_is_an_error_until_it_works() {
    let double = Double::new();
    let service = double.start(generated(), 1);
    double.fail_every_create(OUT_OF_EPC);
    double.fail_next_ecall(LOST);
    for _ in 0..3 {
        assert_unavailable(call(&service), "does not load: SGX status 0x2005");
    }
    double.fail_every_create(0);
    until(|| call(&service).is_ok());
    assert_restored(&service);
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_reload_into_another_signers_enclave_serves_nothing() {
    let double = Double::new();
    let service = double.start(generated(), 1);
    double.set_up(Setup {
        signer: 2,
        ..Setup::USUAL
    });
    double.fail_next_ecall(LOST);
    assert_unavailable(call(&service), &Refusal::BadSeal.to_string());
    double.set_up(Setup {
        cpu_svn: 2,
        isv_svn: 2,
        ..Setup::USUAL
    });
    until(|| call(&service).is_ok());
    assert_restored(&service);
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn other_statuses_fail_one_call_and_keep_the_enclave() {
    let double = Double::new();
    let service = double.start(generated(), 1);
    double.fail_next_ecall(OUT_OF_TCS);
    assert_eq!(call(&service).unwrap_err(), CallError::Busy);
    for status in [NEWER_THAN_TEACLAVE, u32::MAX] {
        double.fail_next_ecall(status);
        assert_unavailable(call(&service), &format!("{status:#06x}: see sgx_error.h"));
    }
    call(&service).unwrap();
    assert_eq!(
        (double.ecalls(Operation::Batch), double.changes().len()),
        (4, 0)
    );
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_failed_start_is_explained_and_leaves_no_enclave() {
    let double = Double::new();
    let start = || on(double.enclave()).key(generated()).start();
    double.fail_next_ecall(CRASHED);
    assert_fails(start(), "does not load: SGX status 0x1006");
    assert_eq!(double.changes(), ["create", "destroy"]);
    for (status, cause) in [
        (0x2003, "unsigned or damaged"),
        (OUT_OF_EPC, "too little enclave memory"),
        (0x2006, "the SGX device is missing"),
        (NEWER_THAN_TEACLAVE, "0x3006: see sgx_error.h"),
    ] {
        double.fail_every_create(status);
        assert_fails(start(), cause);
    }
}

fn call(service: &Service) -> Result<Reply, CallError> {
    outcome(service.host().submit(&Request::Keys { after: "" }))
}

/// The enclave has the keys that the Service started with, and is locked.
#[track_caller]
fn assert_restored(service: &Service) {
    assert!(matches!(call(service), Ok(Reply::Keys(keys)) if keys == service.keys()));
    assert_serves(service);
    let seal = Request::Admin(Admin::Seal { name: "key-1" });
    assert_eq!(
        service.host().call(&seal).unwrap_err(),
        Refusal::Forbidden.into()
    );
}

#[track_caller]
fn assert_unavailable(result: Result<Reply, CallError>, cause: &str) {
    assert!(
        matches!(result, Err(CallError::Unavailable(_))),
        "{result:?}"
    );
    assert_fails(result, cause);
}

const OUT_OF_TCS: u32 = 0x1003;
const CRASHED: u32 = 0x1006;
const STACK_OVERRUN: u32 = 0x1009;
const LOST: u32 = 0x0004;
const INVALID_ID: u32 = 0x2002;
const OUT_OF_EPC: u32 = 0x2005;
/// `SGX_ERROR_UNSUPPORTED_FUNCTION`.
const NEWER_THAN_TEACLAVE: u32 = 0x3006;
