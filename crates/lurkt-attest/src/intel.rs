//! Calls into Intel's DCAP libraries, which are loaded at run time.

#![allow(unsafe_code, reason = "calls into C")]

use std::{mem::ManuallyDrop, path::Path, ptr, slice};

use lurkt_evidence::Quote;

use crate::{
    RootError,
    file::about,
    simulated::{Report, TARGET_LEN},
};

#[repr(C, align(8))]
struct Aligned<T>(T);

/// `sgx_ql_qve_collateral_t`.
#[repr(C)]
struct RawCollateral {
    version: u32,
    tee_type: u32,
    parts: [Part; 7],
}

#[repr(C)]
struct Part {
    bytes: *const u8,
    len: u32,
}

/// One of Intel's libraries. It is never unloaded, since it keeps enclaves and caches of its own.
pub(crate) struct Library<'a> {
    path: &'a Path,
    loaded: ManuallyDrop<libloading::Library>,
}

impl<'a> Library<'a> {
    /// `package` is what to install if it is missing.
    pub(crate) fn open(path: &'a Path, package: &str) -> Result<Self, RootError> {
        // SAFETY: the operator chose the library, and so trusts what it runs on loading.
        match unsafe { libloading::Library::new(path) } {
            Ok(loaded) => Ok(Self {
                path,
                loaded: ManuallyDrop::new(loaded),
            }),
            Err(error) => Err(RootError(format!("{error}; install Intel's {package}"))),
        }
    }

    /// Calls a function that returns a `quote3_error_t`.
    ///
    /// # Safety
    ///
    /// `F` must be that function's type.
    unsafe fn call<F: Copy>(
        &self,
        name: &str,
        call: impl FnOnce(F) -> u32,
    ) -> Result<(), RootError> {
        // SAFETY: the caller gives the type.
        let function = unsafe { self.loaded.get::<F>(name.as_bytes()) };
        match call(*function.map_err(|error| about(self.path, error))?) {
            0 => Ok(()),
            code => Err(about(
                self.path,
                format_args!(
                    "{name} failed with {code:#06x}; check the SGX devices' permissions, \
                     libsgx-dcap-default-qpl and the service in /etc/sgx_default_qcnl.conf"
                ),
            )),
        }
    }

    /// The quoting enclave's `sgx_target_info_t`.
    pub(crate) fn target(&self) -> Result<Vec<u8>, RootError> {
        type Get = unsafe extern "C" fn(*mut Aligned<[u8; TARGET_LEN]>) -> u32;
        let mut target = Aligned([0; TARGET_LEN]);
        // SAFETY: the type is as in sgx_dcap_ql_wrapper.h, and the target has its full size.
        unsafe { self.call("sgx_qe_get_target_info", |get: Get| get(&mut target)) }?;
        Ok(target.0.to_vec())
    }

    /// The quoting enclave's quote of a report that was addressed to it.
    pub(crate) fn quote(&self, report: Report) -> Result<Vec<u8>, RootError> {
        type Size = unsafe extern "C" fn(*mut u32) -> u32;
        type Get = unsafe extern "C" fn(*const Aligned<Report>, u32, *mut u8) -> u32;
        let mut len = 0;
        // SAFETY: the type is as in sgx_dcap_ql_wrapper.h.
        unsafe { self.call("sgx_qe_get_quote_size", |size: Size| size(&mut len)) }?;
        if len as usize > Quote::MAX_LEN {
            return Err(about(self.path, "its quote is over the size limit"));
        }
        let (report, mut quote) = (Aligned(report), vec![0; len as usize]);
        // SAFETY: likewise, and the quote has room for `len` bytes.
        unsafe {
            self.call("sgx_qe_get_quote", |get: Get| {
                get(&report, len, quote.as_mut_ptr())
            })
        }?;
        Ok(quote)
    }

    /// The parts of the collateral for `quote`, in the order of `sgx_ql_qve_collateral_t`.
    pub(crate) fn collateral(&self, quote: &[u8]) -> Result<[Vec<u8>; 7], RootError> {
        type Get = unsafe extern "C" fn(*const u8, u32, *mut *mut RawCollateral, *mut u32) -> u32;
        type Free = unsafe extern "C" fn(*mut RawCollateral) -> u32;
        let (mut raw, mut size) = (ptr::null_mut(), 0);
        let len = u32::try_from(quote.len()).map_err(|error| about(self.path, error))?;
        // SAFETY: the type is as in sgx_dcap_quoteverify.h, and the quote has `len` bytes.
        unsafe {
            self.call("tee_qv_get_collateral", |get: Get| {
                get(quote.as_ptr(), len, &mut raw, &mut size)
            })
        }?;
        // SAFETY: after a success it points to collateral, until that is freed.
        let found =
            unsafe { raw.as_ref() }.ok_or_else(|| about(self.path, "it gave no collateral"))?;
        let parts = found
            .parts
            .each_ref()
            .map(|part| match part.bytes.is_null() {
                true => Vec::new(),
                // SAFETY: the library gives each part's length.
                false => unsafe { slice::from_raw_parts(part.bytes, part.len as usize) }.to_vec(),
            });
        // SAFETY: the type is as in that header, and nothing borrows from the collateral any more.
        unsafe { self.call("tee_qv_free_collateral", |free: Free| free(raw)) }?;
        Ok(parts)
    }
}
