//! The experiments. Each gives the tables of one part of the page.

mod attestation;
mod connections;
mod edge;
mod fleet;
mod hosts;
mod latency;
mod link;
mod paper;
mod scaling;

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub(crate) use self::connections::hold;
use super::{bench::Bench, build::Program, report::Table, servers::Peer};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Section {
    /// CPU per new connection, beside stock rustls and nginx
    Connections,
    /// The experiments of the LURK-T paper, beside its figures
    Paper,
    /// Latency at 1, 32 and 1,000 in parallel, and a large download
    Latency,
    /// The plain config, the remote link and the enclave's code
    Hosts,
    /// Two Service workers against one, and memory over a million handshakes
    Scaling,
    /// A slow link, many keys, and Services that die or stall
    Link,
    /// lurkt-edge beside nginx as a caching proxy, and with many tenants
    Edge,
    /// An attested handshake against a plain one, and verifying a quote
    Attestation,
    /// Replicas on etcd: their costs, revocations, and an outage
    Fleet,
}

impl Section {
    /// Builds or finds every program that it needs, so that a missing one is reported at once.
    pub(crate) fn prepare(self, bench: &Bench) -> Result<()> {
        match self {
            Self::Connections | Self::Latency => bench
                .args
                .peers()
                .iter()
                .try_for_each(|peer| peer.prepare(bench)),
            Self::Paper | Self::Attestation => Ok(()),
            Self::Fleet => fleet::prepare(bench),
            Self::Hosts => hosts::prepare(bench),
            Self::Scaling => Peer::Lurkt.prepare(bench),
            Self::Edge => edge::prepare(bench),
            Self::Link => {
                Peer::Lurkt.prepare(bench)?;
                bench.program(Program::LURKT).map(drop)
            }
        }
    }

    pub(crate) fn run(self, bench: &Bench) -> Result<Vec<Table>> {
        match self {
            Self::Connections => connections::run(bench),
            Self::Paper => paper::run(bench),
            Self::Latency => latency::run(bench),
            Self::Hosts => hosts::run(bench),
            Self::Scaling => scaling::run(bench),
            Self::Edge => edge::run(bench),
            Self::Link => link::run(bench),
            Self::Attestation => attestation::run(bench),
            Self::Fleet => fleet::run(bench),
        }
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
