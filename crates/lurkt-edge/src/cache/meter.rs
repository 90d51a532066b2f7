//! Counts the bytes that are held for a tenant, in its cache or not.
//!
//! The index keeps to the quota. Bodies that are still arriving, or that were evicted while a slow
//! client reads them, are in no index, and a meter is what bounds them.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

pub(super) struct Meter {
    used: AtomicU64,
    limit: u64,
}

impl Meter {
    /// It allows half as much again as `quota`.
    pub(super) fn new(quota: u64) -> Arc<Self> {
        Arc::new(Self {
            used: AtomicU64::new(0),
            limit: quota + quota / 2,
        })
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
        let (more, Meter { used, limit }) = (bytes.saturating_sub(self.bytes), &*self.meter);
        let take = |used: u64| used.checked_add(more).filter(|used| used <= limit);
        used.fetch_update(Relaxed, Relaxed, take).ok()?;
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
