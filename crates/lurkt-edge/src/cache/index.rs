//! One tenant's stored responses by URL, and the fetches that may add to them.
//!
//! With many tenants, each pointer that a hit follows is a miss in the processor's cache. So a short
//! URL and a single variant are kept in place.

use std::{
    collections::HashMap,
    fmt::Debug,
    hash::{Hash, Hasher},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use aws_lc_rs::digest::{SHA256, digest};
use hyper::{HeaderMap, Uri};
use quick_cache::Weighter;
use smallvec::SmallVec;
use tokio::sync::watch;

use super::{Room, bodies::Stored, rules::Head, weighed::Weighed};
use crate::lock;

/// Keeps what an origin sent apart from what a name had before a reload.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Realm([u8; 32]);

impl Realm {
    /// It is the same only for the same settings.
    pub(crate) fn of(settings: impl Debug) -> Self {
        let hash = digest(&SHA256, format!("{settings:?}").as_bytes());
        Self(hash.as_ref().try_into().expect("SHA-256 gives 32 bytes"))
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Key {
    pub(crate) realm: Realm,
    /// The host, its port if it was given, and the target, which starts with `/`.
    url: SmallVec<[u8; 48]>,
}

impl Key {
    pub(super) fn new(realm: Realm, host: &str, uri: &Uri) -> Self {
        let (mark, query) = uri.query().map_or(("", ""), |query| ("?", query));
        let mut url = SmallVec::new();
        for part in [host, uri.path(), mark, query] {
            url.extend_from_slice(part.as_bytes());
        }
        Self { realm, url }
    }

    /// The host's name, and the target.
    pub(crate) fn parts(&self) -> (&str, &str) {
        let url = str::from_utf8(&self.url).expect("it was joined from text");
        let (host, target) = url.split_at(url.find('/').unwrap_or(url.len()));
        (name_of(host), target)
    }
}

impl Hash for Key {
    /// A URL has more than one realm only around a reload.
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
    entries: SmallVec<[Arc<Entry>; 1]>,
    /// Until when its responses are taken not to be storable.
    unstorable: Option<Instant>,
}

impl Slot {
    fn variant(&self, request: &HeaderMap) -> Option<&Arc<Entry>> {
        self.entries.iter().find(|it| it.head.suits(request))
    }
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
            slots: Weighed::new(capacity, scale),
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
        self.slots.write().set_capacity(measure(room).0);
    }

    pub(super) fn weight(&self) -> u64 {
        self.slots.read().weight()
    }

    pub(super) fn find(&self, key: &Key, request: &HeaderMap) -> Found {
        let slots = self.slots.read();
        slots.get(key).map_or_else(Found::default, |slot| Found {
            entry: slot.variant(request).cloned(),
            unstorable: slot.unstorable.is_some_and(|until| Instant::now() < until),
        })
    }

    /// Lends a request's variant to `read`, which must not use the index.
    pub(super) fn with<T>(
        &self,
        key: &Key,
        request: &HeaderMap,
        read: impl FnOnce(&Entry) -> Option<T>,
    ) -> Option<T> {
        read(self.slots.read().get(key)?.variant(request)?)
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
        self.slots.write().remove(key);
    }

    /// Drops what is stored, and what is on its way.
    pub(super) fn invalidate(&self, key: &Key) {
        let mut flights = lock(&self.flights);
        flights.remove(key);
        self.slots.write().remove(key);
    }

    /// Invalidates the URLs that `matches`, and says how many responses they had.
    pub(super) fn purge(&self, matches: impl Fn(&Key) -> bool) -> usize {
        let (mut flights, count) = (lock(&self.flights), std::cell::Cell::new(0));
        flights.retain(|key, _| !matches(key));
        self.slots.write().retain(|key, slot| {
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
        let before = self.index.slots.read().peek(&self.key).cloned();
        let before = before.unwrap_or_default();
        let others = before.entries.iter().filter(|it| !it.head.suits(request));
        let unstorable = entry.is_none().then(|| Instant::now() + UNSTORABLE);
        // Older variants give way, since the map would refuse a slot that is too heavy.
        let mut room = self.index.slots.read().capacity() / 2;
        let fits = |entry: &Arc<Entry>| {
            let weight = self.index.scale.of(entry.head.size(), entry.body.size());
            room.checked_sub(weight).map(|left| room = left).is_some()
        };
        let entries = entry.map(Arc::new).into_iter().chain(others.cloned());
        let slot = Slot {
            entries: entries.take(VARIANTS).take_while(fits).collect(),
            unstorable,
        };
        self.index.slots.write().insert(self.key.clone(), slot);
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

/// The most variants of one URL.
const VARIANTS: usize = 16;

/// For how long after an unstorable response the requests for its URL do not wait for each other.
const UNSTORABLE: Duration = Duration::from_secs(30);
