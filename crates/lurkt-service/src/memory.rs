//! Shares of the heap. An enclave's heap is fixed, and a failed allocation ends the enclave.
//!
//! Half is for the state, a quarter for links, and the rest for requests in progress. In each
//! part, a holder's bytes count once in the total and once more for the holder. So it can take
//! only half of what the others have left, and nobody is shut out by one tenant.

use alloc::{sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use lurkt_evidence::{Expectation, Policy};
use lurkt_proto::{Refusal, admin::Receipts, change::Change};

use crate::{account::granted, keys::challenges_len, require};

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

/// No less than the heap that a part of the state takes, with its key loaded and its record counted.
pub(crate) fn cost(change: &Change<'_>) -> usize {
    match change {
        Change::Key(key) => {
            let (rules, challenges) = (&key.particulars.rules, &key.particulars.challenges);
            let ledger = 1024 * usize::from(rules.receipts != Receipts::Off);
            let chain: usize = key.info.chain.iter().map(|der| der.len() + 96).sum();
            let own = 1024 + 3 * key.secret.len() + chain + challenges_len(challenges);
            own + ledger + policy_cost(&rules.engines)
        }
        Change::NoKey { .. } => 512,
        Change::Member { member, terms, .. } => {
            let names = granted(&member.role).unwrap_or_default().iter();
            1024 + names.map(|name| name.len() + 96).sum::<usize>() + policy_cost(&terms.policy)
        }
        Change::Tenant { settings, .. } => 128 + 1536 * usize::from(settings.recovery.is_some()),
        Change::Service(settings) => 16 * 1024 + policy_cost(&settings.admission),
        Change::Replica(_) => 768,
    }
}

fn policy_cost(policy: &Option<Policy>) -> usize {
    let expectations = policy.iter().flat_map(Policy::expectations);
    let cost = |it: &Expectation| {
        let digests = it.measurements.len() + it.signers.len() + it.registers.len();
        1024 + 160 * digests + 2 * it.allow_tcb.len()
    };
    expectations.map(cost).sum()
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
