//! A map by name that many threads read without sharing one lock.

use alloc::{collections::BTreeMap, string::String, sync::Arc};
use core::ops::Bound::{Excluded, Unbounded};

use spin::RwLock;

pub(crate) struct Shards<T>([RwLock<BTreeMap<String, Arc<T>>>; SHARDS]);

impl<T> Shards<T> {
    pub(crate) fn find(&self, name: &str) -> Option<Arc<T>> {
        self.0[shard(name)].read().get(name).cloned()
    }

    /// Adds or replaces a value.
    pub(crate) fn insert(&self, name: &str, value: Arc<T>) {
        self.0[shard(name)].write().insert(name.into(), value);
    }

    pub(crate) fn remove(&self, name: &str) {
        self.0[shard(name)].write().remove(name);
    }

    pub(crate) fn count(&self) -> usize {
        self.0.iter().map(|shard| shard.read().len()).sum()
    }

    /// The values after the one named `after`, or all if that is empty, in an order that is fixed
    /// but not sorted. No lock is held between two of them.
    pub(crate) fn after(&self, after: &str) -> impl Iterator<Item = Arc<T>> {
        let (mut index, mut last) = (shard(after), String::from(after));
        core::iter::from_fn(move || {
            loop {
                let shard = self.0.get(index)?.read();
                if let Some((name, value)) =
                    shard.range::<str, _>((Excluded(&*last), Unbounded)).next()
                {
                    last.clone_from(name);
                    return Some(value.clone());
                }
                index += 1;
                last.clear();
            }
        })
    }
}

impl<T> Default for Shards<T> {
    fn default() -> Self {
        Self([const { RwLock::new(BTreeMap::new()) }; SHARDS])
    }
}

/// The empty name is in the first shard.
fn shard(name: &str) -> usize {
    let mix = |hash: usize, byte| hash.wrapping_mul(31).wrapping_add(usize::from(byte));
    name.bytes().fold(0, mix) % SHARDS
}

const SHARDS: usize = 16;
