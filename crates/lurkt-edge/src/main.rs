//! `lurkt-edge`: a caching reverse proxy that holds no site's key. See docs/edge.md.

#![cfg_attr(not(feature = "waf"), forbid(unsafe_code))]

mod access;
mod admin;
mod args;
mod body;
mod cache;
mod config;
mod connection;
mod edge;
mod forward;
mod metrics;
mod origin;
mod proxy;
mod route;
mod server;
mod shares;
mod sites;
mod socket;
mod tunnel;
#[cfg_attr(not(feature = "waf"), path = "waf/absent.rs")]
mod waf;
mod watched;

use std::{
    process::ExitCode,
    sync::{Mutex, MutexGuard, PoisonError},
};

use clap::Parser;
use tracing::level_filters::LevelFilter;

use crate::args::Args;

/// A connection makes many small allocations, which cost more in the C library's allocator.
#[cfg(not(feature = "waf"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The `modsecurity` crate frees the C library's strings with Rust's allocator, so they must be one.
#[cfg(feature = "waf")]
#[global_allocator]
static ALLOCATOR: std::alloc::System = std::alloc::System;

fn main() -> ExitCode {
    if let Some(code) = waf::run_if_loader() {
        return code;
    }
    let args = Args::parse();
    start_log(args.log);
    match server::run(args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn start_log(level: LevelFilter) {
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_writer(std::io::stderr)
        .with_target(false)
        .init();
}

/// No lock of ours guards anything that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
