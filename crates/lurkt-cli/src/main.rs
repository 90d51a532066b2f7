//! The `lurkt` command, which runs and administers a key service for remote Engines.

#![forbid(unsafe_code)]

mod args;
mod certificate;
mod claims;
mod client;
mod commands;
mod config;
mod duration;
mod enrol;
mod error;
mod fleet;
mod folder;
mod host;
mod output;
mod policy;
mod store;
mod tokens;
mod trust;

use std::process::ExitCode;

use tokio::runtime::{Builder, Runtime};
use tracing::level_filters::LevelFilter;

use crate::error::{Exit, Result};

fn main() -> ExitCode {
    let cli = args::parse();
    match cli.command.run(&cli.global) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::complain("error", &error.to_string());
            ExitCode::from(error.exit as u8)
        }
    }
}

/// A runtime on this thread alone, which is enough for all but `serve`.
fn runtime() -> Result<Runtime> {
    build(Builder::new_current_thread())
}

fn build(mut builder: Builder) -> Result<Runtime> {
    let runtime = builder.enable_all().build();
    runtime.map_err(|error| {
        Exit::Failed
            .because(error)
            .about("cannot start the runtime")
    })
}

fn log_to_stderr(level: LevelFilter) {
    // A command that opens several links comes here for each, and the first setting stays.
    let _ = tracing_subscriber::fmt()
        .with_max_level(level)
        .with_writer(std::io::stderr)
        // Reporting that standard error is closed would panic.
        .log_internal_errors(false)
        .try_init();
}
