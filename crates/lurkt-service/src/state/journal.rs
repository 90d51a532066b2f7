//! Records: the state in a form that the host can store, but not read, change, mix or drop.
//!
//! A record is `version: u8 | envelope of (sequence, digest, change)`. Its digest covers every
//! record that is current once it is stored, so the newest record vouches for all. What remains
//! open to the host is to go back to a whole earlier state.

use alloc::{collections::BTreeMap, string::String};

use lurkt_proto::{Buffer, Refusal, frame, link::OPERATOR_TENANT, operate::Record};

use crate::{
    envelope::{EnvelopeKey, Salt},
    require,
    tenant::Change,
};

pub(super) struct Journal {
    key: EnvelopeKey,
    /// The highest sequence number so far.
    sequence: u64,
    /// The salt and [cost](Change::cost) of each current record, by id.
    current: BTreeMap<[u8; 16], (Salt, usize)>,
    /// The cost of each tenant's records.
    costs: BTreeMap<String, usize>,
    /// The state's part of the [heap](crate::memory).
    capacity: usize,
    /// The XOR of a keyed hash of each of those salts.
    digest: u128,
    /// While loading, the digest in the newest record.
    expected: Option<u128>,
    loaded: bool,
}

/// A record in the clear.
pub(crate) struct Entry {
    id: [u8; 16],
    salt: Salt,
    tenant: String,
    cost: usize,
    /// An encoded [`Change`].
    pub(crate) change: Buffer,
}

impl Journal {
    pub(super) fn new(key: EnvelopeKey, capacity: usize) -> Self {
        Self {
            key,
            sequence: 0,
            current: BTreeMap::new(),
            costs: BTreeMap::new(),
            capacity,
            digest: 0,
            expected: None,
            loaded: false,
        }
    }

    pub(super) fn next_sequence(&self) -> u64 {
        self.sequence + 1
    }

    /// Makes the record for a change. It does not count until the host has stored it.
    pub(super) fn record(
        &mut self,
        salt: Salt,
        change: Buffer,
    ) -> Result<(Entry, Record), Refusal> {
        let entry = self.entry(salt, change)?;
        require(self.has_room(&entry), Refusal::NoRoom)?;
        self.sequence += 1;
        let mut content = Buffer::default();
        frame::encode(
            &mut content,
            &(self.sequence, self.digest_with(&entry), &*entry.change),
        );
        let bytes = [&[VERSION], &*self.key.seal(salt, content)?]
            .concat()
            .into();
        let id = entry.id;
        Ok((entry, Record { id, bytes }))
    }

    /// Counts a record as the current one of its id.
    pub(super) fn count(&mut self, entry: &Entry) {
        self.digest = self.digest_with(entry);
        let replaced = self.current.insert(entry.id, (entry.salt, entry.cost));
        let cost = self.costs.entry(entry.tenant.clone()).or_default();
        *cost = *cost + entry.cost - replaced.map_or(0, |(_, cost)| cost);
    }

    /// Opens and counts a stored record.
    pub(super) fn load(&mut self, record: &[u8]) -> Result<Entry, Refusal> {
        require(!self.loaded, Refusal::Forbidden)?;
        let (version, envelope) = record.split_first().ok_or(Refusal::BadRecord)?;
        require((1..=VERSION).contains(version), Refusal::BadRecord)?;
        let (salt, content) = self.key.open(envelope).ok_or(Refusal::BadRecord)?;
        let (sequence, digest, change): (u64, u128, &[u8]) = frame::decode(&content)?;
        // A false version leaves a change too long or too short to decode.
        let mut change = Buffer::from(change);
        if *version == 1 {
            Change::upgrade(&mut change);
        }
        let entry = self.entry(salt, change)?;
        require(!self.current.contains_key(&entry.id), Refusal::BadRecord)?;
        self.count(&entry);
        if sequence > self.sequence {
            (self.sequence, self.expected) = (sequence, Some(digest));
        }
        Ok(entry)
    }

    pub(super) fn finish_loading(&mut self) -> Result<(), Refusal> {
        require(self.expected == Some(self.digest), Refusal::IncompleteState)?;
        self.loaded = true;
        Ok(())
    }

    fn entry(&self, salt: Salt, change: Buffer) -> Result<Entry, Refusal> {
        let decoded: Change<'_> = frame::decode(&change)?;
        let subject = decoded.subject();
        let id = self.hash(b"the id of a record for ", subject.join("/").as_bytes());
        Ok(Entry {
            id: id.to_be_bytes(),
            salt,
            tenant: subject[0].into(),
            cost: decoded.cost(),
            change,
        })
    }

    /// A removal or a revocation always has room. The operators may use all that there is.
    fn has_room(&self, entry: &Entry) -> bool {
        let before = self.current.get(&entry.id).map_or(0, |(_, cost)| *cost);
        let own = self
            .costs
            .get(&entry.tenant)
            .filter(|_| entry.tenant != OPERATOR_TENANT);
        let used: usize = self.costs.values().chain(own).sum();
        entry.cost <= before || used + entry.cost - before <= self.capacity
    }

    fn digest_with(&self, entry: &Entry) -> u128 {
        let term = |salt: &Salt| self.hash(b"the digest of a record ", salt);
        let replaced = self.current.get(&entry.id);
        self.digest ^ replaced.map_or(0, |(salt, _)| term(salt)) ^ term(&entry.salt)
    }

    fn hash(&self, label: &[u8], input: &[u8]) -> u128 {
        let mac = self.key.mac(&[label, input]);
        mac.as_ref()[..16]
            .iter()
            .fold(0, |n, byte| n << 8 | u128::from(*byte))
    }
}

/// The version of the record format, which includes the encoding of [`Change`].
const VERSION: u8 = 2;
