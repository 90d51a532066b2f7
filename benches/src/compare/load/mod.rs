//! The load: many clients on one thread, each starting a visit as its last one ends.

mod attempts;
mod client;
mod tls;

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tokio::{
    runtime::{Builder, Runtime},
    sync::Mutex,
    task::{JoinSet, yield_now},
    time::timeout,
};

use self::client::Open;
pub(crate) use self::{
    attempts::{Attempt, attempts},
    client::{Client, Visit},
};
use super::{interrupt, workload::Workload};

pub(crate) struct Load {
    visitors: Vec<Arc<Visitor>>,
    workload: Workload,
    /// Open connections belong to it.
    runtime: Runtime,
}

/// A client, and its connection if that stays open.
type Visitor = (Client, Mutex<Option<Open>>);

impl Load {
    /// Each client connects once, which gives it a ticket.
    pub(crate) fn new(address: SocketAddr, workload: Workload, parallel: usize) -> Result<Self> {
        let visitor = |_| {
            Ok(Arc::new((
                Client::new(address, workload)?,
                Mutex::default(),
            )))
        };
        let load = Self {
            visitors: (0..parallel).map(visitor).collect::<Result<_>>()?,
            runtime: runtime()?,
            workload,
        };
        load.runtime.block_on(load.visits(Duration::ZERO))?;
        Ok(load)
    }

    /// Starts visits for `window`, and returns when the last has ended.
    pub(crate) fn run(&self, window: Duration) -> Result<Vec<Visit>> {
        let visits = self.runtime.block_on(self.visits(window))?;
        // Stock rustls keeps 256 sessions, so a client that falls behind can lose its own.
        let strays = visits
            .iter()
            .filter(|visit| visit.resumed != self.workload.resumes)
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
        let repeat = |visitor: Arc<Visitor>| async move {
            let (client, kept) = (&visitor.0, &mut *visitor.1.lock().await);
            let mut visits = vec![client.next(kept).await?];
            while Instant::now() < end {
                interrupt::check()?;
                visits.push(client.next(kept).await?);
            }
            anyhow::Ok(visits)
        };
        let mut poller = JoinSet::new();
        if self.workload.polls {
            poller.spawn(async {
                loop {
                    yield_now().await;
                }
            });
        }
        let mut tasks: JoinSet<_> = self.visitors.iter().cloned().map(repeat).collect();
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
    runtime()?.block_on(future)
}

fn runtime() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}

/// Longer than any server's handshake deadline.
const PATIENCE: Duration = Duration::from_secs(15);
