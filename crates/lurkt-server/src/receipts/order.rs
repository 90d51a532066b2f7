//! Puts receipts back in order, since the turns of different links end in any.
//!
//! A crash can then cut a chain's tail, but cannot leave a gap in it.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

pub(super) struct Order<T> {
    /// The number that each chain of this run has come to.
    next: HashMap<[u8; 16], u64>,
    /// By chain and number, with the time at which each came.
    waiting: BTreeMap<([u8; 16], u64), (Instant, T)>,
}

impl<T> Order<T> {
    pub(super) fn new() -> Self {
        Self {
            next: HashMap::new(),
            waiting: BTreeMap::new(),
        }
    }

    pub(super) fn add(&mut self, chain: [u8; 16], sequence: u64, item: T) {
        (self.waiting).insert((chain, sequence), (Instant::now(), item));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Forgets what is waiting and is not to be kept.
    pub(super) fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        self.waiting.retain(|_, (_, item)| keep(item));
    }

    /// Takes what has no gap before it, or has waited behind one for `patience`.
    pub(super) fn take(&mut self, patience: Duration) -> Vec<T> {
        let mut due = Vec::new();
        for ((chain, sequence), (since, item)) in std::mem::take(&mut self.waiting) {
            let next = self.next.entry(chain).or_default();
            if sequence > *next {
                if since.elapsed() < patience {
                    self.waiting.insert((chain, sequence), (since, item));
                    continue;
                }
                let (chain, first, last) = (hex::encode(chain), *next, sequence - 1);
                tracing::error!(chain, first, last, "receipts were lost with their turn");
            }
            *next = sequence.saturating_add(1).max(*next);
            due.push(item);
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_chain_comes_out_in_order_however_it_goes_in() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut items: Vec<(u8, u64)> = (0..30).map(|n| (n % 3, u64::from(n / 3))).collect();
            rng.shuffle(&mut items);
            let (mut order, mut out) = (Order::new(), Vec::new());
            for (chain, sequence) in items {
                order.add([chain; 16], sequence, (chain, sequence));
                out.extend(order.take(Duration::MAX));
            }
            for chain in 0..3 {
                let own = out.iter().filter(|item| item.0 == chain);
                assert!(own.map(|item| item.1).eq(0..10));
            }
        }
    }

    #[test]
    fn a_gap_holds_back_only_its_own_chain_and_not_for_ever() {
        let mut order = Order::new();
        order.add([1; 16], 1, "behind a gap");
        order.add([2; 16], 0, "other");
        assert_eq!(order.take(Duration::MAX), ["other"]);
        assert_eq!(order.take(Duration::ZERO), ["behind a gap"]);
        order.add([1; 16], 2, "next");
        assert_eq!(order.take(Duration::MAX), ["next"]);
    }
}
