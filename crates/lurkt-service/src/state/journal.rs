//! Records: the state in a form that the host can store, but not read, change, mix or drop.
//!
//! A record is `version: u8 | envelope of (sequence, digest, change)`. Its digest covers every
//! record that is current once it is stored, so the newest record vouches for all. What remains
//! open to the host is to go back to a whole earlier state.

use alloc::collections::BTreeMap;

use lurkt_proto::{Buffer, Refusal, frame, operate::Record};

use crate::{
    envelope::{EnvelopeKey, Salt},
    require,
    tenant::Change,
};

pub(super) struct Journal {
    key: EnvelopeKey,
    /// The highest sequence number so far.
    sequence: u64,
    /// The salt of each current record, by id.
    salts: BTreeMap<[u8; 16], Salt>,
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
    /// An encoded [`Change`].
    pub(crate) change: Buffer,
}

impl Journal {
    pub(super) fn new(key: EnvelopeKey) -> Self {
        Self {
            key,
            sequence: 0,
            salts: BTreeMap::new(),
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
        self.salts.insert(entry.id, entry.salt);
    }

    /// Opens and counts a stored record.
    pub(super) fn load(&mut self, record: &[u8]) -> Result<Entry, Refusal> {
        require(!self.loaded, Refusal::Forbidden)?;
        let (version, envelope) = record.split_first().ok_or(Refusal::BadRecord)?;
        require(*version == VERSION, Refusal::BadRecord)?;
        let (salt, content) = self.key.open(envelope).ok_or(Refusal::BadRecord)?;
        let (sequence, digest, change): (u64, u128, &[u8]) = frame::decode(&content)?;
        let entry = self.entry(salt, change.into())?;
        require(!self.salts.contains_key(&entry.id), Refusal::BadRecord)?;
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
        let subject = frame::decode::<Change<'_>>(&change)?.subject().join("/");
        let id = self
            .hash(b"the id of a record for ", subject.as_bytes())
            .to_be_bytes();
        Ok(Entry { id, salt, change })
    }

    fn digest_with(&self, entry: &Entry) -> u128 {
        let term = |salt: &Salt| self.hash(b"the digest of a record ", salt);
        self.digest ^ self.salts.get(&entry.id).map_or(0, term) ^ term(&entry.salt)
    }

    fn hash(&self, label: &[u8], input: &[u8]) -> u128 {
        let mac = self.key.mac(&[label, input]);
        mac.as_ref()[..16]
            .iter()
            .fold(0, |n, byte| n << 8 | u128::from(*byte))
    }
}

/// The version of the record format, which includes the encoding of [`Change`].
const VERSION: u8 = 1;
