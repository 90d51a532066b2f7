//! Intel's untrusted runtime, loaded at run time so that nothing here needs the SDK to build.
//!
//! The types are Teaclave's. Statuses are plain numbers, because its enum lacks the newer ones.

#![allow(unsafe_code, reason = "calls into C")]

use std::{
    ffi::{CString, c_char, c_int, c_void},
    os::unix::ffi::OsStrExt,
    path::Path,
    ptr,
    sync::Arc,
};

use libloading::Library;
use lurkt_proto::enclave::Operation;
use sgx_types::{
    SGX_FLAGS_DEBUG, sgx_enclave_id_t, sgx_launch_token_t, sgx_misc_attribute_t, sgx_status_t,
};

pub(super) struct Runtime {
    create: unsafe extern "C" fn(
        *const c_char,
        c_int,
        *mut sgx_launch_token_t,
        *mut c_int,
        *mut sgx_enclave_id_t,
        *mut sgx_misc_attribute_t,
    ) -> u32,
    ecall: unsafe extern "C" fn(sgx_enclave_id_t, c_int, *const OcallTable, *mut Arguments) -> u32,
    destroy: unsafe extern "C" fn(sgx_enclave_id_t) -> u32,
}

impl Runtime {
    pub(super) fn load(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: the user trusts the runtime as any library of the program, and the three
        // functions have these types in `sgx_urts.h` and `sgx_edger8r.h`. The library installs
        // signal handlers, so it is never unloaded, and the pointers stay valid.
        unsafe {
            let library = std::mem::ManuallyDrop::new(Library::new(path)?);
            Ok(Self {
                create: *library.get(b"sgx_create_enclave")?,
                ecall: *library.get(b"sgx_ecall")?,
                destroy: *library.get(b"sgx_destroy_enclave")?,
            })
        }
    }
}

/// An enclave in memory, until this is dropped.
pub(super) struct Loaded {
    runtime: Arc<Runtime>,
    id: sgx_enclave_id_t,
    /// Whether the host can read it, by the runtime's word.
    pub(super) debug: bool,
}

impl Loaded {
    /// Fails with the runtime's status.
    pub(super) fn new(runtime: &Arc<Runtime>, file: &Path, debug: bool) -> Result<Self, u32> {
        let file = CString::new(file.as_os_str().as_bytes())
            .map_err(|_| sgx_status_t::SGX_ERROR_ENCLAVE_FILE_ACCESS as u32)?;
        let (mut token, mut updated, mut id) = ([0; _], 0, 0);
        let mut attributes = sgx_misc_attribute_t::default();
        // SAFETY: each pointer is to a live value of the type that the function takes.
        match unsafe {
            (runtime.create)(
                file.as_ptr(),
                debug.into(),
                &mut token,
                &mut updated,
                &mut id,
                &mut attributes,
            )
        } {
            0 => Ok(Self {
                runtime: runtime.clone(),
                id,
                debug: attributes.secs_attr.flags & SGX_FLAGS_DEBUG != 0,
            }),
            status => Err(status),
        }
    }

    /// Calls `lurkt_ecall`, giving its status and the length of its output, or the runtime's status.
    pub(super) fn ecall(
        &self,
        operation: Operation,
        worker: usize,
        input: &[u8],
        output: &mut [u8],
    ) -> Result<(u32, usize), u32> {
        let mut output_len = 0;
        let mut arguments = Arguments {
            result: u32::MAX,
            operation: operation as u32,
            worker: worker as u32,
            now: crate::now(),
            // The bridge checks even a pointer to nothing, and Rust's is not a real address.
            input: if input.is_empty() {
                ptr::null()
            } else {
                input.as_ptr()
            },
            input_len: input.len(),
            output: if output.is_empty() {
                ptr::null_mut()
            } else {
                output.as_mut_ptr()
            },
            capacity: output.len(),
            output_len: &mut output_len,
        };
        // SAFETY: the enclave is loaded, `Arguments` is the layout of its ECALL 0, and each
        // pointer in it is valid for its length until the call returns.
        match unsafe { (self.runtime.ecall)(self.id, 0, &NO_OCALLS, &mut arguments) } {
            0 => Ok((arguments.result, output_len)),
            status => Err(status),
        }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: the id is this enclave's, and no call is in it, as calls borrow `self`.
        unsafe { (self.runtime.destroy)(self.id) };
    }
}

/// The result and then the parameters of `lurkt_ecall` in `lurkt.edl`, as the SDK lays them out.
#[repr(C)]
struct Arguments {
    result: u32,
    operation: u32,
    worker: u32,
    now: u64,
    input: *const u8,
    input_len: usize,
    output: *mut u8,
    capacity: usize,
    output_len: *mut usize,
}

#[repr(C)]
struct OcallTable {
    count: usize,
    functions: [Option<extern "C" fn(*mut c_void) -> u32>; 1],
}

/// The runtime keeps this pointer between calls.
static NO_OCALLS: OcallTable = OcallTable {
    count: 0,
    functions: [None],
};
