//! The Engine and its hosts, through the public API and against rustls clients.

mod algorithms;
mod calls;
mod certificates;
mod client_auth;
mod concurrency;
mod failures;
mod greeting;
mod hello;
#[cfg(target_os = "linux")]
mod isolated;
mod quic;
mod resumption;
mod secrets;
mod settings;
mod setup;
mod support;
mod tls12;
