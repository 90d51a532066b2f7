//! The `lurkt-edge` program, between real clients, a remote Service and real origins.

#![cfg(target_os = "linux")]

mod basics;
#[allow(dead_code, unused_imports)]
mod support;
