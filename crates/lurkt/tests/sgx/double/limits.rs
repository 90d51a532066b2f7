//! Threads, the queue, and how many ECALLs the host makes.

use std::thread;

use lurkt::{CallError, Protection};
use lurkt_host::queue::MAX_CALLS;
use lurkt_proto::{Request, enclave::Operation, limits::BATCH_REQUESTS};
use lurkt_testkit::enclave::{DOUBLE, THREADS, built};

use super::{Double, Setup, outcome, until};
use crate::{
    raw::Raw,
    support::{bulky, generated, on, open},
    versions::assert_apart,
};

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn the_runtime_turns_away_a_caller_beyond_the_enclaves_threads() {
    let double = Double::new();
    let enclave = Raw::load(&double.file(), &built(DOUBLE)).started();
    let call = || enclave.ecall(Operation::Batch, &[], 0, |_| {}).map(drop);
    thread::scope(|scope| {
        let _gate = double.close_gate();
        for _ in 0..THREADS {
            scope.spawn(|| call().unwrap());
        }
        until(|| double.ecalls(Operation::Batch) == THREADS);
        assert_eq!(call(), Err(0x1003));
    });
    assert_eq!(double.changes(), ["create", "out of threads"]);
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn workers_never_outnumber_the_enclaves_threads() {
    for (asked, workers) in [(2, 2), (4 * THREADS, THREADS)] {
        let double = Double::new();
        let service = double.start(generated(), asked);
        let (gate, mut calls) = double.hold(&service, workers);
        calls.extend(
            (0..4 * THREADS * BATCH_REQUESTS)
                .map(|_| service.host().submit(&Request::Keys { after: "" })),
        );
        drop(gate);
        assert!(calls.into_iter().all(|call| outcome(call).is_ok()));
        let mut events = double.events();
        events.sort();
        events.dedup();
        let expected: Vec<_> = (0..workers).map(|n| format!("ecall 2 by {n}")).collect();
        assert_eq!(events, expected);
    }
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_full_queue_is_busy_and_then_drains_in_full_batches() {
    let double = Double::new();
    let service = double.start(generated(), 1);
    let submit = || service.host().submit(&Request::Claim(&[]));
    let (gate, mut calls) = double.hold(&service, 1);
    calls.extend((0..MAX_CALLS).map(|_| submit()));
    assert_eq!(
        submit().wait(lurkt_host::queue::TIMEOUT).unwrap_err(),
        CallError::Busy
    );
    drop(gate);
    assert!(calls.into_iter().all(|call| outcome(call).is_ok()));
    assert_eq!(
        double.ecalls(Operation::Batch),
        1 + MAX_CALLS / BATCH_REQUESTS
    );
    outcome(submit()).unwrap();
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn only_a_long_answer_takes_a_second_ecall() {
    for (key, ecalls) in [
        (generated(), &["ecall 2 by 0"][..]),
        (bulky(), &["ecall 2 by 0", "ecall 3 by 0"]),
    ] {
        let double = Double::new();
        let service = double.start(key, 1);
        service.host().call(&Request::Keys { after: "" }).unwrap();
        assert_eq!(double.events(), ecalls);
    }
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn the_enclave_is_gone_once_the_service_is_dropped() {
    let double = Double::new();
    drop(double.start(generated(), THREADS));
    assert_eq!(double.events(), ["destroy"]);
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn dropping_the_service_fails_the_waiting_calls_and_lets_the_running_one_finish() {
    let double = Double::new();
    let service = double.start(generated(), 1);
    let (gate, mut running) = double.hold(&service, 1);
    let waiting = service.host().submit(&Request::Keys { after: "" });
    let dropping = thread::spawn(|| drop(service));
    assert!(matches!(outcome(waiting), Err(CallError::Unavailable(_))));
    drop(gate);
    outcome(running.remove(0)).unwrap();
    dropping.join().unwrap();
    assert_eq!(double.changes(), ["destroy"]);
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn only_a_debug_build_is_created_as_a_debug_enclave() {
    for (rig, event) in [("rig", "create"), ("rig-debug", "create debug")] {
        let double = Double::with(rig, Setup::USUAL);
        let service = on(double.enclave()).key(generated()).start().unwrap();
        assert_eq!(double.changes(), [event]);
        assert_eq!(service.protection(), Protection::TestRig);
    }
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn processors_do_not_share_keys() {
    let (here, there) = (
        Double::new(),
        Double::with(
            "rig",
            Setup {
                processor: 2,
                ..Setup::USUAL
            },
        ),
    );
    assert_apart(
        |file| open(here.enclave(), file),
        |file| open(there.enclave(), file),
    );
}
