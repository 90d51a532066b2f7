//! The lurkt Crypto Service as the code of an Intel SGX enclave.
//!
//! This is a thin shell around `lurkt-service`: one ECALL, an allocator and the sealing key. It
//! makes no OCALL and no system call. `sgx/lurkt.edl` declares the boundary.

#![no_std]

extern crate alloc;

#[cfg(not(all(target_arch = "x86_64", target_feature = "avx2")))]
compile_error!(
    "build in this folder on x86-64, and keep the flags of .cargo/config.toml in any RUSTFLAGS"
);

mod cpu;
mod ecall;
mod runtime;
mod sealing;

use alloc::{boxed::Box, vec::Vec};

use lurkt_crypto::Backend;
use lurkt_proto::{
    Buffer,
    enclave::{MAX_WORKERS, Operation, Start, Status},
    frame,
};
use lurkt_service::{Caller, Service};
use spin::{Mutex, Once};

static SERVICE: Once<Service> = Once::new();

/// For each worker, the answers that did not fit the buffer that it brought.
static PARKED: [Mutex<Option<Buffer>>; MAX_WORKERS] = [const { Mutex::new(None) }; MAX_WORKERS];

/// Runs one operation on input that is inside the enclave, and returns the length of its output.
///
/// Output that is longer than `output` is not written, but kept for [`Operation::Collect`].
fn run(
    operation: Operation,
    worker: usize,
    now: u64,
    input: &[u8],
    output: &mut [u8],
) -> Result<usize, Status> {
    let parked = PARKED.get(worker).ok_or(Status::BadCall)?;
    // Answers are collected at once or never.
    let uncollected = parked.lock().take();
    let mut answers = Buffer::default();
    match operation {
        Operation::Start => start(frame::decode(input).map_err(|_| Status::BadCall)?)?,
        Operation::Batch => {
            let service = SERVICE.get().ok_or(Status::BadCall)?;
            service
                .call(Caller::Local, now, input, &mut answers)
                .map_err(|_| Status::BadCall)?;
        }
        Operation::Collect => answers = uncollected.ok_or(Status::BadCall)?,
    }
    let len = answers.len();
    match output.get_mut(..len) {
        Some(output) => output.copy_from_slice(&answers),
        None => *parked.lock() = Some(answers),
    }
    Ok(len)
}

fn start(start: Start) -> Result<(), Status> {
    // A failed allocation would end the enclave, so first see that the PSKs fit twice over.
    let room = 2 * 96 * start.settings.ticket_capacity as usize;
    let mut probe = Vec::<u8>::new();
    probe
        .try_reserve_exact(room)
        .map_err(|_| Status::NoMemory)?;
    drop(core::hint::black_box(probe));

    let mut first = false;
    SERVICE.call_once(|| {
        first = true;
        cpu::allow_sha_extensions(start.sha_extensions);
        Service::new(Backend::ring(), start.settings).with_sealing(Box::new(sealing::SignerKeys))
    });
    first.then_some(()).ok_or(Status::BadCall)
}
