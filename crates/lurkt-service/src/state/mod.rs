//! The state of a Service that serves links: its identity, tenants and members.

mod draft;
mod journal;
mod operate;
mod parts;
mod root;

use alloc::{collections::BTreeMap, string::String, sync::Arc, vec::Vec};

use lurkt_proto::{
    Buffer, Refusal,
    admin::Receipts,
    change::{Change, ServiceSettings},
    frame,
    link::PublicKey,
    operate::{Record, Tag},
};
use spin::{Mutex, Once, RwLock};

use self::journal::Journal;
pub(crate) use self::{draft::Draft, journal::Entry, root::Root};
use crate::{
    Service, account::Account, fleet::Fleet, link::Links, require, shards::Shards, tenant::Tenant,
    time::Clock, witness::Ledgers,
};

pub(crate) struct State {
    pub(crate) links: Links,
    pub(crate) ledgers: Ledgers,
    pub(crate) clock: Clock,
    /// Present if this Service is a replica.
    pub(crate) fleet: Option<Fleet>,
    /// Set once the records have been found whole.
    pub(crate) protection: Once<String>,
    pub(crate) identity: PublicKey,
    /// An encoded [`Root`].
    root: Buffer,
    settings: RwLock<ServiceSettings>,
    tenants: Shards<Tenant>,
    seats: RwLock<BTreeMap<PublicKey, Membership>>,
    /// It is locked while a change is put into effect, so changes come one at a time.
    journal: Mutex<Journal>,
}

type Membership = (Arc<Tenant>, Arc<Account>);

impl Service {
    /// The state, once it is being served.
    pub(crate) fn state(&self) -> Result<&State, Refusal> {
        self.state
            .get()
            .filter(|state| state.protection.is_completed())
            .ok_or(Refusal::NoState)
    }
}

impl State {
    fn new(service: &Service, encoded: Buffer, heap: usize) -> Result<Self, Refusal> {
        let root = Root::decode(&encoded)?;
        let identity = service.crypto.load(root.identity)?;
        Ok(Self {
            links: Links::new(&service.crypto, &identity, heap / 4)?,
            ledgers: Ledgers::default(),
            clock: Clock::default(),
            fleet: root.replica.map(|id| Fleet::new(id, &root.records_key())),
            protection: Once::new(),
            identity: root.public_key(service)?,
            settings: RwLock::default(),
            tenants: Shards::default(),
            seats: RwLock::default(),
            journal: Mutex::new(Journal::new(root.records_key(), heap / 2)),
            root: encoded,
        })
    }

    pub(crate) fn root(&self) -> Result<Root<'_>, Refusal> {
        Root::decode(&self.root)
    }

    pub(crate) fn fleet(&self) -> Result<&Fleet, Refusal> {
        self.fleet.as_ref().ok_or(Refusal::NoFleet)
    }

    pub(crate) fn settings(&self) -> ServiceSettings {
        self.settings.read().clone()
    }

    pub(crate) fn tenant(&self, name: &str) -> Option<Arc<Tenant>> {
        self.tenants.find(name)
    }

    pub(crate) fn tenant_count(&self) -> usize {
        self.tenants.count()
    }

    pub(crate) fn tenant_names(&self) -> Vec<String> {
        self.tenants
            .after("")
            .map(|tenant| tenant.name.clone())
            .collect()
    }

    /// The member, revoked or not, that authenticates with `key`.
    pub(crate) fn seat(&self, key: PublicKey) -> Option<Membership> {
        self.seats.read().get(&key).cloned()
    }

    /// An id that no member has had.
    pub(crate) fn next_id(&self) -> u64 {
        self.journal.lock().next_sequence()
    }

    /// The present moment of the state, and its sequence number.
    pub(crate) fn head(&self) -> (Tag, u64) {
        self.journal.lock().head()
    }

    /// The sequence number of a recent moment.
    pub(crate) fn sequence_of(&self, tag: Tag) -> Option<u64> {
        self.journal.lock().sequence_of(tag)
    }

    /// Encrypts a change that was planned at the moment `planned`, for the host to store. If it
    /// is a revocation, it does not wait for that, and the member's id comes with it.
    pub(crate) fn record(
        &self,
        service: &Service,
        planned: Tag,
        change: Buffer,
    ) -> Result<(Entry, Record, Option<u64>), Refusal> {
        let mut journal = self.journal.lock();
        require(journal.head().0 == planned, Refusal::Busy)?;
        let (entry, record) = journal.record(service.random_id()?.0, change)?;
        let cut = match frame::decode(&entry.change)? {
            Change::Member { member, .. } if member.revoked => self.apply(&entry)?,
            _ => None,
        };
        Ok((entry, record, cut))
    }

    /// Puts a change that is now in storage into effect, unless it already is. It gives the id of
    /// a member that is no longer served.
    pub(crate) fn commit(&self, entry: &Entry) -> Result<Option<u64>, Refusal> {
        let mut journal = self.journal.lock();
        match journal.advance(entry)? {
            true => self.apply(entry),
            // If other changes took its place, no administrator may be told that it was made.
            false => require(journal.has(entry), Refusal::NoStore).map(|()| None),
        }
    }

    /// The same for any replica's record.
    pub(crate) fn follow(&self, record: &[u8]) -> Result<Option<u64>, Refusal> {
        let mut journal = self.journal.lock();
        let entry = journal.open(record)?;
        match journal.advance(&entry)? {
            true => self.apply(&entry),
            false => Ok(None),
        }
    }

    /// Gives the id of a member that is no longer served. The caller holds the journal's lock.
    fn apply(&self, entry: &Entry) -> Result<Option<u64>, Refusal> {
        let change: Change<'_> = frame::decode(&entry.change)?;
        let [name, ..] = change.subject();
        let tenant = self
            .tenant(name)
            .unwrap_or_else(|| Arc::new(Tenant::new(name)));
        self.tenants.insert(name, tenant.clone());
        match change {
            Change::Key(key) => {
                let receipts = key.particulars.rules.receipts;
                self.ledgers.set(&tenant.name, &key.info.name, receipts);
                tenant.set_key(key);
            }
            Change::NoKey { name, .. } => {
                self.ledgers.set(&tenant.name, name, Receipts::Off);
                tenant.remove_key(name);
            }
            Change::Member { id, member, terms } => {
                let (key, before) = (member.key, tenant.account(&member.name).ok());
                let mut cut = member.revoked.then_some(id);
                let account = tenant.set_member(id, member, terms);
                let mut seats = self.seats.write();
                if let Some(before) = before {
                    seats.remove(&before.member().key);
                    // Another replica gave the name away, after a revocation that was not stored.
                    if before.id != id && !before.revoked() {
                        before.revoke();
                        cut = Some(before.id);
                    }
                }
                seats.insert(key, (tenant, account));
                return Ok(cut);
            }
            Change::Tenant { settings, .. } => *tenant.settings.write() = settings,
            Change::Service(settings) => {
                self.clock.set(settings.time.as_ref());
                *self.settings.write() = settings;
            }
            Change::Replica(replica) => self.fleet()?.set(replica),
        }
        Ok(None)
    }
}
