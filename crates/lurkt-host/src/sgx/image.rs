//! A signed enclave file, and whether this machine can run it.

use std::{
    arch::is_x86_feature_detected as has,
    fs::File,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
};

use lurkt_proto::enclave::MAX_WORKERS;

use super::runtime::Runtime;
use crate::{Error, Protection, files};

/// A signed enclave file, and where it is to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Enclave {
    file: PathBuf,
    hardware: bool,
    runtime: Option<PathBuf>,
}

impl Enclave {
    /// An enclave for SGX hardware. A file that was built for the simulator is refused.
    pub fn hardware(file: impl Into<PathBuf>) -> Self {
        Self {
            file: file.into(),
            hardware: true,
            runtime: None,
        }
    }

    /// An enclave for Intel's simulator, which protects nothing.
    pub fn simulation(file: impl Into<PathBuf>) -> Self {
        Self {
            hardware: false,
            ..Self::hardware(file)
        }
    }

    /// Loads Intel's untrusted runtime from this file, and not from the library path.
    #[must_use]
    pub fn runtime(mut self, library: impl Into<PathBuf>) -> Self {
        self.runtime = Some(library.into());
        self
    }
}

/// An enclave file with everything that it needs at hand.
pub(super) struct Image {
    pub(super) file: PathBuf,
    pub(super) runtime: Arc<Runtime>,
    pub(super) protection: Protection,
    pub(super) debug: bool,
    /// The enclave's `TCSNum`.
    pub(super) threads: NonZeroUsize,
}

impl Image {
    /// Names everything that is missing, not only the first.
    pub(super) fn open(enclave: &Enclave) -> Result<Self, Error> {
        let (library, advice) = match enclave.hardware {
            true => ("libsgx_urts.so.2", "install Intel's package libsgx-urts"),
            false => ("libsgx_urts_sim.so", "run `source $SGX_SDK/environment`"),
        };
        // The loader would search the library path for a file name with no folder.
        let chosen = enclave
            .runtime
            .as_ref()
            .map(std::path::absolute)
            .transpose()?;
        let runtime = Runtime::load(chosen.as_deref().unwrap_or(library.as_ref()))
            .map_err(|error| format!("Intel's SGX runtime is missing ({error}); {advice}"));
        let device = if enclave.hardware { device() } else { Ok(()) };
        match (label(enclave), runtime, device, processor()) {
            (Ok((protection, debug, threads)), Ok(runtime), Ok(()), Ok(())) => Ok(Self {
                file: std::path::absolute(&enclave.file)?,
                runtime: Arc::new(runtime),
                protection,
                debug,
                threads,
            }),
            (label, runtime, device, processor) => {
                let problems = [label.err(), device.err(), runtime.err(), processor.err()];
                Err(Error::Host(
                    problems
                        .into_iter()
                        .flatten()
                        .collect::<Vec<_>>()
                        .join(". Also, "),
                ))
            }
        }
    }
}

/// Reads what the build wrote into the file: `lurkt-enclave-1:PLATFORM:DEBUG:THREADS;`.
fn label(enclave: &Enclave) -> Result<(Protection, bool, NonZeroUsize), String> {
    let name = enclave.file.display();
    let content = files::read_if_present(&enclave.file, MAX_FILE)
        .map_err(|error| format!("the enclave file {name} cannot be read: {error}"))?
        .ok_or_else(|| {
            format!("the enclave file {name} is missing; build it with enclave/build")
        })?;
    let foreign = || {
        format!("{name} is not an enclave for this version of lurkt; build it with enclave/build")
    };
    let start = memchr::memmem::find(&content, LABEL).ok_or_else(foreign)? + LABEL.len();
    let len = memchr::memchr(b';', &content[start..]).ok_or_else(foreign)?;
    let fields: Vec<_> = str::from_utf8(&content[start..][..len])
        .map_err(|_| foreign())?
        .split(':')
        .collect();
    let [platform, debug @ ("release" | "debug"), threads] = fields[..] else {
        return Err(foreign());
    };
    let debug = debug == "debug";
    let protection = match (platform, enclave.hardware) {
        ("hardware", true) if debug => Protection::SgxDebug,
        ("hardware", true) => Protection::SgxHardware,
        ("simulation", false) => Protection::SgxSimulation,
        ("rig", false) => Protection::TestRig,
        ("hardware", false) => {
            return Err(format!(
                "{name} was built for SGX hardware; use the host `sgx`"
            ));
        }
        ("simulation" | "rig", true) => {
            return Err(format!(
                "{name} was not built for SGX hardware and would protect nothing; build it for hardware, or ask for the host `sgx-sim`"
            ));
        }
        _ => return Err(foreign()),
    };
    let threads = threads
        .parse()
        .ok()
        .filter(|n: &NonZeroUsize| n.get() <= MAX_WORKERS);
    Ok((protection, debug, threads.ok_or_else(foreign)?))
}

fn device() -> Result<(), String> {
    let Some(path) = DEVICES.iter().map(Path::new).find(|path| path.exists()) else {
        return Err(format!(
            "the SGX device {} is missing; it needs a processor with SGX, turned on in the firmware, and Linux 5.11 or later",
            DEVICES[0]
        ));
    };
    match File::options().read(true).write(true).open(path) {
        Ok(_) => Ok(()),
        Err(error) => Err(format!(
            "the SGX device {} cannot be opened ({error}); join the group that owns it",
            path.display()
        )),
    }
}

/// The enclave cannot ask for these features, and would fault without them.
fn processor() -> Result<(), String> {
    let enough = has!("avx2")
        && has!("bmi1")
        && has!("bmi2")
        && has!("adx")
        && has!("movbe")
        && has!("aes")
        && has!("pclmulqdq")
        && has!("rdrand");
    enough.then_some(()).ok_or_else(|| "this processor lacks one of AVX2, BMI2, ADX, AES-NI and RDRAND, which the enclave needs".into())
}

const LABEL: &[u8] = b"lurkt-enclave-1:";
const DEVICES: [&str; 3] = ["/dev/sgx_enclave", "/dev/sgx/enclave", "/dev/isgx"];
const MAX_FILE: u64 = 256 * 1024 * 1024;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_enclaves_file_is_only_so_long() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "lurkt-enclave-1:simulation:release:8;").unwrap();
        for over in [0, 1] {
            file.as_file().set_len((256 << 20) + over).unwrap();
            assert_eq!(label(&Enclave::simulation(file.path())).is_ok(), over == 0);
        }
    }

    #[test]
    fn only_a_release_build_on_hardware_counts_as_hardware() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (build, on_hardware, in_simulation) in [
            ("hardware:release", Some(Protection::SgxHardware), None),
            ("hardware:debug", Some(Protection::SgxDebug), None),
            ("simulation:release", None, Some(Protection::SgxSimulation)),
            ("simulation:debug", None, Some(Protection::SgxSimulation)),
            ("rig:release", None, Some(Protection::TestRig)),
        ] {
            std::fs::write(&file, format!("lurkt-enclave-1:{build}:8;")).unwrap();
            let protection = |enclave| label(&enclave).ok().map(|(protection, ..)| protection);
            assert_eq!(protection(Enclave::hardware(file.path())), on_hardware);
            assert_eq!(protection(Enclave::simulation(file.path())), in_simulation);
        }
    }
}
