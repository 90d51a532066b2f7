//! The enclave under test: its own code in the rig, or a signed enclave in Intel's simulator.

use std::{
    env,
    path::{Path, PathBuf},
};

use lurkt::Enclave;

/// The `TCSNum` of every enclave that `enclave/check` builds.
pub const THREADS: usize = 4;

/// The enclave of [`TestHost::Enclave`](crate::TestHost::Enclave).
pub fn usual() -> Enclave {
    match simulated("usual") {
        Some(file) => Enclave::simulation(file),
        None => Enclave::simulation(built("rig")).runtime(built(DOUBLE)),
    }
}

/// The files of [`usual`]: the enclave and its runtime.
pub fn files() -> (PathBuf, PathBuf) {
    match simulated("usual") {
        Some(file) => (file, "libsgx_urts_sim.so".into()),
        None => (built("rig"), built(DOUBLE)),
    }
}

/// A signed enclave, if `LURKT_SIMULATED` names the folder that `enclave/check --simulator` fills.
///
/// The names are `usual`, `upgraded`, `debug` and `other-signer`.
pub fn simulated(name: &str) -> Option<PathBuf> {
    Some(Path::new(&env::var_os("LURKT_SIMULATED")?).join(format!("{name}.so")))
}

/// `rig`, `rig-debug` or [`DOUBLE`]. It panics if the file has not been built.
pub fn built(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../enclave/target/rig");
    let file = folder.join(name);
    assert!(
        file.exists(),
        "{} is missing; run enclave/check",
        file.display()
    );
    file
}

/// The test double of Intel's untrusted runtime.
pub const DOUBLE: &str = "libdouble.so";
