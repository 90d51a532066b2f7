//! A table of fixed size whose entries expire, and are evicted when room runs out.

use alloc::boxed::Box;

use lurkt_proto::TicketId;
use spin::Mutex;
use subtle::ConstantTimeEq;

/// A set-associative table. The random id picks a set, and each set has a lock of its own.
pub(crate) struct Store<T>(Box<[Mutex<Set<T>>]>);

type Set<T> = [Option<Entry<T>>; WAYS];

struct Entry<T> {
    id: TicketId,
    /// In whole seconds since the Unix epoch, which lasts until 2106.
    expires: u32,
    /// How many entries have joined the set since this one.
    age: u8,
    value: T,
}

impl<T> Store<T> {
    pub(crate) fn new(capacity: usize) -> Self {
        let sets = (0..capacity.div_ceil(WAYS)).map(|_| Mutex::new([const { None }; WAYS]));
        Self(sets.collect())
    }

    pub(crate) fn has_room(&self) -> bool {
        !self.0.is_empty()
    }

    /// Stores `value` for `lifetime` milliseconds, over the oldest entry if its set is full.
    pub(crate) fn insert(&self, id: TicketId, value: T, now: u64, lifetime: u64) {
        let expires = u32::try_from(now.saturating_add(lifetime) / 1000).unwrap_or(0);
        self.in_set(id, now, |set| {
            for entry in set.iter_mut().flatten() {
                entry.age = entry.age.saturating_add(1);
            }
            let age =
                |slot: &Option<Entry<T>>| slot.as_ref().map_or(u16::MAX, |entry| entry.age.into());
            *set.iter_mut().max_by_key(|slot| age(slot))? = Some(Entry {
                id,
                expires,
                age: 0,
                value,
            });
            Some(())
        });
    }

    /// Runs `f` on a live entry.
    pub(crate) fn with<R>(&self, id: TicketId, now: u64, f: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.in_set(id, now, |set| Some(f(&mut find(set, id)?.as_mut()?.value)))
    }

    /// Removes a live entry, and returns what `f` gets from it. Of two callers, one succeeds.
    ///
    /// The entry is dropped where it lies: moving it out would leave its secrets in the table.
    pub(crate) fn take<R>(&self, id: TicketId, now: u64, f: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.in_set(id, now, |set| {
            let slot = find(set, id)?;
            let result = f(&mut slot.as_mut()?.value);
            *slot = None;
            Some(result)
        })
    }

    /// Locks the id's set, and first wipes whatever has expired in it.
    fn in_set<R>(
        &self,
        id: TicketId,
        now: u64,
        f: impl FnOnce(&mut Set<T>) -> Option<R>,
    ) -> Option<R> {
        let [a, b, c, d, ..] = id.0;
        let index = (u32::from_le_bytes([a, b, c, d]) as usize).checked_rem(self.0.len())?;
        let mut set = self.0[index].lock();
        for slot in set.iter_mut() {
            if slot
                .as_ref()
                .is_some_and(|entry| now / 1000 >= entry.expires.into())
            {
                *slot = None;
            }
        }
        f(&mut set)
    }
}

fn find<T>(set: &mut Set<T>, id: TicketId) -> Option<&mut Option<Entry<T>>> {
    let wanted = u128::from_ne_bytes(id.0);
    let matches = |entry: &Entry<T>| u128::from_ne_bytes(entry.id.0).ct_eq(&wanted).into();
    set.iter_mut()
        .find(|slot| slot.as_ref().is_some_and(matches))
}

const WAYS: usize = 8;

// The whole cost of a stored PSK, with its share of the lock.
const _: () = assert!(size_of::<Mutex<Set<crate::tickets::Psk>>>() <= 96 * WAYS);
