//! A map by name that many threads read without sharing one lock.

use alloc::{collections::BTreeMap, string::String, sync::Arc, vec::Vec};

use spin::RwLock;

pub(crate) struct Shards<T>([RwLock<BTreeMap<String, Arc<T>>>; SHARDS]);

impl<T> Shards<T> {
    pub(crate) fn get(&self, name: &str) -> Option<Arc<T>> {
        self.shard(name).read().get(name).cloned()
    }

    /// Runs `f` on the part of the map that would hold `name`, with that part locked.
    pub(crate) fn update<R>(
        &self,
        name: &str,
        f: impl FnOnce(&mut BTreeMap<String, Arc<T>>) -> R,
    ) -> R {
        f(&mut self.shard(name).write())
    }

    /// Every value, in no set order.
    pub(crate) fn values(&self) -> Vec<Arc<T>> {
        let mut values = Vec::new();
        for shard in &self.0 {
            values.extend(shard.read().values().cloned());
        }
        values
    }

    fn shard(&self, name: &str) -> &RwLock<BTreeMap<String, Arc<T>>> {
        let mix = |hash: usize, byte| hash.wrapping_mul(31).wrapping_add(usize::from(byte));
        &self.0[name.bytes().fold(0, mix) % SHARDS]
    }
}

impl<T> Default for Shards<T> {
    fn default() -> Self {
        Self([const { RwLock::new(BTreeMap::new()) }; SHARDS])
    }
}

const SHARDS: usize = 64;
