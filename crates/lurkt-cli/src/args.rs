//! The command line, and the flags that every command takes.

use std::path::PathBuf;

use clap::{Args, CommandFactory, FromArgMatches, Parser, parser::ValueSource};
use lurkt::attest::Policy;

use crate::{commands::Command, error::Result, output::Output, policy::Expected};

/// Keeps TLS keys for servers elsewhere, which use them only while you allow it.
#[derive(Parser)]
#[command(name = "lurkt", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten, next_help_heading = "Global options")]
    pub(crate) global: Global,
}

#[derive(Args)]
pub(crate) struct Global {
    /// The state folder
    #[arg(long, global = true, env = "LURKT_STATE", value_name = "DIR")]
    pub(crate) state: Option<PathBuf>,
    /// A file with the passphrase that seals the state
    #[arg(
        long,
        global = true,
        env = "LURKT_STATE_PASSPHRASE_FILE",
        value_name = "FILE"
    )]
    pub(crate) state_passphrase_file: Option<PathBuf>,
    /// Act as this administrator, at the addresses in the file unless --state is given too
    #[arg(long, global = true, env = "LURKT_CREDENTIAL", value_name = "FILE")]
    pub(crate) credential: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) expected: Expected,
    /// Print data as JSON
    #[arg(long, global = true)]
    json: bool,
    #[arg(skip)]
    state_is_flag: bool,
}

impl Global {
    pub(crate) fn output(&self) -> Output {
        Output { json: self.json }
    }

    /// What the Service must prove, if anything.
    pub(crate) fn policy(&self) -> Result<Option<Policy>> {
        self.expected.policy()
    }

    /// The credential, if its addresses say which Service is meant.
    ///
    /// `LURKT_STATE` yields to it, and `--state` does not: no flag is silently passed over.
    pub(crate) fn remote(&self) -> Option<&PathBuf> {
        self.credential.as_ref().filter(|_| !self.state_is_flag)
    }
}

/// Exits with a message if the command line is wrong or asks for help.
pub(crate) fn parse() -> Cli {
    let matches = Cli::command().get_matches();
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    cli.global.state_is_flag = matches.value_source("state") == Some(ValueSource::CommandLine);
    cli.global.expected.prefer_flags(&matches);
    cli
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Cli::command().debug_assert();
    }
}
