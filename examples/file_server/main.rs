//! An HTTPS file server that does not hold its own key.
//!
//! ```text
//! cargo run --release --example file_server
//! cargo run --release --example file_server -- --root site --cert chain.pem --key key.pem
//! cargo run --release --example file_server -- --root site --service edge.toml
//! ```
//!
//! Everything that concerns lurkt is in `tls.rs`. The rest is an ordinary hyper server.

mod args;
mod curl;
mod files;
mod http;
mod root;
mod server;
mod signals;
mod tls;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use tracing_subscriber::filter::LevelFilter;

use crate::args::Args;
use crate::curl::CurlCommand;
use crate::files::Files;
use crate::http::Http;
use crate::server::Server;
use crate::signals::Signals;
use crate::tls::Tls;

/// A connection makes many small allocations, which cost the C library's allocator twice as much.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    tracing_subscriber::fmt()
        .with_max_level(LevelFilter::WARN)
        .with_writer(io::stderr)
        .init();
    match run(Args::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(args: Args) -> Result<()> {
    let root = args.root();
    let files =
        Files::open(root, args.hsts).with_context(|| format!("cannot serve {}", root.display()))?;
    let listener =
        server::listen(args.listen).with_context(|| format!("cannot listen on {}", args.listen))?;
    let tls = Tls::start(&args)?;
    let signals = Signals::catch().context("cannot catch signals")?;

    let address = listener.local_addr()?;
    let curl = CurlCommand::new(address, &tls.chain)?;
    writeln!(
        io::stdout(),
        "Serving {}\nURL: https://{address}/\nTry: {curl}\nKey protection: {}",
        root.display(),
        tls.protection,
    )?;

    // On a worker thread the accept loop starts a connection without waking another thread.
    let server = Server::new(tls.acceptor, Http::new(files));
    Ok(tokio::spawn(server.run(listener, signals)).await?)
}
