//! The command line.

use std::{num::NonZeroUsize, path::PathBuf};

use clap::{Parser, Subcommand, ValueEnum};

use super::{
    build::workspace,
    cpus::Placement,
    sections::Section,
    servers::{Engine, Peer},
};

/// Measures lurkt beside its peers, and writes the figures into docs/performance.md.
///
/// With --quick, --rows, --servers or --placement it only prints them, unless --write is given too.
#[derive(Parser)]
#[command(name = "compare", disable_help_subcommand = true)]
pub(crate) struct Args {
    /// Run only these sections
    #[arg(long, value_name = "SECTION", value_delimiter = ',')]
    only: Vec<Section>,

    /// Keep only the rows with these names, such as P-256/X25519 or resumed, in any case
    #[arg(long, value_name = "ROW", value_delimiter = ',')]
    rows: Vec<String>,

    /// Keep only these servers
    #[arg(long, value_name = "SERVER", value_delimiter = ',')]
    servers: Vec<Peer>,

    /// Leave these servers out
    #[arg(long, value_name = "SERVER", value_delimiter = ',')]
    without: Vec<Peer>,

    /// Leave out the enclave, whose build is slow
    #[arg(long)]
    pub(crate) no_enclave: bool,

    /// Measure connections only with the server pinned, or only unpinned
    #[arg(long)]
    pub(crate) placement: Option<Placement>,

    /// Take fewer and shorter samples
    #[arg(long)]
    pub(crate) quick: bool,

    /// How many samples to take of each figure [default: 7, or 3 with --quick]
    #[arg(long, value_name = "N")]
    rounds: Option<NonZeroUsize>,

    /// Measure nothing else, but keep the first server and row under load, for a profiler
    #[arg(long, value_name = "SECONDS", conflicts_with = "only")]
    pub(crate) hold: Option<u64>,

    /// The nginx that has a local key
    #[arg(long, value_name = "FILE", env = "NGINX", default_value = "nginx")]
    pub(crate) nginx: PathBuf,

    /// The nginx that uses SoftHSM, built on an OpenSSL that has the pkcs11 engine
    #[arg(long, value_name = "FILE", default_value = "/usr/sbin/nginx")]
    pub(crate) softhsm_nginx: PathBuf,

    /// SoftHSM's PKCS#11 module
    #[arg(
        long,
        value_name = "FILE",
        default_value = "/usr/lib/softhsm/libsofthsm2.so"
    )]
    pub(crate) softhsm_module: PathBuf,

    /// Use the programs that the last run built
    #[arg(long)]
    pub(crate) no_build: bool,

    /// Write the figures of a quick or filtered run too
    #[arg(long)]
    write: bool,

    /// The folder with performance.md [default: the repository's docs]
    #[arg(long, value_name = "DIR")]
    docs: Option<PathBuf>,

    #[command(subcommand)]
    pub(crate) hidden: Option<Hidden>,
}

/// What the comparison starts copies of itself for.
#[derive(Subcommand)]
pub(crate) enum Hidden {
    #[command(hide = true)]
    Engine(Engine),
}

impl Args {
    pub(crate) fn sections(&self) -> Vec<Section> {
        chosen(&self.only)
    }

    pub(crate) fn peers(&self) -> Vec<Peer> {
        let mut peers = chosen(&self.servers);
        peers.retain(|peer| !self.without.contains(peer));
        peers
    }

    pub(crate) fn keeps_row(&self, name: &str) -> bool {
        self.rows.is_empty() || self.rows.iter().any(|row| row.eq_ignore_ascii_case(name))
    }

    pub(crate) fn rounds(&self) -> usize {
        let default = if self.quick { 3 } else { 7 };
        self.rounds.map_or(default, NonZeroUsize::get)
    }

    pub(crate) fn writes(&self) -> bool {
        let filtered =
            !self.rows.is_empty() || !self.servers.is_empty() || self.placement.is_some();
        self.write || !(self.quick || filtered)
    }

    pub(crate) fn docs(&self) -> PathBuf {
        self.docs.clone().unwrap_or(workspace().join("docs"))
    }
}

/// The values in `filter` in their declared order, or all of them if it is empty.
fn chosen<T: ValueEnum + PartialEq>(filter: &[T]) -> Vec<T> {
    let all = T::value_variants().iter().cloned();
    all.filter(|value| filter.is_empty() || filter.contains(value))
        .collect()
}
