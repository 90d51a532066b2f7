//! One tenant's stored responses by URL, and the fetches that may add to them.

use std::{
    collections::HashMap,
    hash::{Hash, RandomState},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use hyper::HeaderMap;
use quick_cache::{OptionsBuilder, Weighter, sync::DefaultLifecycle};
use tokio::sync::watch;

use super::{Room, bodies::Stored, rules::Head};
use crate::lock;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    /// As [`crate::sites::Http::realm`].
    pub(super) realm: Arc<str>,
    /// The host, its port if it was given, and the target.
    pub(super) url: String,
}

pub(super) struct Entry {
    pub(super) head: Head,
    pub(super) body: Stored,
}

/// What is known of one URL.
#[derive(Clone, Default)]
struct Slot {
    /// Its variants, newest first.
    entries: Arc<[Arc<Entry>]>,
    /// Until when its responses are taken not to be storable.
    unstorable: Option<Instant>,
}

pub(super) struct Index {
    slots: Weighed<Key, Slot, Scale>,
    /// The fetch of each URL whose response is to be stored. Changes to `slots` hold this lock, and
    /// a purge removes a fetch from here, so what was fetched before a purge is not stored after it.
    flights: Mutex<HashMap<Key, watch::Receiver<()>>>,
}

/// What a request is to do when the cache cannot answer it.
pub(super) enum Turn {
    /// Fetch, and perhaps store.
    Lead(Flight),
    /// Wait until this closes.
    Follow(watch::Receiver<()>),
}

/// The right to store a URL's response. Those who follow it go on when it is dropped.
pub(super) struct Flight {
    index: Arc<Index>,
    key: Key,
    over: watch::Sender<()>,
}

impl Index {
    pub(super) fn new(room: Room, on_disk: bool) -> Arc<Self> {
        let (capacity, scale) = match on_disk {
            true => (
                room.disk,
                Scale(Some(room.disk.div_ceil((room.memory / 2).max(1)))),
            ),
            false => (room.memory, Scale(None)),
        };
        Arc::new(Self {
            slots: weighed(capacity, scale),
            flights: Mutex::default(),
        })
    }

    pub(super) fn weight(&self) -> u64 {
        self.slots.weight()
    }

    /// The variant for a request, fresh or not, and whether the URL has lately been unstorable.
    pub(super) fn find(&self, key: &Key, request: &HeaderMap) -> (Option<Arc<Entry>>, bool) {
        let Some(slot) = self.slots.get(key) else {
            return (None, false);
        };
        let entry = slot.entries.iter().find(|entry| entry.head.suits(request));
        let unstorable = slot.unstorable.is_some_and(|until| Instant::now() < until);
        (entry.cloned(), unstorable)
    }

    pub(super) fn turn(self: &Arc<Self>, key: &Key) -> Turn {
        let mut flights = lock(&self.flights);
        if let Some(flight) = flights.get(key) {
            return Turn::Follow(flight.clone());
        }
        let (over, flight) = watch::channel(());
        flights.insert(key.clone(), flight);
        Turn::Lead(Flight {
            index: self.clone(),
            key: key.clone(),
            over,
        })
    }

    pub(super) fn remove(&self, key: &Key) {
        let mut flights = lock(&self.flights);
        flights.remove(key);
        self.slots.remove(key);
    }

    /// Removes the URLs that `matches`, and says how many responses they had.
    pub(super) fn purge(&self, matches: impl Fn(&str) -> bool) -> usize {
        let (mut flights, count) = (lock(&self.flights), std::cell::Cell::new(0));
        flights.retain(|key, _| !matches(&key.url));
        self.slots.retain(|key, slot| {
            let purged = matches(&key.url);
            count.set(count.get() + slot.entries.len() * usize::from(purged));
            !purged
        });
        count.get()
    }
}

impl Flight {
    /// Replaces what was stored for this request, with `entry` or with nothing.
    pub(super) fn land(self, request: &HeaderMap, entry: Option<Arc<Entry>>) {
        let flights = lock(&self.index.flights);
        if !self.is_in(&flights) {
            return;
        }
        let before = self.index.slots.peek(&self.key).unwrap_or_default();
        let others = before.entries.iter().filter(|it| !it.head.suits(request));
        let unstorable = entry.is_none().then(|| Instant::now() + UNSTORABLE);
        // Older variants give way, so that the newest always fits.
        let mut room = self.index.slots.capacity() / 2;
        let fits = |entry: &Arc<Entry>| {
            let left = room.checked_sub(entry.body.len());
            left.map(|left| room = left).is_some()
        };
        let entries = entry.into_iter().chain(others.cloned()).take(VARIANTS);
        let slot = Slot {
            entries: entries.take_while(fits).collect(),
            unstorable,
        };
        self.index.slots.insert(self.key.clone(), slot);
    }

    fn is_in(&self, flights: &HashMap<Key, watch::Receiver<()>>) -> bool {
        (flights.get(&self.key)).is_some_and(|flight| flight.same_channel(&self.over.subscribe()))
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        let mut flights = lock(&self.index.flights);
        if self.is_in(&flights) {
            flights.remove(&self.key);
        }
    }
}

/// With a disk, how many bytes of it a byte of memory counts as, so that one limit holds for both.
#[derive(Clone)]
struct Scale(Option<u64>);

impl Weighter<Key, Slot> for Scale {
    fn weight(&self, key: &Key, slot: &Slot) -> u64 {
        let heads = slot.entries.iter().map(|entry| entry.head.size());
        let heads = 256 + key.url.len() as u64 + heads.sum::<u64>();
        let bodies: u64 = slot.entries.iter().map(|entry| entry.body.len()).sum();
        match self.0 {
            Some(scale) => heads.saturating_mul(scale).max(bodies + heads).min(1 << 56),
            None => heads + bodies,
        }
    }
}

/// A map that evicts to keep within a weight. Its hash is keyed, since clients choose the URLs.
pub(super) type Weighed<K, V, W> = quick_cache::sync::Cache<K, V, W, RandomState>;

/// It has one shard, so that a value may take any part of `capacity`.
pub(super) fn weighed<K: Eq + Hash, V: Clone, W: Weighter<K, V> + Clone>(
    capacity: u64,
    weighter: W,
) -> Weighed<K, V, W> {
    let options = OptionsBuilder::new()
        .shards(1)
        .weight_capacity(capacity)
        .estimated_items_capacity((capacity >> 15).clamp(16, 1 << 20) as usize)
        .build();
    let options = options.expect("both capacities are given");
    Weighed::with_options(
        options,
        weighter,
        RandomState::new(),
        DefaultLifecycle::default(),
    )
}

/// The most variants of one URL.
const VARIANTS: usize = 16;

/// For how long after an unstorable response the requests for its URL do not wait for each other.
const UNSTORABLE: Duration = Duration::from_secs(30);
