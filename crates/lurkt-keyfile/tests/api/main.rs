//! Tests of the public API. Every key is made at test time.

mod chains;
#[cfg(feature = "encrypted")]
mod encrypted;
#[cfg(feature = "encrypted")]
mod exporters;
mod formats;
mod mutation;
mod openssl;
mod refusals;
mod support;
