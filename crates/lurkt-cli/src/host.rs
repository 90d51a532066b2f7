//! Where the Service runs.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use lurkt_server::{Options, Protect};
use serde::{Deserialize, Serialize};

use crate::error::{Exit, Result};

/// A choice of host, which may leave parts open.
#[derive(Args, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Placement {
    /// Where the Service runs [default: where it last ran, at first isolated]
    #[arg(long, value_enum)]
    pub(crate) host: Option<Host>,
    /// The signed enclave, for the hosts sgx and sgx-sim
    #[arg(long, value_name = "FILE")]
    pub(crate) enclave: Option<PathBuf>,
}

impl Placement {
    /// Takes what is open from `fallback`.
    pub(crate) fn or(self, fallback: Self) -> Self {
        let needs_enclave = self.host != Some(Host::Isolated);
        Self {
            host: self.host.or(fallback.host),
            enclave: self.enclave.or(fallback.enclave.filter(|_| needs_enclave)),
        }
    }

    /// The options that start a Service here, if that is an enclave.
    pub(crate) fn in_enclave(&self) -> Result<Option<Options>> {
        let protect = match (self.host.unwrap_or(Host::Isolated), &self.enclave) {
            (Host::Isolated, None) => None,
            #[cfg(target_arch = "x86_64")]
            (Host::Sgx, Some(file)) => Some(Protect::Enclave(lurkt::Enclave::hardware(file))),
            #[cfg(target_arch = "x86_64")]
            (Host::SgxSim, Some(file)) => Some(Protect::Enclave(lurkt::Enclave::simulation(file))),
            (_, None) => {
                return Err(Exit::Usage
                    .because("this host needs a signed enclave; name it with --enclave FILE"));
            }
            (_, Some(_)) => {
                return Err(
                    Exit::Usage.because("an enclave needs --host sgx or sgx-sim, on x86-64")
                );
            }
        };
        Ok(protect.map(|protect: Protect| Options {
            host: lurkt_server::Host::Sgx,
            protect,
            ..Options::default()
        }))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Host {
    /// In a confined child process
    Isolated,
    /// In an enclave on Intel SGX hardware
    Sgx,
    /// In Intel's SGX simulator, which protects nothing
    SgxSim,
}
