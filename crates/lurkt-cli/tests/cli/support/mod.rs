//! What the tests share: a folder to run commands in, a server, an Engine and a CA.

mod authority;
mod engine;
mod serving;
mod site;

use std::{
    thread,
    time::{Duration, Instant},
};

pub(crate) use self::{
    authority::Authority,
    engine::Engine,
    serving::Serving,
    site::{LURKT, Site, text},
};

/// Waits for `condition`. The limit only turns a hang into a failure.
#[track_caller]
pub(crate) fn eventually(mut condition: impl FnMut() -> bool) {
    let limit = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < limit, "it never happened");
        thread::sleep(Duration::from_millis(20));
    }
}
