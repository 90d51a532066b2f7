//! One tenant's stored responses by URL, and the fetches that may add to them.

use std::{
    collections::HashMap,
    hash::{Hash, Hasher, RandomState},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use hyper::{HeaderMap, Uri};
use quick_cache::{OptionsBuilder, Weighter, sync::DefaultLifecycle};
use tokio::sync::watch;

use super::{Room, bodies::Stored, rules::Head};
use crate::lock;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Key {
    /// As [`crate::sites::Http::realm`].
    pub(crate) realm: Arc<str>,
    /// The host, its port if it was given, and the target, which starts with `/`.
    url: String,
}

impl Key {
    pub(super) fn new(realm: &Arc<str>, host: &str, uri: &Uri) -> Self {
        let (mark, query) = uri.query().map_or(("", ""), |query| ("?", query));
        Self {
            realm: realm.clone(),
            url: [host, uri.path(), mark, query].concat(),
        }
    }

    /// The host's name, and the target.
    pub(crate) fn parts(&self) -> (&str, &str) {
        let (host, target) = (self.url).split_at(self.url.find('/').unwrap_or(self.url.len()));
        (name_of(host), target)
    }
}

impl Hash for Key {
    /// The realm is long, and a URL has more than one only around a reload.
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.url.hash(state);
    }
}

/// A host without its port or final dot.
pub(crate) fn name_of(host: &str) -> &str {
    let port = (host.rsplit_once(':')).filter(|(_, port)| !port.ends_with(']'));
    port.map_or(host, |(name, _)| name).trim_end_matches('.')
}

pub(super) struct Entry {
    pub(super) head: Head,
    pub(super) body: Stored,
}

/// What the index has for a request.
#[derive(Default)]
pub(super) struct Found {
    /// Its variant, fresh or not.
    pub(super) entry: Option<Arc<Entry>>,
    /// Whether the URL has lately been unstorable.
    pub(super) unstorable: bool,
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
    scale: Scale,
    /// The fetch of each URL whose response is to be stored. Changes to `slots` hold this lock, and
    /// a purge removes a fetch from here, so what was fetched before a purge is not stored after it.
    flights: Mutex<HashMap<Key, Follower>>,
}

/// What a request is to do when the cache cannot answer it.
pub(super) enum Turn {
    /// Fetch, and perhaps store.
    Lead(Flight),
    /// Wait for the request that does.
    Follow(Follower),
}

#[derive(Clone)]
pub(super) struct Follower(watch::Receiver<bool>);

impl Follower {
    /// Waits until the flight is over, or is not worth waiting for, and says whether it is over.
    pub(super) async fn lands(mut self) -> bool {
        self.0.wait_for(|released| *released).await.is_err()
    }
}

/// The right to store a URL's response. Those who follow it go on when it is dropped.
pub(super) struct Flight {
    index: Arc<Index>,
    key: Key,
    released: watch::Sender<bool>,
}

impl Index {
    pub(super) fn new(room: Room) -> Arc<Self> {
        let (capacity, scale) = measure(room);
        Arc::new(Self {
            slots: weighed(capacity, scale),
            scale,
            flights: Mutex::default(),
        })
    }

    /// A slot's weight must not change, so neither may the scale, beyond what rounding does to it.
    pub(super) fn can_resize(&self, room: Room) -> bool {
        let (Scale(old), Scale(new)) = (self.scale, measure(room).1);
        (old - new).abs() <= old / 100.0
    }

    pub(super) fn resize(&self, room: Room) {
        self.slots.set_capacity(measure(room).0);
    }

    pub(super) fn weight(&self) -> u64 {
        self.slots.weight()
    }

    pub(super) fn find(&self, key: &Key, request: &HeaderMap) -> Found {
        self.slots
            .get(key)
            .map_or_else(Found::default, |slot| Found {
                entry: (slot.entries.iter().find(|it| it.head.suits(request))).cloned(),
                unstorable: slot.unstorable.is_some_and(|until| Instant::now() < until),
            })
    }

    pub(super) fn turn(self: &Arc<Self>, key: &Key) -> Turn {
        let mut flights = lock(&self.flights);
        if let Some(flight) = flights.get(key) {
            return Turn::Follow(flight.clone());
        }
        let (released, follower) = watch::channel(false);
        flights.insert(key.clone(), Follower(follower));
        Turn::Lead(Flight {
            index: self.clone(),
            key: key.clone(),
            released,
        })
    }

    /// Drops what is stored.
    pub(super) fn evict(&self, key: &Key) {
        let _flights = lock(&self.flights);
        self.slots.remove(key);
    }

    /// Drops what is stored, and what is on its way.
    pub(super) fn invalidate(&self, key: &Key) {
        let mut flights = lock(&self.flights);
        flights.remove(key);
        self.slots.remove(key);
    }

    /// Invalidates the URLs that `matches`, and says how many responses they had.
    pub(super) fn purge(&self, matches: impl Fn(&Key) -> bool) -> usize {
        let (mut flights, count) = (lock(&self.flights), std::cell::Cell::new(0));
        flights.retain(|key, _| !matches(key));
        self.slots.retain(|key, slot| {
            let purged = matches(key);
            count.set(count.get() + slot.entries.len() * usize::from(purged));
            !purged
        });
        count.get()
    }
}

impl Flight {
    /// Lets those who follow it, now or later, fetch for themselves.
    pub(super) fn release(&self) {
        self.released.send_replace(true);
    }

    /// Replaces what was stored for this request, with `entry` or with nothing.
    pub(super) fn land(self, request: &HeaderMap, entry: Option<Entry>) {
        let flights = lock(&self.index.flights);
        if !self.is_in(&flights) {
            return;
        }
        let before = self.index.slots.peek(&self.key).unwrap_or_default();
        let others = before.entries.iter().filter(|it| !it.head.suits(request));
        let unstorable = entry.is_none().then(|| Instant::now() + UNSTORABLE);
        // Older variants give way, since the map would refuse a slot that is too heavy.
        let mut room = self.index.slots.capacity() / 2;
        let fits = |entry: &Arc<Entry>| {
            let weight = self.index.scale.of(entry.head.size(), entry.body.size());
            room.checked_sub(weight).map(|left| room = left).is_some()
        };
        let entries = entry.map(Arc::new).into_iter().chain(others.cloned());
        let slot = Slot {
            entries: entries.take(VARIANTS).take_while(fits).collect(),
            unstorable,
        };
        self.index.slots.insert(self.key.clone(), slot);
    }

    fn is_in(&self, flights: &HashMap<Key, Follower>) -> bool {
        let own = self.released.subscribe();
        (flights.get(&self.key)).is_some_and(|Follower(other)| other.same_channel(&own))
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

/// The index's capacity and scale. With a disk, heads get half of the memory.
fn measure(room: Room) -> (u64, Scale) {
    match room.disk {
        0 => (room.memory, Scale(0.0)),
        disk => (disk, Scale(disk as f64 / (room.memory / 2).max(1) as f64)),
    }
}

/// How many bytes of the disk a byte of a head counts as, so that one limit holds for both tiers.
#[derive(Clone, Copy)]
struct Scale(f64);

impl Scale {
    fn of(self, heads: u64, bodies: u64) -> u64 {
        let scaled = (heads as f64 * self.0) as u64;
        scaled.min(1 << 56).max(heads + bodies)
    }
}

impl Weighter<Key, Slot> for Scale {
    fn weight(&self, key: &Key, slot: &Slot) -> u64 {
        let heads: u64 = slot.entries.iter().map(|entry| entry.head.size()).sum();
        let bodies = slot.entries.iter().map(|entry| entry.body.size()).sum();
        self.of(256 + key.url.len() as u64 + heads, bodies)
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
