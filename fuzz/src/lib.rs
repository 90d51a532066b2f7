//! The bodies of lurkt's fuzz targets. Each module has `run`, for one input, and `seeds`.

#![forbid(unsafe_code)]

pub mod engine;
mod fixture;
mod input;
pub mod key_files;
pub mod link;
mod operated;
mod requests;
pub mod service;
pub mod state;

use std::{fs, path::Path};

/// Writes a target's seeds to its default corpus folder, before libFuzzer reads that.
pub fn plant(target: &str, seeds: fn() -> Vec<Vec<u8>>) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("corpus")
        .join(target);
    fs::create_dir_all(&folder).unwrap();
    for (index, seed) in seeds().iter().enumerate() {
        fs::write(folder.join(format!("seed-{index}")), seed).unwrap();
    }
}
