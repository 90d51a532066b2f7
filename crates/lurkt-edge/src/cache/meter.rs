//! Counts the bytes that are held for a tenant, in its cache or not.
//!
//! The index keeps to the quota. Bodies that are still arriving, or that were evicted while a slow
//! client reads them, are in no index, and a meter is what bounds them.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

/// It allows half as much again as the quota, so that a full cache can take in what evicts.
#[derive(Default)]
pub(super) struct Meter {
    used: AtomicU64,
    quota: AtomicU64,
}

impl Meter {
    pub(super) fn quota(&self) -> u64 {
        self.quota.load(Relaxed)
    }

    pub(super) fn set_quota(&self, quota: u64) {
        self.quota.store(quota, Relaxed);
    }

    pub(super) fn lease(self: &Arc<Self>) -> Lease {
        Lease {
            meter: self.clone(),
            bytes: 0,
        }
    }
}

/// Bytes that count until this is dropped.
pub(super) struct Lease {
    meter: Arc<Meter>,
    bytes: u64,
}

impl Lease {
    /// Makes it at least `bytes`, if there is room.
    pub(super) fn cover(&mut self, bytes: u64) -> Option<()> {
        let (more, limit) = (bytes.saturating_sub(self.bytes), self.meter.quota() / 2 * 3);
        let take = |used: u64| used.checked_add(more).filter(|used| *used <= limit);
        self.meter.used.fetch_update(Relaxed, Relaxed, take).ok()?;
        self.bytes += more;
        Some(())
    }

    /// Bytes that keep this lease for as long as anything has them.
    pub(super) fn hold(self, mut bytes: Vec<u8>) -> bytes::Bytes {
        struct Held(
            Vec<u8>,
            #[expect(dead_code, reason = "it acts when dropped")] Lease,
        );
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        bytes.shrink_to_fit();
        bytes::Bytes::from_owner(Held(bytes, self))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.meter.used.fetch_sub(self.bytes, Relaxed);
    }
}
