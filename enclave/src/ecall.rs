//! The enclave's one entry point.

#![allow(unsafe_code, reason = "called from C")]

use core::slice;

use lurkt_proto::{
    Buffer,
    enclave::{Operation, Status},
    limits,
};

/// The ECALL of `sgx/lurkt.edl`. It returns a [`Status`], and may run on several threads at once.
///
/// # Safety
///
/// Each pointer must be null or valid for its length, and the three must not overlap. The
/// generated bridge ensures that, and that they lie inside the enclave.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn lurkt_ecall(
    operation: u32,
    worker: u32,
    now: u64,
    input: *const u8,
    input_len: usize,
    output: *mut u8,
    capacity: usize,
    output_len: *mut usize,
) -> u32 {
    let Some(operation) = Operation::from_code(operation) else {
        return Status::BadCall as u32;
    };
    // The bridge passes a null pointer on, with whatever length the host claimed for it.
    let (input_len, capacity) = (
        if input.is_null() { 0 } else { input_len },
        if output.is_null() { 0 } else { capacity },
    );
    if input_len > limits::BATCH_BYTES || output_len.is_null() {
        return Status::BadCall as u32;
    }
    // Nothing is parsed in place, so the input cannot change between a check and its use.
    let mut copy = Buffer::default();
    let output = match capacity {
        0 => &mut [],
        // SAFETY: not null, so valid for `capacity` bytes by the caller's promise.
        _ => unsafe { slice::from_raw_parts_mut(output, capacity) },
    };
    if input_len > 0 {
        // SAFETY: not null, so valid for `input_len` bytes by the caller's promise.
        unsafe { input.copy_to_nonoverlapping(copy.grow(input_len).as_mut_ptr(), input_len) };
    }
    match crate::run(operation, worker as usize, now, &copy, output) {
        Ok(len) => {
            // SAFETY: not null, so valid by the caller's promise.
            unsafe { output_len.write_unaligned(len) };
            Status::Done as u32
        }
        Err(status) => status as u32,
    }
}
