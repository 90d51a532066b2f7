//! The Service behind links in memory, with a heap that the test controls.

#![cfg(target_os = "linux")]

mod events;
mod heap;
mod members;
#[allow(dead_code, reason = "shared with the tests of the server")]
#[path = "../../../lurkt-server/tests/links/peer.rs"]
mod peer;
mod quotas;
mod races;
#[allow(dead_code, reason = "shared with the tests of the server")]
#[path = "../../../lurkt-server/tests/links/rig.rs"]
mod rig;
mod rooms;

/// A Service on the test's own thread.
fn start() -> rig::Rig {
    rig::Rig::clocked(Default::default()).0
}
