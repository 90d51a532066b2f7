//! A replica: a state whose records are in etcd, where other replicas change them too.
//!
//! etcd only puts the records in order. It cannot read them, and the Service takes none that does
//! not fit the state that it has.

mod admit;
mod etcd;
mod follow;
mod found;
mod join;
mod layout;
mod lease;
mod load;
mod report;

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use etcd_client::{Compare, CompareOp, Txn, TxnOp, TxnOpResponse};
use lurkt_proto::{
    CallError, Reply,
    fleet::{Progress, Replicate},
    limits,
    operate::{Operate, Record, Stored},
};
use tokio::{
    runtime::Handle,
    sync::{Notify, watch},
    time::timeout,
};

pub(super) use self::join::join;
use self::{
    etcd::{Connection, Etcd},
    layout::Head,
    lease::Lease,
};
use super::State;
use crate::{Error, Store, keeper::Instance, shared::Shared};

pub(crate) struct Replica {
    etcd: Etcd,
    fleet: [u8; 16],
    /// For the methods that block.
    runtime: Handle,
    lease: Lease,
    /// The number of the latest change that this folder has ever seen.
    sequence: AtomicU64,
    /// The revision from which the newest Service was loaded.
    loaded: AtomicI64,
    /// The revision up to which the Service has been told.
    followed: watch::Sender<i64>,
    /// There is news for the other replicas.
    changed: Notify,
    /// An application may have come, or been admitted.
    applied: Notify,
}

impl Replica {
    /// Founds a fleet if the state is not in one yet. It blocks, on a runtime's blocking thread.
    pub(super) fn open(state: &mut State, store: Store) -> Result<Self, Error> {
        let (runtime, etcd) = (Handle::current(), Etcd::new(store)?);
        let fleet = match &state.meta.replica {
            Some(membership) => membership.fleet,
            None => found::found(state, &etcd, &runtime)?,
        };
        found::tidy(state)?;
        Ok(Self {
            lease: Lease::new(etcd.store.max_stale),
            etcd,
            fleet,
            runtime,
            sequence: load::remembered(state)?.into(),
            loaded: AtomicI64::new(0),
            followed: watch::Sender::new(0),
            changed: Notify::new(),
            applied: Notify::new(),
        })
    }

    /// Blocks for a few seconds at most.
    pub(super) fn store(&self, record: &Record) -> Stored {
        self.runtime
            .block_on(self.write(record))
            .unwrap_or_else(|error| {
                tracing::error!(%error, "cannot store a record");
                Stored::Unknown
            })
    }

    /// Whether it is neither drained nor stale.
    pub(crate) fn serves(&self) -> bool {
        self.lease.serves()
    }

    /// The time since the store last confirmed the Service's state.
    pub(crate) fn age(&self) -> Duration {
        self.lease.age()
    }

    pub(crate) fn sequence(&self) -> u64 {
        self.sequence.load(SeqCst)
    }

    async fn write(&self, record: &Record) -> Result<Stored, Error> {
        let (keys, fleet) = (&self.etcd.keys, self.fleet);
        let (head, key) = (keys.head(), keys.record(fleet, &record.id));
        let value = |state| Head { fleet, state }.encode();
        let txn = Txn::new()
            .when([Compare::value(
                &*head,
                CompareOp::Equal,
                value(record.before),
            )])
            .and_then([
                TxnOp::put(&*key, &**record.bytes, None),
                TxnOp::put(&*head, value(record.after), None),
            ])
            .or_else([TxnOp::get(&*head, None), TxnOp::get(&*key, None)]);
        let mut attempts = 0;
        let request = |connection: Connection| {
            attempts += 1;
            let txn = txn.clone();
            async move { connection.kv().txn(txn).await }
        };
        let answer = self.etcd.call(etcd::ANSWER, request).await?;
        let mut found = answer
            .op_responses()
            .into_iter()
            .map(|answer| match answer {
                TxnOpResponse::Get(mut answer) => answer.take_kvs().pop(),
                _ => None,
            });
        let (head, stored) = (found.next().flatten(), found.next().flatten());
        // An attempt that brought no answer may have been taken.
        if answer.succeeded() || stored.is_some_and(|it| it.value() == *record.bytes) {
            return Ok(Stored::Durably);
        }
        // The administrator's next request should find the change that came first.
        let (written, mut followed) = (head.map(|it| it.mod_revision()), self.followed.subscribe());
        let _ = timeout(etcd::ANSWER, followed.wait_for(|at| Some(*at) >= written)).await;
        Ok(match attempts {
            1 => Stored::Overtaken,
            _ => Stored::Unknown,
        })
    }

    /// Takes note of how far the serving Service has come.
    fn note(&self, progress: &Progress) {
        self.sequence.fetch_max(progress.sequence, SeqCst);
        self.lease.set_standing(progress.replica.standing);
    }
}

/// Keeps each Service of a replica in step with the store, until the server stops.
pub(crate) async fn keep(shared: Arc<Shared>) {
    let Some(replica) = &shared.state.replica else {
        return;
    };
    let follow = async {
        let mut current = shared.current.subscribe();
        loop {
            let instance = current.borrow_and_update().clone();
            let accompany = async {
                let Some(instance) = &instance else {
                    return std::future::pending().await;
                };
                tokio::join!(
                    follow::follow(&shared, replica, instance),
                    report::publish(&shared, replica, instance),
                    replica.lease.enforce(instance),
                )
            };
            tokio::select! {
                _ = current.changed() => {}
                _ = accompany => {}
            }
        }
    };
    tokio::join!(shared.unless_stopped(follow), admit::keep(&shared, replica));
}

async fn replicate(instance: &Instance, request: Replicate<'_>) -> Result<Reply, CallError> {
    instance.call(Operate::Replicate(request)).await
}

fn into_progress(reply: Result<Reply, CallError>) -> Result<Progress, CallError> {
    match reply? {
        Reply::Progress(progress) => Ok(progress),
        _ => Err(CallError::BadReply),
    }
}

/// What a new replica is called.
fn name(store: &Store) -> String {
    store.name.clone().unwrap_or_else(|| {
        let machine = rustix::system::uname();
        let name = machine.nodename().to_string_lossy();
        let plain = |letter: &char| letter.is_ascii_alphanumeric() || "._-".contains(*letter);
        name.chars().filter(plain).take(limits::NAME).collect()
    })
}
