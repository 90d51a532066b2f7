//! The `sgx` host against the enclave's own code, in the rig or in Intel's simulator.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod double;
mod ecall;
mod raw;
mod report;
mod sealing;
mod start;
mod support;
mod versions;
