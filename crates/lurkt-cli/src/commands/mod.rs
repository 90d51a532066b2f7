//! The commands, one file for each family.

#[cfg(feature = "acme")]
mod acme;
mod admin;
mod attest;
mod audit;
mod backup;
mod check;
mod engine;
mod init;
mod join;
mod key;
mod member;
mod replica;
mod reseal;
mod rules;
mod serve;
mod status;
mod tenant;
mod time;

use std::path::{Path, PathBuf};

use clap::{CommandFactory, Subcommand};
use clap_complete::Shell;
use lurkt::link::format_key;
use serde_json::json;

use crate::{
    args::{Cli, Global},
    config::Config,
    enrol::{new_identity, write_new},
    error::{Exit, Result},
    output::{Output, print},
};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make a new state folder, or a replica's
    #[group(skip)]
    Init {
        #[command(flatten)]
        init: init::Init,
        #[command(flatten)]
        join: Box<join::Join>,
    },
    /// Change what seals a state folder
    Reseal(reseal::Reseal),
    /// Run the Service
    Serve(Box<serve::Serve>),
    /// Manage private keys, which leave only in an encrypted backup
    #[command(subcommand)]
    Key(key::Key),
    /// Obtain and install certificates
    #[command(subcommand)]
    Cert(key::Cert),
    /// Manage the servers that may use the keys
    #[command(subcommand)]
    Engine(engine::Engine),
    /// Manage administrators
    #[command(subcommand)]
    Admin(admin::Admin),
    /// Manage tenants, each with keys and Engines of its own
    #[command(subcommand)]
    Tenant(tenant::Tenant),
    /// Take signed time from Roughtime servers
    #[command(subcommand)]
    Time(time::Time),
    /// Manage the Services that share this state through a store
    #[command(subcommand)]
    Replica(replica::Replica),
    /// Check a key's receipts, or recover its handshakes' secrets
    #[command(subcommand)]
    Audit(audit::Audit),
    /// Make, check and restore encrypted backups
    #[command(subcommand)]
    Backup(backup::Backup),
    /// Say whether the Service is running, and what protects the keys
    Status,
    /// Make a full and a resumed handshake with a server
    Check(check::Check),
    /// Look at evidence
    #[command(subcommand)]
    Attest(attest::Attest),
    /// Make a key for an Engine or administrator, and print its public half
    Keygen {
        /// The private key file to write, which must not exist
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Validate a config file
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Print completions for a shell
    Completions { shell: Shell },
}

impl Command {
    pub(crate) fn run(self, global: &Global) -> Result {
        let output = global.output();
        if global.expected.is_flag && self.meets_no_evidence() {
            return Err(Exit::Usage.because(
                "this command verifies no evidence; leave out --expect and --policy (for Engines' evidence, see `lurkt engine add --require`)",
            ));
        }
        match self {
            Self::Init { init, join } => match join.join {
                Some(service) => join.run(service, init, global),
                None => init.run(global),
            },
            Self::Reseal(command) => command.run(global),
            Self::Serve(command) => command.run(global),
            Self::Key(command) => command.run(global),
            Self::Cert(command) => command.run(global),
            Self::Engine(command) => command.run(global),
            Self::Admin(command) => command.run(global),
            Self::Tenant(command) => command.run(global),
            Self::Time(command) => command.run(global),
            Self::Replica(command) => command.run(global),
            Self::Audit(command) => command.run(global),
            Self::Backup(command) => command.run(global),
            Self::Status => status::run(global),
            Self::Check(command) => command.run(global),
            Self::Attest(command) => command.run(global),
            Self::Keygen { out } => keygen(output, &out),
            Self::Config(ConfigCommand::Check { file }) => {
                Config::load(&file)?;
                output.show(
                    &json!({ "ok": true }),
                    [format!("{} is valid.", file.display())],
                )
            }
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "lurkt", &mut script);
                print(&String::from_utf8_lossy(&script))
            }
        }
    }

    fn meets_no_evidence(&self) -> bool {
        matches!(
            self,
            Self::Init { .. }
                | Self::Reseal(_)
                | Self::Serve(_)
                | Self::Backup(backup::Backup::Verify(_))
                | Self::Keygen { .. }
                | Self::Config(_)
                | Self::Completions { .. }
        )
    }
}

#[derive(Subcommand)]
pub(crate) enum ConfigCommand {
    /// Say whether `lurkt serve` would take this file
    Check { file: PathBuf },
}

fn keygen(output: Output, out: &Path) -> Result {
    let identity = new_identity()?;
    write_new(out, &identity.expose())?;
    let key = format_key(identity.public());
    output.show(&json!({ "public_key": key }), [key])
}
