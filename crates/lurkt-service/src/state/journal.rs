//! Records: the state in a form that the host can store, but not read, change, mix or drop.
//!
//! A record is `version: u8 | envelope of (sequence, digest, change, before)`. Its digest covers
//! every record that is current once it is stored, so the newest record vouches for all. `before`
//! is the digest of the one state that it may follow. What remains open to the host is to start
//! the Service from a whole earlier state.

use alloc::{
    collections::{BTreeMap, VecDeque},
    string::String,
};

use lurkt_crypto::envelope::{EnvelopeKey, Salt};
use lurkt_proto::{
    Buffer, Refusal,
    change::Change,
    frame,
    link::OPERATOR_TENANT,
    operate::{Record, Tag},
};

use crate::{memory, require};

pub(crate) struct Journal {
    key: EnvelopeKey,
    /// The highest sequence number so far, even of a record that was never stored.
    issued: u64,
    /// That of the newest current record.
    newest: u64,
    /// The salt and [cost](memory::cost) of each current record, by id.
    current: BTreeMap<[u8; 16], (Salt, usize)>,
    /// The cost of each tenant's records.
    costs: BTreeMap<String, usize>,
    /// The state's part of the [heap](crate::memory).
    capacity: usize,
    /// The XOR of a keyed hash of each of those salts.
    digest: u128,
    /// While loading, the digest in the newest record.
    expected: Option<u128>,
    /// The latest moments of the state and their sequence numbers, oldest first. It is empty until
    /// the records have been found whole.
    history: VecDeque<(Tag, u64)>,
}

/// A record in the clear.
pub(crate) struct Entry {
    id: [u8; 16],
    salt: Salt,
    tenant: String,
    cost: usize,
    sequence: u64,
    /// The digest that it vouches for.
    digest: u128,
    /// The digest of the state in which it was made. Version 1 lacks it.
    before: Option<u128>,
    /// An encoded [`Change`].
    pub(crate) change: Buffer,
}

impl Journal {
    pub(crate) fn new(key: EnvelopeKey, capacity: usize) -> Self {
        Self {
            key,
            issued: 0,
            newest: 0,
            current: BTreeMap::new(),
            costs: BTreeMap::new(),
            capacity,
            digest: 0,
            expected: None,
            history: VecDeque::with_capacity(HISTORY),
        }
    }

    pub(crate) fn next_sequence(&self) -> u64 {
        self.issued + 1
    }

    /// The present moment of the state, and its sequence number.
    pub(crate) fn head(&self) -> (Tag, u64) {
        (self.tag(self.digest), self.newest)
    }

    /// The sequence number of a recent moment.
    pub(crate) fn sequence_of(&self, tag: Tag) -> Option<u64> {
        let moment = self.history.iter().rfind(|(own, _)| *own == tag);
        moment.map(|(_, sequence)| *sequence)
    }

    /// Makes the record for a change. It does not count until the host has stored it.
    pub(crate) fn record(
        &mut self,
        salt: Salt,
        change: Buffer,
    ) -> Result<(Entry, Record), Refusal> {
        self.record_as(self.next_sequence(), salt, change)
    }

    /// As [`Self::record`]. A record with the sequence number 0 vouches for nothing, so no state
    /// loads that has only such records.
    pub(crate) fn record_as(
        &mut self,
        sequence: u64,
        salt: Salt,
        change: Buffer,
    ) -> Result<(Entry, Record), Refusal> {
        let mut entry = self.entry(sequence, salt, change)?;
        require(self.has_room(&entry), Refusal::NoRoom)?;
        self.issued = self.issued.max(sequence);
        (entry.digest, entry.before) = (self.digest_with(&entry), Some(self.digest));
        let mut content = Buffer::default();
        let fields = (sequence, entry.digest, &*entry.change, self.digest);
        frame::encode(&mut content, &fields);
        let record = Record {
            id: entry.id,
            bytes: [&[Change::VERSION], &*self.key.seal(salt, content)?]
                .concat()
                .into(),
            before: self.tag(self.digest),
            after: self.tag(entry.digest),
        };
        Ok((entry, record))
    }

    /// Counts a record as the current one of its id.
    pub(crate) fn count(&mut self, entry: &Entry) {
        self.digest = self.digest_with(entry);
        self.newest = self.newest.max(entry.sequence);
        self.issued = self.issued.max(entry.sequence);
        let replaced = self.current.insert(entry.id, (entry.salt, entry.cost));
        let cost = self.costs.entry(entry.tenant.clone()).or_default();
        *cost = *cost + entry.cost - replaced.map_or(0, |(_, cost)| cost);
    }

    /// Counts a record that is the next change to a whole state. False if it is an earlier one.
    pub(super) fn advance(&mut self, entry: &Entry) -> Result<bool, Refusal> {
        if entry.sequence <= self.newest {
            return Ok(false);
        }
        // Its own digest would also fit after any changes to the part that it replaces. So a store
        // could undo a revocation with a record that it had turned down before.
        require(entry.before == Some(self.digest), Refusal::IncompleteState)?;
        self.count(entry);
        self.remember();
        Ok(true)
    }

    /// Whether a record is one of the latest changes.
    pub(super) fn has(&self, entry: &Entry) -> bool {
        self.sequence_of(self.tag(entry.digest)).is_some()
    }

    pub(super) fn open(&self, record: &[u8]) -> Result<Entry, Refusal> {
        let (version, envelope) = record.split_first().ok_or(Refusal::BadRecord)?;
        let (salt, content) = self.key.open(envelope).ok_or(Refusal::BadRecord)?;
        let fields: Result<(u64, u128, &[u8], _), _> = match version {
            1 => frame::decode(&content).map(|(a, b, c)| (a, b, c, None)),
            _ => frame::decode(&content).map(|(a, b, c, before)| (a, b, c, Some(before))),
        };
        let (sequence, digest, change, before) = fields.map_err(|_| Refusal::BadRecord)?;
        let change = Change::upgrade(*version, change).ok_or(Refusal::BadRecord)?;
        let entry = self.entry(sequence, salt, change)?;
        Ok(Entry {
            digest,
            before,
            ..entry
        })
    }

    /// Opens and counts one of the records that were stored before the start.
    pub(super) fn load(&mut self, record: &[u8]) -> Result<Entry, Refusal> {
        require(self.history.is_empty(), Refusal::Forbidden)?;
        let entry = self.open(record)?;
        require(!self.current.contains_key(&entry.id), Refusal::BadRecord)?;
        if entry.sequence > self.newest {
            self.expected = Some(entry.digest);
        }
        self.count(&entry);
        Ok(entry)
    }

    pub(super) fn finish_loading(&mut self) -> Result<(), Refusal> {
        require(self.expected == Some(self.digest), Refusal::IncompleteState)?;
        self.remember();
        Ok(())
    }

    fn remember(&mut self) {
        if self.history.len() == HISTORY {
            self.history.pop_front();
        }
        self.history.push_back(self.head());
    }

    fn entry(&self, sequence: u64, salt: Salt, change: Buffer) -> Result<Entry, Refusal> {
        let decoded: Change<'_> = frame::decode(&change)?;
        let subject = decoded.subject();
        let id = self.hash(b"the id of a record for ", subject.join("/").as_bytes());
        Ok(Entry {
            id: id.to_be_bytes(),
            salt,
            tenant: subject[0].into(),
            cost: memory::cost(&decoded),
            sequence,
            digest: 0,
            before: None,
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

    fn tag(&self, digest: u128) -> Tag {
        let hash = self.hash(b"the tag of a state ", &digest.to_be_bytes());
        Tag(hash.to_be_bytes())
    }

    fn hash(&self, label: &[u8], input: &[u8]) -> u128 {
        let mac = self.key.mac(&[label, input]);
        mac.as_ref()[..16]
            .iter()
            .fold(0, |n, byte| n << 8 | u128::from(*byte))
    }
}

/// How many changes another replica may be behind, and still be known to have come that far.
const HISTORY: usize = 512;
