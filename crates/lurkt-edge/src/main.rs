//! `lurkt-edge`: a caching reverse proxy that holds no site's key. See docs/edge.md.

#![forbid(unsafe_code)]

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
mod server;
mod sites;
mod tunnel;
#[cfg_attr(not(feature = "waf"), path = "waf/absent.rs")]
mod waf;
mod watched;

use std::{
    process::ExitCode,
    sync::{Mutex, MutexGuard, PoisonError},
};

use clap::Parser;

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
    let args = Args::parse();
    tracing_subscriber::fmt()
        .with_max_level(args.log)
        .with_writer(std::io::stderr)
        .with_target(false)
        .init();
    match server::run(args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// No lock of ours guards anything that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
