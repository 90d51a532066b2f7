//! Tests of the public API. Every key is made at test time.

mod chains;
mod formats;
mod mutation;
mod openssl;
mod refusals;
mod support;
