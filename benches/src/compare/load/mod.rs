//! The load: many clients on one thread, each opening a connection as its last one closes.

mod attempts;
mod client;
mod tls;

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tokio::{runtime::Builder, task::JoinSet, time::timeout};

pub(crate) use self::{
    attempts::{Attempt, attempts},
    client::{Client, Visit},
};
use super::{interrupt, workload::Workload};

pub(crate) struct Load {
    clients: Vec<Arc<Client>>,
    resumes: bool,
}

impl Load {
    /// Each client connects once, which gives it a ticket.
    pub(crate) fn new(address: SocketAddr, workload: Workload, parallel: usize) -> Result<Self> {
        let clients = (0..parallel).map(|_| Client::new(address, workload).map(Arc::new));
        let load = Self {
            clients: clients.collect::<Result<_>>()?,
            resumes: workload.resumes,
        };
        block_on(load.visits(Duration::ZERO))?;
        Ok(load)
    }

    /// Opens connections for `window`, and returns when the last has closed.
    pub(crate) fn run(&self, window: Duration) -> Result<Vec<Visit>> {
        let visits = block_on(self.visits(window))?;
        // Stock rustls keeps 256 sessions, so a client that falls behind can lose its own.
        let strays = visits
            .iter()
            .filter(|visit| visit.resumed != self.resumes)
            .count();
        ensure!(
            strays * 100 <= visits.len(),
            "{strays} of {} handshakes did not resume",
            visits.len()
        );
        Ok(visits)
    }

    async fn visits(&self, window: Duration) -> Result<Vec<Visit>> {
        let end = Instant::now() + window;
        let repeat = |client: Arc<Client>| async move {
            let mut visits = vec![client.visit().await?];
            while Instant::now() < end {
                interrupt::check()?;
                visits.push(client.visit().await?);
            }
            anyhow::Ok(visits)
        };
        let mut tasks: JoinSet<_> = self.clients.iter().cloned().map(repeat).collect();
        let mut visits = Vec::new();
        let all = async {
            while let Some(task) = tasks.join_next().await {
                visits.extend(task??);
            }
            Ok(visits)
        };
        timeout(window + PATIENCE, all)
            .await
            .context("the server does not answer")?
    }
}

/// Runs `future`, and the tasks that it spawns, on this thread.
pub(crate) fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(future)
}

/// Longer than any server's handshake deadline.
const PATIENCE: Duration = Duration::from_secs(15);
