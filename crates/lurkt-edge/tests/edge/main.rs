//! The `lurkt-edge` program, between real clients, a remote Service and real origins.

#![cfg(target_os = "linux")]

mod basics;
mod browser;
mod cache;
mod cache_disk;
mod cache_fills;
mod cache_tenants;
mod fields;
mod framing;
mod limits;
mod memory;
mod observing;
mod origins;
mod reload;
mod sites;
mod support;
mod tcp;
mod trust;
#[cfg(feature = "waf")]
mod waf;
#[cfg(feature = "waf")]
mod waf_processes;
#[cfg(not(feature = "waf"))]
mod without_waf;
