//! ECALLs made without the host, so that they can be wrong.

#![allow(unsafe_code, reason = "calls into C")]

use std::{
    ffi::{CString, c_char, c_void},
    mem::ManuallyDrop,
    os::unix::ffi::OsStrExt,
    path::Path,
    ptr,
};

use libloading::{Library, Symbol};
use lurkt_proto::{
    Answer, Buffer, Request,
    admin::Settings,
    enclave::{Operation, Start, Status},
    frame,
};

pub(crate) struct Raw {
    runtime: ManuallyDrop<Library>,
    id: u64,
}

/// The marshalling struct. Its pointers are only ever null, or valid for the length beside them.
#[repr(C)]
pub(crate) struct Arguments {
    result: u32,
    pub(crate) operation: u32,
    pub(crate) worker: u32,
    now: u64,
    input: *const u8,
    input_len: usize,
    output: *mut u8,
    capacity: usize,
    output_len: *mut usize,
}

impl Arguments {
    pub(crate) fn null_input(&mut self, claimed: usize) {
        (self.input, self.input_len) = (ptr::null(), claimed);
    }

    pub(crate) fn null_output(&mut self, claimed: usize) {
        (self.output, self.capacity) = (ptr::null_mut(), claimed);
    }

    pub(crate) fn null_length(&mut self) {
        self.output_len = ptr::null_mut();
    }
}

/// What an ECALL that ran gave back.
#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) status: u32,
    pub(crate) len: usize,
    pub(crate) output: Vec<u8>,
}

impl Raw {
    /// The enclave under test, with its Service not yet started.
    pub(crate) fn new() -> Self {
        let (file, runtime) = lurkt_testkit::enclave::files();
        Self::load(&file, &runtime)
    }

    pub(crate) fn load(file: &Path, runtime: &Path) -> Self {
        type Create = unsafe extern "C" fn(
            *const c_char,
            i32,
            *mut u8,
            *mut i32,
            *mut u64,
            *mut c_void,
        ) -> u32;
        let file = CString::new(file.as_os_str().as_bytes()).unwrap();
        let (mut id, null) = (0, ptr::null_mut::<c_void>());
        // SAFETY: the type is that of `sgx_urts.h`, where the null arguments are optional.
        unsafe {
            let runtime = ManuallyDrop::new(Library::new(runtime).unwrap());
            let create: Symbol<'_, Create> = runtime.get(b"sgx_create_enclave").unwrap();
            assert_eq!(
                create(file.as_ptr(), 0, null.cast(), null.cast(), &mut id, null),
                0
            );
            Self { runtime, id }
        }
    }

    pub(crate) fn started(self) -> Self {
        assert_eq!(self.status(Operation::Start, &start()), Status::Done as u32);
        self
    }

    /// Makes an ECALL after `edit` has changed its arguments. An error is the runtime's status.
    pub(crate) fn ecall(
        &self,
        operation: Operation,
        input: &[u8],
        capacity: usize,
        edit: impl FnOnce(&mut Arguments),
    ) -> Result<Outcome, u32> {
        type Ecall = unsafe extern "C" fn(u64, i32, *const [usize; 2], *mut Arguments) -> u32;
        static NO_OCALLS: [usize; 2] = [0; 2];
        let (mut output, mut len) = (vec![0; capacity], 0);
        let mut arguments = Arguments {
            result: u32::MAX,
            operation: operation as u32,
            worker: 0,
            now: lurkt_host::now(),
            input: input.as_ptr(),
            input_len: input.len(),
            output: output.as_mut_ptr(),
            capacity,
            output_len: &mut len,
        };
        edit(&mut arguments);
        // SAFETY: the type is that of `sgx_edger8r.h`, and `edit` can only make a pointer null.
        let status = unsafe {
            let ecall: Symbol<'_, Ecall> = self.runtime.get(b"sgx_ecall").unwrap();
            ecall(self.id, 0, &NO_OCALLS, &mut arguments)
        };
        match status {
            0 => Ok(Outcome {
                status: arguments.result,
                len,
                output,
            }),
            status => Err(status),
        }
    }

    pub(crate) fn status(&self, operation: Operation, input: &[u8]) -> u32 {
        self.ecall(operation, input, 4096, |_| {}).unwrap().status
    }

    pub(crate) fn call(&self, request: &Request<'_>) -> Answer {
        let outcome = self
            .ecall(Operation::Batch, &batch(request, 1), 4096, |_| {})
            .unwrap();
        assert_eq!(outcome.status, Status::Done as u32);
        let answer = frame::split(&outcome.output[..outcome.len], usize::MAX).next();
        answer.unwrap().unwrap().decode().unwrap()
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        type Destroy = unsafe extern "C" fn(u64) -> u32;
        // SAFETY: the type is that of `sgx_urts.h`, and no call is in the enclave.
        unsafe { self.runtime.get::<Destroy>(b"sgx_destroy_enclave").unwrap()(self.id) };
    }
}

/// The input of [`Operation::Start`].
pub(crate) fn start() -> Buffer {
    let mut input = Buffer::default();
    let start = Start {
        settings: Settings::default(),
        sha_extensions: false,
    };
    frame::encode(&mut input, &start);
    input
}

pub(crate) fn batch(request: &Request<'_>, count: usize) -> Buffer {
    let mut input = Buffer::default();
    (0..count).for_each(|id| frame::write(&mut input, id as u32, request));
    input
}
