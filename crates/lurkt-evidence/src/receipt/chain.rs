//! Follows one chain.

use alloc::{collections::BTreeMap, string::String};

use super::{Fault, Position, Receipt};

/// What has been seen of one chain.
#[derive(Clone, Debug)]
pub struct Chain {
    /// `TENANT/KEY`.
    pub key: String,
    /// The SHA-256 of the key's SubjectPublicKeyInfo, once a receipt has been seen.
    pub spki_hash: Option<[u8; 32]>,
    /// How many of its receipts have been seen.
    pub receipts: u64,
    /// The position after the last of them.
    pub next: Position,
    /// Whether a head vouches for how far it goes.
    pub has_head: bool,
    /// The receipts before this one were checked by an earlier audit.
    start: u64,
    /// Where each gap starts, and the receipt after it.
    gaps: BTreeMap<u64, u64>,
}

impl Chain {
    pub(super) fn new(key: String, start: Position) -> Self {
        Self {
            key,
            spki_hash: None,
            receipts: 0,
            next: start,
            has_head: false,
            start: start.sequence,
            gaps: BTreeMap::new(),
        }
    }

    /// Takes the next receipt in the files, which is followed by the position `after`.
    pub(super) fn add(&mut self, receipt: &Receipt, after: Position) -> Result<(), Fault> {
        let (position, expected) = (receipt.position, self.next);
        self.spki_hash = Some(receipt.spki_hash);
        if position.sequence < self.start {
            return Ok(());
        }
        self.receipts += 1;
        if position.sequence < expected.sequence {
            return Err(self.fill(position.sequence));
        }
        self.next = after;
        if position.sequence > expected.sequence {
            self.gaps.insert(expected.sequence, position.sequence);
        } else if position != expected {
            return Err(Fault::Unlinked);
        }
        Ok(())
    }

    /// The first and last receipt of each gap.
    pub(super) fn gaps(&self) -> impl Iterator<Item = (u64, u64)> {
        self.gaps.iter().map(|(first, end)| (*first, end - 1))
    }

    /// Takes a receipt that comes after a later one out of its gap.
    fn fill(&mut self, sequence: u64) -> Fault {
        let gap = self.gaps.range(..=sequence).next_back();
        let Some((&first, &end)) = gap.filter(|(_, end)| sequence < **end) else {
            return Fault::Repeated;
        };
        self.gaps.remove(&first);
        let parts = [(first, sequence), (sequence + 1, end)].into_iter();
        self.gaps.extend(parts.filter(|(first, end)| first < end));
        Fault::Reordered
    }
}
