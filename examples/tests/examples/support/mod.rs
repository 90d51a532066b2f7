//! What the tests share: a server process, a client for it, and keys.

mod client;
// A dependency on the test kit would be built with each example.
#[path = "../../../../crates/lurkt-testkit/src/credulous.rs"]
#[allow(dead_code, unreachable_pub, reason = "it is a library's module")]
mod credulous;
mod keys;
mod server;

pub(crate) use client::{Client, Protocol, Reply};
pub(crate) use credulous::Credulous;
pub(crate) use keys::{KeyFiles, KeyType};
pub(crate) use server::{Server, example, file_server};

use std::time::Duration;

/// Turns a hang into a failure. It is far longer than anything that a test waits for.
pub(crate) async fn eventually<T>(future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(Duration::from_secs(120), future).await;
    outcome.expect("the server never reacted")
}

/// Bytes in which a wrong offset shows.
pub(crate) fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|i| (i % 251) as u8).collect()
}
