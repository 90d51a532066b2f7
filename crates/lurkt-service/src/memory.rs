//! Shares of the heap. An enclave's heap is fixed, and a failed allocation ends the enclave.
//!
//! Half is for the state, a quarter for links, and the rest for requests in progress. In each
//! part, a holder's bytes count once in the total and once more for the holder. So it can take
//! only half of what the others have left, and nobody is shut out by one tenant.

use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use lurkt_proto::Refusal;

use crate::require;

/// The largest block that the heap has, up to 4 GiB. Nothing else may be allocating.
pub(crate) fn free_heap() -> usize {
    let has = |size: &usize| {
        let mut probe = Vec::<u8>::new();
        let reserved = probe.try_reserve_exact(*size).is_ok();
        drop(core::hint::black_box(probe));
        reserved
    };
    (20..32).rev().fold(0, |found, bit| {
        Some(found | 1 << bit).filter(has).unwrap_or(found)
    })
}

/// How many bytes some links hold together.
pub(crate) type Meter = Arc<AtomicUsize>;

/// One link's bytes, counted on each of its meters until it is dropped.
pub(crate) struct Lease {
    meters: Vec<Meter>,
    capacity: usize,
    bytes: usize,
}

impl Lease {
    pub(crate) fn new(capacity: usize, meters: &[&Meter]) -> Self {
        Self {
            meters: meters.iter().copied().cloned().collect(),
            capacity,
            bytes: 0,
        }
    }

    /// A lease can always shrink.
    pub(crate) fn resize(&mut self, bytes: usize) -> Result<(), Refusal> {
        if bytes > self.bytes {
            let used: usize = self.meters.iter().map(|meter| meter.load(SeqCst)).sum();
            require(used + bytes - self.bytes <= self.capacity, Refusal::Busy)?;
        }
        self.set(bytes);
        Ok(())
    }

    fn set(&mut self, bytes: usize) {
        if bytes != self.bytes {
            for meter in &self.meters {
                meter.fetch_add(bytes.wrapping_sub(self.bytes), SeqCst);
            }
            self.bytes = bytes;
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.set(0);
    }
}
