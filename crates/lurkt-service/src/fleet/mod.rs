//! This Service as one replica of a fleet.
//!
//! Replicas share the key of the records, so each is trusted with everything. The store only puts
//! their records in order: a replica takes none that does not fit the state that it has.

mod found;
mod join;

use alloc::{collections::BTreeMap, string::String, vec::Vec};
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use lurkt_crypto::envelope::EnvelopeKey;
use lurkt_proto::{
    Buffer, Refusal, Reply,
    admin::Rules,
    fleet::{self, Progress, Replica, Replicate, Sighting, Standing},
    frame,
    link::OPERATOR_TENANT,
    operate::{Tag, Turn},
};
use spin::{Mutex, RwLock};

use self::join::Applicants;
pub(crate) use self::{found::Founding, join::Joining};
use crate::{Service, require, state::State, tenant::Tenant};

pub(crate) struct Fleet {
    /// The key of stateless tickets, the same on every replica. It needs no rotation: a PSK opens
    /// no past connection, and whoever has this key has the private keys too.
    pub(crate) tickets: EnvelopeKey,
    pub(crate) applicants: Mutex<Applicants>,
    id: String,
    reports: EnvelopeKey,
    replicas: RwLock<BTreeMap<String, Known>>,
    /// Whether this replica's standing is to serve.
    serving: AtomicBool,
    /// Until when it may, by the host's clock.
    lease: AtomicU64,
}

struct Known {
    replica: Replica,
    /// The state and time in its last report.
    report: Option<(Tag, u64)>,
}

impl Fleet {
    pub(crate) fn new(id: &str, key: &EnvelopeKey) -> Self {
        Self {
            tickets: key.derive(&[b"the key of a fleet's tickets"]),
            applicants: Mutex::default(),
            id: id.into(),
            reports: key.derive(&[b"the key of a fleet's reports"]),
            replicas: RwLock::default(),
            serving: AtomicBool::new(false),
            lease: AtomicU64::new(0),
        }
    }

    pub(crate) fn set(&self, replica: Replica) {
        if replica.id == self.id {
            (self.serving).store(replica.standing == Standing::Serving, SeqCst);
        }
        let mut replicas = self.replicas.write();
        let report = replicas.get(&replica.id).and_then(|known| known.report);
        replicas.insert(replica.id.clone(), Known { replica, report });
    }

    /// A replica, removed or not.
    pub(crate) fn replica(&self, id: &str) -> Option<Replica> {
        (self.replicas.read().get(id)).map(|known| known.replica.clone())
    }

    /// Refuses an Engine while this replica is not to serve. `now` is the host's word.
    pub(crate) fn serves(&self, now: u64) -> Result<(), Refusal> {
        require(self.serving.load(SeqCst), Refusal::Drained)?;
        self.is_current(now)
    }

    /// Refuses the use of a key while this replica may have missed a revocation.
    pub(crate) fn is_current(&self, now: u64) -> Result<(), Refusal> {
        require(now < self.lease.load(SeqCst), Refusal::Stale)
    }

    /// The replicas that have not been removed, with their last reports.
    fn present(&self) -> Vec<(Replica, Option<(Tag, u64)>)> {
        let replicas = self.replicas.read();
        let present = (replicas.values()).filter(|it| it.replica.standing != Standing::Removed);
        present.map(|it| (it.replica.clone(), it.report)).collect()
    }

    /// What an administrator is told.
    pub(crate) fn describe(&self, state: &State, operator: bool) -> fleet::Fleet {
        let (_, sequence) = state.head();
        let sighting = |(replica, report): (Replica, Option<(Tag, u64)>)| Sighting {
            confirmed: match replica.id == self.id {
                true => Some(sequence),
                false => report.and_then(|(tag, _)| state.sequence_of(tag)),
            },
            reported: report.map(|(_, time)| time),
            replica,
        };
        fleet::Fleet {
            this: self.id.clone(),
            sequence,
            replicas: self.present().into_iter().map(sighting).collect(),
            applicants: match operator {
                true => self.applicants.lock().names(),
                false => Vec::new(),
            },
        }
    }

    /// An old report can only make a replica seem further behind.
    fn hear(&self, report: &[u8]) -> Result<(), Refusal> {
        let (_, content) = self.reports.open(report).ok_or(Refusal::BadRecord)?;
        let (id, tag, time): (&str, _, _) = frame::decode(&content)?;
        let mut replicas = self.replicas.write();
        replicas.get_mut(id).ok_or(Refusal::UnknownReplica)?.report = Some((tag, time));
        Ok(())
    }
}

impl Service {
    /// `now` is the host's word.
    pub(crate) fn replicate(&self, now: u64, request: Replicate<'_>) -> Result<Reply, Refusal> {
        let replica = || {
            let state = self.state()?;
            Ok::<_, Refusal>((state, state.fleet()?))
        };
        match request {
            Replicate::Found { name } => self.found(name),
            Replicate::Apply { name } => self.apply_to_join(name),
            Replicate::Join(welcome) => self.join(welcome),
            Replicate::Consider(application) => self.consider(now, application),
            Replicate::Follow(record) => Ok(Reply::Turn(Turn {
                cut: replica()?.0.follow(record)?,
                ..Turn::default()
            })),
            Replicate::Report => {
                let (state, fleet) = replica()?;
                fleet.applicants.lock().expire(now);
                let ((tag, sequence), mut content) = (state.head(), Buffer::default());
                frame::encode(&mut content, &(&fleet.id, tag, now));
                Ok(Reply::Progress(Progress {
                    replica: fleet.replica(&fleet.id).ok_or(Refusal::UnknownReplica)?,
                    state: tag,
                    sequence,
                    report: fleet.reports.seal(self.random_id()?.0, content)?,
                }))
            }
            Replicate::Hear(report) => replica()?.1.hear(report).map(|()| Reply::Done),
            Replicate::Lease(until) => {
                replica()?.1.lease.store(until, SeqCst);
                Ok(Reply::Done)
            }
        }
    }
}

/// Refuses a key that must not reach the replicas that the operators choose.
pub(crate) fn may_share(tenant: &Tenant, rules: &Rules) -> Result<(), Refusal> {
    require(!rules.never_leaves, Refusal::WouldLeave)?;
    require(
        tenant.name == OPERATOR_TENANT || tenant.settings.read().replicas,
        Refusal::NoConsent,
    )
}
