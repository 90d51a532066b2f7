//! The ECALL with arguments that the host never gives it.

use lurkt_proto::{
    Reply, Request,
    enclave::{MAX_WORKERS, Operation::*, Status},
    limits,
};

use crate::raw::{self, Arguments, Raw, batch};

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn operations_out_of_turn_are_refused() {
    let enclave = Raw::new();
    assert_eq!(
        enclave.status(Batch, &batch(&Request::Keys { after: "" }, 1)),
        BAD
    );
    assert_eq!(enclave.status(Collect, &[]), BAD);
    assert_eq!(enclave.status(Start, &[]), BAD);
    assert_eq!(
        enclave.status(Start, &[&raw::start()[..], &[0]].concat()),
        BAD
    );
    assert_eq!(enclave.status(Start, &raw::start()), DONE);
    assert_eq!(enclave.status(Start, &raw::start()), BAD);
    assert_eq!(enclave.status(Collect, &[]), BAD);
    assert_alive(&enclave);
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn unknown_operations_and_workers_are_refused() {
    let (enclave, input) = (Raw::new().started(), batch(&Request::Keys { after: "" }, 1));
    let status = |operation, worker| {
        let edit = |call: &mut Arguments| (call.operation, call.worker) = (operation, worker);
        enclave.ecall(Batch, &input, 64, edit).unwrap().status
    };
    for operation in [0, 4, u32::MAX] {
        assert_eq!(status(operation, 0), BAD);
    }
    for worker in [MAX_WORKERS as u32, u32::MAX] {
        assert_eq!(status(Batch as u32, worker), BAD);
    }
    assert_eq!(status(Batch as u32, MAX_WORKERS as u32 - 1), DONE);
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_null_pointer_is_not_followed_whatever_its_length() {
    let (enclave, input) = (Raw::new().started(), batch(&Request::Keys { after: "" }, 1));
    let whole = enclave.ecall(Batch, &input, 64, |_| {}).unwrap();
    for claimed in [1, 4096, usize::MAX] {
        let empty = enclave
            .ecall(Batch, &input, 64, |call| call.null_input(claimed))
            .unwrap();
        assert_eq!((empty.status, empty.len), (DONE, 0));
        let parked = enclave
            .ecall(Batch, &input, 64, |call| call.null_output(claimed))
            .unwrap();
        assert_eq!((parked.status, parked.len), (DONE, whole.len));
    }
    let no_length = enclave.ecall(Batch, &input, 64, Arguments::null_length);
    assert_eq!(no_length.unwrap().status, BAD);
    assert_alive(&enclave);
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn batches_that_are_cut_or_past_a_limit_are_refused() {
    let enclave = Raw::new().started();
    let full = batch(&Request::Keys { after: "" }, limits::BATCH_REQUESTS);
    assert_eq!(enclave.status(Batch, &full), DONE);
    assert_eq!(enclave.status(Batch, &full[..full.len() - 1]), BAD);
    assert_eq!(
        enclave.status(
            Batch,
            &batch(&Request::Keys { after: "" }, limits::BATCH_REQUESTS + 1)
        ),
        BAD
    );
    let large = Request::Claim(&[0; limits::FRAME - 16]);
    assert_eq!(enclave.status(Batch, &batch(&large, 2)), DONE);
    assert_eq!(enclave.status(Batch, &batch(&large, 3)), BAD);
    assert_alive(&enclave);
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_buffer_larger_than_the_heap_is_out_of_memory() {
    let enclave = Raw::new().started();
    assert_eq!(
        enclave.ecall(Batch, &[], 1 << 27, |_| {}).unwrap_err(),
        0x0003
    );
    assert_alive(&enclave);
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn answers_that_do_not_fit_are_collected_whole_once_and_by_their_worker() {
    let (enclave, input) = (Raw::new().started(), batch(&Request::Keys { after: "" }, 3));
    let whole = enclave.ecall(Batch, &input, 64, |_| {}).unwrap();
    let len = whole.len;
    for (operation, input) in [(Batch, &input[..]), (Collect, &[])] {
        let short = enclave.ecall(operation, input, len - 1, |_| {}).unwrap();
        assert_eq!(
            (short.status, short.len, short.output),
            (DONE, len, vec![0; len - 1])
        );
    }
    let collect = |worker| {
        enclave
            .ecall(Collect, &[], len, |call| call.worker = worker)
            .unwrap()
    };
    assert_eq!(collect(1).status, BAD);
    assert_eq!(collect(0).output, whole.output[..len]);
    assert_eq!(collect(0).status, BAD);
}

fn assert_alive(enclave: &Raw) {
    assert!(matches!(
        enclave.call(&Request::Keys { after: "" }),
        Ok(Reply::Keys(_))
    ));
}

const DONE: u32 = Status::Done as u32;
const BAD: u32 = Status::BadCall as u32;
