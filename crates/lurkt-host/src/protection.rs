//! What really protects a key.

use std::fmt;

/// What stands between the Engine's process and the keys.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protection {
    /// Nothing: the Service shares the Engine's memory.
    Nothing,
    /// A separate process with this id, non-dumpable and confined by seccomp.
    Process(u32),
    /// An enclave on SGX hardware.
    SgxHardware,
    /// Nothing: a debug enclave on SGX hardware, which the host can read.
    SgxDebug,
    /// Nothing: Intel's SGX simulator, in the Engine's own process.
    SgxSimulation,
    /// The rig in which tests run the enclave's code. It is not SGX.
    TestRig,
    /// A Service at the other end of a link.
    Remote {
        /// Its address.
        address: String,
        /// What its host says protects it.
        claim: String,
    },
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => write!(f, "nothing (the Service shares this process's memory)"),
            Self::SgxHardware => write!(f, "an enclave on SGX hardware"),
            Self::SgxDebug => write!(
                f,
                "nothing (a debug enclave on SGX hardware, which this machine can read)"
            ),
            Self::SgxSimulation => write!(
                f,
                "nothing (SGX simulation, which shares this process's memory)"
            ),
            Self::TestRig => write!(f, "a test rig around the enclave's code, which is not SGX"),
            Self::Remote { address, claim } => write!(
                f,
                "a remote Service at {address}, whose host reports {claim:?}"
            ),
            Self::Process(id) => write!(
                f,
                "a separate process (pid {id}), non-dumpable and confined by seccomp"
            ),
        }
    }
}
