//! The state of a Service that serves links: its identity, tenants and members.

mod journal;

use alloc::{collections::BTreeMap, string::String, sync::Arc, vec::Vec};

use lurkt_proto::{
    Buffer, KeyKind, Refusal, Reply,
    admin::Receipts,
    frame,
    link::{Member, OPERATOR_TENANT, PublicKey, Role},
    operate::{Created, Operate, Record},
};
use spin::{Mutex, Once, RwLock};

pub(crate) use self::journal::Entry;
use self::journal::Journal;
use crate::{
    Context, Service,
    envelope::EnvelopeKey,
    link::Links,
    memory, require,
    seal::Purpose,
    shards::Shards,
    tenant::{Account, Change, Tenant},
    witness::Ledgers,
};

pub(crate) struct State {
    pub(crate) links: Links,
    pub(crate) ledgers: Ledgers,
    /// Set once the records have been found whole.
    pub(crate) protection: Once<String>,
    pub(crate) identity: PublicKey,
    tenants: Shards<Tenant>,
    seats: RwLock<BTreeMap<PublicKey, Membership>>,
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

    /// The host's requests. None gives it a member's rights.
    pub(crate) fn operate(
        &self,
        context: Context<'_>,
        request: Operate<'_>,
    ) -> Result<Reply, Refusal> {
        require(self.sealing.is_some(), Refusal::Forbidden)?;
        let loading = || {
            self.state
                .get()
                .filter(|state| !state.protection.is_completed())
                .ok_or(Refusal::Forbidden)
        };
        match request {
            Operate::Init(operator) => return self.create(operator).map(Reply::Created),
            Operate::Unseal(root) => {
                let (root, mut first) = (self.unseal(Purpose::Root, root)?, false);
                self.state.try_call_once(|| {
                    first = true;
                    State::new(self, &root, memory::free_heap())
                })?;
                require(first, Refusal::Forbidden)?;
            }
            Operate::Load(records) => {
                let state = loading()?;
                let mut journal = state.journal.lock();
                for record in &records {
                    state.apply(&journal.load(record)?)?;
                }
            }
            Operate::Serve { protection } => {
                let state = loading()?;
                state.journal.lock().finish_loading()?;
                // It is shown on members' terminals.
                let printable = protection.chars().filter(|letter| !letter.is_control());
                state.protection.call_once(|| printable.take(200).collect());
                return Ok(Reply::Serving(state.identity));
            }
            Operate::Link { link, input } => {
                return self.turn(context.now, link, input).map(Reply::Turn);
            }
            Operate::Stored(stored) => return self.stored(stored).map(Reply::Turn),
            Operate::Unlink(link) => self.state()?.links.forget(link),
            Operate::Tick => self.state()?.ledgers.expire(context.now),
            Operate::HoldReceipts(hold) => self.state()?.ledgers.hold(hold),
            Operate::Tenants => return Ok(Reply::Names(self.state()?.tenant_names())),
            Operate::Keys { tenant, after } => {
                let tenant = self.state()?.tenant(tenant).ok_or(Refusal::UnknownTenant)?;
                return Ok(Reply::Keys(tenant.key_page(None, after)));
            }
        }
        Ok(Reply::Done)
    }

    /// A root is `(the key of the records, the identity as PKCS#8)`, sealed.
    fn create(&self, operator: PublicKey) -> Result<Created, Refusal> {
        let (key, identity) = (
            EnvelopeKey::generate(self)?,
            self.crypto.generate(KeyKind::Ed25519)?,
        );
        let (mut root, mut change) = (Buffer::default(), Buffer::default());
        frame::encode(&mut root, &(&*key.0, &*identity));
        let state = State::new(self, &root, usize::MAX)?;
        let member = Member {
            tenant: OPERATOR_TENANT.into(),
            name: "operator".into(),
            key: operator,
            role: Role::Admin,
            revoked: false,
        };
        frame::encode(
            &mut change,
            &Change::Member {
                id: state.next_id(),
                member,
                policy: None,
            },
        );
        Ok(Created {
            root: self.seal(Purpose::Root, &root)?.into(),
            record: state.record(self, change)?.1,
            service: state.identity,
        })
    }
}

impl State {
    fn new(service: &Service, root: &[u8], heap: usize) -> Result<Self, Refusal> {
        let (key, identity): (&[u8], &[u8]) = frame::decode(root)?;
        let identity = service.crypto.load(identity)?;
        Ok(Self {
            links: Links::new(&service.crypto, &identity, heap / 4)?,
            ledgers: Ledgers::default(),
            protection: Once::new(),
            identity: PublicKey::from_spki(identity.spki()).ok_or(Refusal::BadKey)?,
            tenants: Shards::default(),
            seats: RwLock::default(),
            journal: Mutex::new(Journal::new(EnvelopeKey(key.into()), heap / 2)),
        })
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

    /// Encrypts a change for the host to store.
    pub(crate) fn record(
        &self,
        service: &Service,
        change: Buffer,
    ) -> Result<(Entry, Record), Refusal> {
        self.journal.lock().record(service.random_id()?.0, change)
    }

    /// Puts a change that is now in storage into effect.
    pub(crate) fn commit(&self, entry: &Entry) -> Result<(), Refusal> {
        self.journal.lock().count(entry);
        self.apply(entry)
    }

    /// Changes come one at a time.
    pub(crate) fn apply(&self, entry: &Entry) -> Result<(), Refusal> {
        let change: Change<'_> = frame::decode(&entry.change)?;
        let [name, ..] = change.subject();
        let tenant = self
            .tenant(name)
            .unwrap_or_else(|| Arc::new(Tenant::new(name)));
        self.tenants.insert(name, tenant.clone());
        match &change {
            Change::Key { info, rules, .. } => self.ledgers.set(name, &info.name, rules.receipts),
            Change::NoKey { name: key, .. } => self.ledgers.set(name, key, Receipts::Off),
            Change::Member { .. } => {}
        }
        let Change::Member { member, .. } = &change else {
            tenant.apply(change);
            return Ok(());
        };
        let (name, key) = (member.name.clone(), member.key);
        let before = tenant.account(&name).map(|account| account.member().key);
        tenant.apply(change);
        let mut seats = self.seats.write();
        if let Ok(before) = before {
            seats.remove(&before);
        }
        seats.insert(key, (tenant.clone(), tenant.account(&name)?));
        Ok(())
    }
}
