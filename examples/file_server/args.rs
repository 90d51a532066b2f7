//! The command line.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::{Parser, ValueEnum};
use lurkt::Mode;
use lurkt::attest::{Policy, RootName, load_policy};

/// Serves a folder over HTTPS without holding the TLS key.
#[derive(Parser)]
#[command(name = "file_server")]
pub(crate) struct Args {
    /// Address to listen on; port 0 picks a free port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8443")]
    pub(crate) listen: SocketAddr,

    /// Folder to serve [default: a small demo]
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,

    /// Certificate chain [default: a new self-signed certificate for localhost]
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,

    /// Private key of the certificate
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,

    /// How much of the handshake the Service keeps to itself: active, passive or keyless
    #[arg(long, default_value_t = Mode::Active)]
    pub(crate) mode: Mode,

    /// Also serve TLS 1.2 clients, whose connections the Service only signs for
    #[arg(long)]
    pub(crate) tls12: bool,

    /// Tell browsers to reach this host name only over HTTPS, on every port, for a year
    #[arg(long)]
    pub(crate) hsts: bool,

    /// Use a Service that `lurkt serve` runs, given the file that `lurkt engine add` wrote
    #[arg(long, value_name = "FILE", conflicts_with_all = NOT_REMOTE)]
    pub(crate) service: Option<PathBuf>,

    /// Use that Service only while it proves this measurement
    #[arg(long, value_name = "KIND:MEASUREMENT", requires = "service", conflicts_with_all = NOT_REMOTE)]
    expect: Option<Policy>,

    /// Use that Service only while its evidence meets the policy in this file
    #[arg(long, value_name = "FILE", requires = "service", conflicts_with = "expect", conflicts_with_all = NOT_REMOTE)]
    policy: Option<PathBuf>,

    /// Attest the Service to clients, or with --service this machine to the Service: tpm, sgx, tdx or snp
    #[arg(long, value_name = "ROOT")]
    pub(crate) attest: Option<RootName>,

    /// Where the Service runs
    #[arg(long, value_enum, default_value_t = Host::Isolated)]
    host: Host,

    /// The signed enclave, for the hosts sgx and sgx-sim
    #[arg(long, value_name = "FILE")]
    enclave: Option<PathBuf>,

    /// Keep the key sealed in this file, and use it from there if the file exists
    #[arg(long, value_name = "FILE", requires = "enclave")]
    pub(crate) sealed: Option<PathBuf>,

    /// Use plain rustls with the key in this process, as a baseline
    #[arg(long, conflicts_with_all = ["mode", "tls12", "service", "host", "enclave", "attest"])]
    pub(crate) local_key: bool,
}

impl Args {
    pub(crate) fn root(&self) -> &Path {
        self.root.as_deref().unwrap_or(Path::new(DEMO_FOLDER))
    }

    pub(crate) fn host(&self) -> Result<lurkt::Host> {
        Ok(match (self.host, &self.enclave) {
            (Host::Isolated, None) => lurkt::Host::Isolated,
            (Host::InProcess, None) => lurkt::Host::InProcess,
            #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
            (Host::Sgx, Some(file)) => lurkt::Host::Sgx(lurkt::Enclave::hardware(file)),
            #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
            (Host::SgxSim, Some(file)) => lurkt::Host::Sgx(lurkt::Enclave::simulation(file)),
            (Host::Sgx | Host::SgxSim, None) => {
                bail!("this host needs --enclave FILE; docs/sgx.md says how to build one")
            }
            (_, Some(_)) => bail!("--enclave needs --host sgx or sgx-sim, on x86-64 Linux"),
        })
    }

    /// What a remote Service must prove, if anything.
    pub(crate) fn policy(&self) -> Result<Option<Policy>> {
        let file = self.policy.as_ref().map(load_policy).transpose()?;
        Ok(file.or(self.expect.clone()))
    }

    /// The certificate file and the key file, if they were given.
    pub(crate) fn key_files(&self) -> Option<(&Path, &Path)> {
        self.cert.as_deref().zip(self.key.as_deref())
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Host {
    /// In a confined child process
    Isolated,
    /// In this process, which protects nothing
    InProcess,
    /// In an enclave on Intel SGX hardware
    Sgx,
    /// In Intel's SGX simulator, which protects nothing
    SgxSim,
}

/// The flags that make no sense with a remote Service.
const NOT_REMOTE: [&str; 8] = [
    "cert",
    "key",
    "mode",
    "tls12",
    "host",
    "enclave",
    "sealed",
    "local_key",
];

const DEMO_FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/file_server/demo");
