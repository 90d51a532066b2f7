//! The command line.

use std::{net::SocketAddr, num::NonZeroUsize, path::PathBuf};

use clap::Parser;
use lurkt::attest::{Policy, RootName};
use tracing::level_filters::LevelFilter;

use crate::config::{LogTarget, OriginUrl, WafMode};

/// A caching reverse proxy that holds no site's key
///
/// Flags override the config file. SIGHUP reads that file again.
#[derive(Clone, Parser)]
#[command(version)]
pub(crate) struct Args {
    /// The credential that `lurkt engine add` wrote
    #[arg(long, value_name = "FILE", required_unless_present = "config")]
    pub(crate) service: Option<PathBuf>,
    /// Where to take connections; repeat it for more; port 0 picks a free one
    #[arg(long, value_name = "ADDR", required_unless_present = "config")]
    pub(crate) listen: Vec<SocketAddr>,
    /// The server behind every name that no site has: http://HOST, https://HOST or tcp://HOST:PORT
    #[arg(long, value_name = "URL", required_unless_present = "config")]
    pub(crate) origin: Option<OriginUrl>,
    /// Inspect the requests for --origin with the OWASP Core Rule Set
    #[arg(long, value_name = "MODE", requires = "origin")]
    pub(crate) waf: Option<WafMode>,
    /// A TOML file of sites and settings
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// Say whether the edge would start, and exit
    #[arg(long)]
    pub(crate) check: bool,
    /// Where to serve /metrics and /health, and to take purges from this machine
    #[arg(long, value_name = "ADDR")]
    pub(crate) admin: Option<SocketAddr>,
    /// Where to log each request: a file, stdout or off [default: stdout]
    #[arg(long, value_name = "FILE")]
    pub(crate) access_log: Option<LogTarget>,
    /// Attest this machine to the Service with this root of trust: tpm, tpm:ADDRESS, tdx or snp
    #[arg(long, value_name = "ROOT")]
    pub(crate) attest: Option<RootName>,
    /// The time between this machine's quotes [default: 600]
    #[arg(long, value_name = "SECONDS")]
    pub(crate) attest_interval: Option<u32>,
    /// Use the Service only while it proves this measurement
    #[arg(long, value_name = "KIND:MEASUREMENT", conflicts_with = "policy")]
    pub(crate) expect: Option<Policy>,
    /// Use the Service only while its evidence meets the policy in this file
    #[arg(long, value_name = "FILE")]
    pub(crate) policy: Option<PathBuf>,
    /// How many threads serve connections [default: one for each core]
    #[arg(long, value_name = "N")]
    pub(crate) workers: Option<NonZeroUsize>,
    /// How much to log on stderr: off, error, warn, info, debug or trace
    #[arg(long, env = "LURKT_LOG", value_name = "LEVEL", default_value = "info")]
    pub(crate) log: LevelFilter,
}
