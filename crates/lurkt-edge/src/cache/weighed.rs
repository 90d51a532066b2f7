//! A map that evicts to keep within a weight.

use std::{
    hash::{Hash, RandomState},
    sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard},
};

use quick_cache::{
    Weighter,
    unsync::{Cache, DefaultLifecycle},
};

/// It has no shards, so that a value may take any part of the capacity.
pub(super) struct Weighed<K, V, W>(RwLock<Map<K, V, W>>);

/// Its hash is keyed, since clients choose the URLs.
type Map<K, V, W> = Cache<K, V, W, RandomState>;

impl<K: Eq + Hash, V, W: Weighter<K, V>> Weighed<K, V, W> {
    pub(super) fn new(capacity: u64, weighter: W) -> Self {
        let (hash, lifecycle) = (RandomState::new(), DefaultLifecycle::default());
        Self(Map::with(capacity, weighter, hash, lifecycle).into())
    }

    pub(super) fn read(&self) -> RwLockReadGuard<'_, Map<K, V, W>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn write(&self) -> RwLockWriteGuard<'_, Map<K, V, W>> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}
