//! Shares the inspections among sites and clients, so that costly requests hold up only their own.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
    thread,
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::shares::Network;

/// One site's places. It has half of all, and three times those of a client.
pub(super) struct Turns(Arc<Semaphore>);

/// The right to run one inspection.
pub(super) type Turn = [OwnedSemaphorePermit; 3];

impl Turns {
    pub(super) fn new() -> Self {
        Self(places(3))
    }

    /// A client has few places in its site's queue, and a site few in the queue of all.
    pub(super) async fn wait(&self, client: Network) -> Option<Turn> {
        let (hasher, clients) = &*CLIENTS;
        let client = &clients[hasher.hash_one(client) as usize % clients.len()];
        let take = async |from: &Arc<Semaphore>| from.clone().acquire_owned().await.ok();
        Some([take(client).await?, take(&self.0).await?, take(&ALL).await?])
    }
}

fn places(for_each_core: usize) -> Arc<Semaphore> {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    Semaphore::new(for_each_core * *CORES).into()
}

static ALL: LazyLock<Arc<Semaphore>> = LazyLock::new(|| places(6));

/// Clients that fall on one of these share its places, and cannot choose with whom.
static CLIENTS: LazyLock<(RandomState, Vec<Arc<Semaphore>>)> =
    LazyLock::new(|| (RandomState::new(), (0..4096).map(|_| places(1)).collect()));
