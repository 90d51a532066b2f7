//! The experiments. Each gives the tables of one part of the page.

mod connections;

use std::fmt;

use anyhow::Result;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub(crate) use self::connections::hold;
use super::{bench::Bench, report::Table};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Section {
    /// CPU per new connection, beside stock rustls and nginx
    Connections,
}

impl Section {
    /// Builds or finds every program that it needs, so that a missing one is reported at once.
    pub(crate) fn prepare(self, bench: &Bench) -> Result<()> {
        match self {
            Self::Connections => bench
                .args
                .peers()
                .iter()
                .try_for_each(|peer| peer.prepare(bench)),
        }
    }

    pub(crate) fn run(self, bench: &Bench) -> Result<Vec<Table>> {
        match self {
            Self::Connections => connections::run(bench),
        }
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
