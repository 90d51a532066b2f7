//! Randomness for the enclave, straight from the processor, where the host cannot touch it.

#![no_std]
#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

/// The processor's generator has failed.
#[derive(Debug)]
pub struct Error;

/// Fills `bytes` from RDRAND.
pub fn getrandom(bytes: &mut [u8]) -> Result<(), Error> {
    for chunk in bytes.chunks_mut(8) {
        chunk.copy_from_slice(&word()?.to_ne_bytes()[..chunk.len()]);
    }
    Ok(())
}

/// Intel's guide to its generator says that ten failures in a row mean a fault.
fn word() -> Result<u64, Error> {
    for _ in 0..10 {
        let mut word = 0;
        // SAFETY: every processor with SGX has RDRAND.
        if unsafe { core::arch::x86_64::_rdrand64_step(&mut word) } == 1 {
            return Ok(word);
        }
    }
    Err(Error)
}
