//! Tells ring what the processor has. ring would ask with CPUID, which faults in an enclave.

#![allow(unsafe_code, reason = "replaces a C function")]

use core::sync::atomic::{AtomicBool, Ordering};

static SHA_EXTENSIONS: AtomicBool = AtomicBool::new(false);

/// Takes the host's word on the one feature that only some SGX processors have.
///
/// A lie makes hashing slower, or ends the enclave. Both paths run in constant time.
pub(crate) fn allow_sha_extensions(allowed: bool) {
    SHA_EXTENSIONS.store(allowed, Ordering::Relaxed);
}

/// Defining ring's function here keeps ring's own out of the link.
#[unsafe(export_name = "ring_core_0_17_14__OPENSSL_cpuid_setup")]
extern "C" fn features(words: &mut [u32; 4]) {
    let sha = if SHA_EXTENSIONS.load(Ordering::Relaxed) {
        SHA
    } else {
        0
    };
    *words = [
        INTEL,
        PCLMUL | SSSE3 | SSE41 | MOVBE | AES | AVX,
        BMI1 | AVX2 | BMI2 | ADX | sha,
        0,
    ];
}

// ring's own flag, in EDX of leaf 1.
const INTEL: u32 = 1 << 30;
// ECX of leaf 1.
const PCLMUL: u32 = 1 << 1;
const SSSE3: u32 = 1 << 9;
const SSE41: u32 = 1 << 19;
const MOVBE: u32 = 1 << 22;
const AES: u32 = 1 << 25;
const AVX: u32 = 1 << 28;
// EBX of leaf 7.
const BMI1: u32 = 1 << 3;
const AVX2: u32 = 1 << 5;
const BMI2: u32 = 1 << 8;
const ADX: u32 = 1 << 19;
const SHA: u32 = 1 << 29;
