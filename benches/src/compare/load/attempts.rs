//! A load that counts failures and carries on.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::Result;
use tokio::{task::JoinSet, time::timeout};

use super::{Client, PATIENCE};
use crate::compare::{interrupt, workload::Workload};

pub(crate) struct Attempt {
    pub(crate) time: Duration,
    pub(crate) failed: bool,
}

/// Has each of `parallel` clients connect once, and then again until `window` has passed.
pub(crate) async fn attempts(
    address: SocketAddr,
    parallel: usize,
    window: Duration,
) -> Result<Vec<Attempt>> {
    let end = Instant::now() + window;
    let repeat = |_| async move {
        let client = Client::new(address, Workload::P256)?;
        let mut attempts = Vec::new();
        while attempts.is_empty() || Instant::now() < end {
            interrupt::check()?;
            let start = Instant::now();
            let failed = !matches!(timeout(PATIENCE, client.visit()).await, Ok(Ok(_)));
            attempts.push(Attempt {
                time: start.elapsed(),
                failed,
            });
        }
        Ok(attempts)
    };
    let tasks: JoinSet<_> = (0..parallel).map(repeat).collect();
    let each: Result<Vec<_>> = tasks.join_all().await.into_iter().collect();
    Ok(each?.into_iter().flatten().collect())
}
