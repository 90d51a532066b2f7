//! New states: an empty one, one from a backup, and the copy that founds a fleet.
//!
//! Each has a new key, so that whoever gets it can open no record of any other state.

use alloc::{vec, vec::Vec};

use lurkt_proto::{
    Buffer, KeyKind, Refusal, Reply,
    admin::Terms,
    change::Change,
    frame,
    link::{Member, OPERATOR_TENANT, PublicKey, Role},
    operate::{Created, Record},
};

use super::{Root, journal::Journal};
use crate::{Service, admin::checked_role, keys, require, tenant::check_name};

pub(crate) struct Draft {
    key: Buffer,
    journal: Journal,
}

impl Draft {
    pub(crate) fn new(service: &Service) -> Result<Self, Refusal> {
        let mut key = Buffer::default();
        service.crypto.random(key.grow(32))?;
        let journal = Journal::new((*key).into(), usize::MAX);
        Ok(Self { key, journal })
    }

    pub(crate) fn add(
        &mut self,
        service: &Service,
        sequence: u64,
        change: Buffer,
    ) -> Result<Record, Refusal> {
        let salt = service.random_id()?.0;
        let (entry, record) = self.journal.record_as(sequence, salt, change)?;
        self.journal.count(&entry);
        Ok(record)
    }

    /// The reply that ends it.
    pub(crate) fn seal(
        self,
        service: &Service,
        identity: &[u8],
        replica: Option<&str>,
    ) -> Result<Reply, Refusal> {
        let root = Root {
            key: &self.key,
            identity,
            replica,
        };
        root.seal(service)
    }
}

impl Service {
    pub(super) fn create(&self, operator: PublicKey) -> Result<Created, Refusal> {
        let member = Member {
            tenant: OPERATOR_TENANT.into(),
            name: "operator".into(),
            key: operator,
            role: Role::Admin,
            revoked: false,
        };
        let change = Change::Member {
            id: 1,
            member,
            terms: Terms::default(),
        };
        let mut draft = Draft::new(self)?;
        let record = draft.add(self, 1, change.encode())?;
        match draft.seal(self, &self.crypto.generate(KeyKind::Ed25519)?, None)? {
            Reply::Root(root, service) => Ok(Created {
                root,
                record,
                service,
            }),
            _ => Err(Refusal::Internal),
        }
    }

    /// All that such a state holds has come from the host, so the host gains nothing by it.
    pub(super) fn restore(&self, change: &[u8]) -> Result<Vec<Record>, Refusal> {
        let mut change: Change<'_> = frame::decode(change)?;
        change.subject().into_iter().try_for_each(check_name)?;
        let mut slot = self.restoring.lock();
        let draft = match &mut *slot {
            Some(draft) => draft,
            empty => empty.insert(Draft::new(self)?),
        };
        let sequence = draft.journal.next_sequence();
        match &mut change {
            Change::Key(key) => {
                key.particulars.challenges.clear();
                keys::check(key)?;
            }
            Change::Member { id, member, .. } => {
                *id = sequence;
                member.role = checked_role(member.role.clone())?;
            }
            Change::Service(settings) => {
                require(settings.admission.is_none(), Refusal::NoFleet)?;
                settings.time.iter().try_for_each(crate::time::check)?;
            }
            Change::Replica(_) => return Err(Refusal::NoFleet),
            Change::NoKey { .. } | Change::Tenant { .. } => {}
        }
        Ok(vec![draft.add(self, sequence, change.encode())?])
    }

    pub(super) fn restored(&self, identity: &[u8]) -> Result<Reply, Refusal> {
        let draft = self.restoring.lock().take();
        draft.ok_or(Refusal::NoState)?.seal(self, identity, None)
    }
}
