//! The `lurkt-edge` program, between real clients, a remote Service and real origins.

#![cfg(target_os = "linux")]

mod basics;
mod cache;
mod cache_disk;
mod cache_fills;
mod cache_tenants;
#[allow(dead_code, unused_imports)]
mod support;
#[cfg(feature = "waf")]
mod waf;
#[cfg(not(feature = "waf"))]
mod without_waf;
