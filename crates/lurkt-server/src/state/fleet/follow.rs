//! Tells the Service what happens in the store, and renews its lease while it has missed nothing.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use etcd_client::{EventType, KeyValue, WatchOptions, WatchResponse, WatchStream};
use lurkt_proto::{CallError, Reply, fleet::Replicate};
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    Replica,
    etcd::{Connection, MAX_MESSAGE, Reading, explain},
    into_progress,
    layout::Head,
    replicate,
};
use crate::{Error, blocking, keeper::Instance, shared::Shared};

/// It never returns.
pub(super) async fn follow(shared: &Arc<Shared>, replica: &Replica, instance: &Instance) {
    replica.followed.send_replace(replica.loaded.load(SeqCst));
    let mut follower = Follower {
        shared,
        replica,
        instance,
        failures: 0,
        complaint: None,
    };
    loop {
        let (outcome, longest) = match follower.session().await {
            Ok(Diverged) => (follower.reload().await, RELOAD_PAUSE),
            Err(error) => (Err(error), replica.lease.interval()),
        };
        // One line for an outage, not one for each attempt.
        if let Err(error) = outcome
            && follower.complaint.is_none_or(|at| at.elapsed() > REMINDER)
        {
            tracing::warn!(%error, "this replica is not following its store");
            follower.complaint = Some(Instant::now());
        }
        sleep(longest.min(MIN_PAUSE * (1 << follower.failures))).await;
        follower.failures = 10.min(follower.failures + 1);
    }
}

struct Follower<'a> {
    shared: &'a Arc<Shared>,
    replica: &'a Replica,
    instance: &'a Instance,
    /// Since the last confirmation.
    failures: u32,
    complaint: Option<Instant>,
}

/// No watch leads from the Service's state to the store's.
struct Diverged;

/// A watch, and the connection that it is on.
struct Watch(WatchStream, Connection);

impl Follower<'_> {
    /// Follows one member for as long as that works. Each confirmation also shows that it is alive.
    async fn session(&mut self) -> Result<Diverged, Error> {
        let (replica, etcd) = (self.replica, &self.replica.etcd);
        let (connection, own) = (etcd.connect().await?, self.own().await?);
        let reading = etcd
            .attempt(&connection, connection.head(&etcd.keys))
            .await?;
        if reading.head == Some(own) {
            // etcd may have compacted the revisions between, and they hold no change.
            replica.followed.send_replace(reading.revision);
            self.renew(&reading).await?;
        }
        let from = self.followed().saturating_add(1);
        let options = WatchOptions::new().with_prefix().with_start_revision(from);
        let mut client = (connection.client.watch_client()).max_decoding_message_size(MAX_MESSAGE);
        let stream = etcd.attempt(&connection, client.watch(etcd.keys.all(), Some(options)));
        let mut watch = Watch(stream.await?, connection);
        for report in etcd.list(&etcd.keys.report(""), 0).await? {
            self.hear(&report).await;
        }
        replica.changed.notify_one();
        replica.applied.notify_one();

        let mut due = Instant::now() + replica.lease.interval();
        loop {
            let diverged = tokio::select! {
                biased;
                () = sleep_until(due) => {
                    let diverged = self.confirm(&mut watch).await?;
                    due = Instant::now() + replica.lease.interval();
                    diverged
                }
                batch = watch.0.message() => {
                    let batch = batch.map_err(|error| etcd.abandon(&watch.1, explain(&error)))?;
                    self.take(&watch.1, batch).await?
                }
            };
            if let Some(diverged) = diverged {
                return Ok(diverged);
            }
        }
    }

    /// Renews the lease if the head names the Service's state.
    async fn confirm(&mut self, watch: &mut Watch) -> Result<Option<Diverged>, Error> {
        let (etcd, mut own) = (&self.replica.etcd, self.own().await?);
        loop {
            let before = own;
            let reading = etcd.attempt(&watch.1, watch.1.head(&etcd.keys)).await?;
            while reading.head != Some(own) && self.followed() < reading.written {
                let batch = etcd.attempt(&watch.1, watch.0.message()).await?;
                if let Some(diverged) = self.take(&watch.1, batch).await? {
                    return Ok(Some(diverged));
                }
                own = self.own().await?;
            }
            if reading.head == Some(own) {
                self.renew(&reading).await?;
                break;
            }
            // Otherwise it has passed that head, and the next one is tried.
            if own == before {
                return Ok(Some(Diverged));
            }
        }
        self.failures = 0;
        if self.complaint.take().is_some() {
            tracing::info!("this replica is following its store again");
        }
        Ok(None)
    }

    async fn renew(&self, reading: &Reading) -> Result<(), Error> {
        let lease = &self.replica.lease;
        let until = lease.end(reading.asked);
        replicate(self.instance, Replicate::Lease(until)).await?;
        lease.granted(reading.asked, until);
        Ok(())
    }

    /// Passes on a batch of events. Those of one revision are never split.
    async fn take(
        &self,
        connection: &Connection,
        batch: Option<WatchResponse>,
    ) -> Result<Option<Diverged>, Error> {
        let (replica, etcd) = (self.replica, &self.replica.etcd);
        let batch = match batch {
            Some(batch) if batch.compact_revision() != 0 => return Ok(Some(Diverged)),
            Some(batch) if !batch.canceled() => batch,
            Some(batch) => {
                return Err(etcd.abandon(connection, batch.cancel_reason().escape_debug()));
            }
            None => return Err(etcd.abandon(connection, "it ended the watch")),
        };
        let records = etcd.keys.record(replica.fleet, &[]);
        let (reports, applications) = (etcd.keys.report(""), etcd.keys.application(""));
        let (mut revision, mut changed) = (self.followed(), false);
        for event in batch.events() {
            let Some(entry) = event.kv() else { continue };
            revision = entry.mod_revision();
            let is = |kind: &str| entry.key().starts_with(kind.as_bytes());
            if is(&records) {
                self.apply(entry).await?;
                changed = true;
            } else if is(&reports) {
                self.hear(entry).await;
            } else if is(&applications) && event.event_type() == EventType::Put {
                replica.applied.notify_one();
            }
        }
        if changed {
            self.own().await?;
            self.shared.metrics.expiry.invalidate();
            replica.changed.notify_one();
            replica.applied.notify_one();
        }
        replica.followed.send_replace(revision);
        Ok(None)
    }

    /// Later records are still taken after one that is refused, so that junk cannot hold up a
    /// revocation. If it was a real change, the next confirmation fails.
    async fn apply(&self, record: &KeyValue) -> Result<(), CallError> {
        match replicate(self.instance, Replicate::Follow(record.value())).await {
            Ok(Reply::Turn(turn)) => turn
                .cut
                .into_iter()
                .for_each(|id| self.shared.roster.cut(id)),
            Ok(_) => return Err(CallError::BadReply),
            Err(CallError::Refused(refusal)) => {
                let key = record.key().escape_ascii();
                tracing::error!(%key, %refusal, "a record in the store has been damaged or deleted");
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// A report that is lost or false only makes its replica seem behind.
    async fn hear(&self, report: &KeyValue) {
        let _ = replicate(self.instance, Replicate::Hear(report.value())).await;
    }

    /// The head that names the Service's state.
    async fn own(&self) -> Result<Head, CallError> {
        let progress = into_progress(replicate(self.instance, Replicate::Report).await)?;
        self.replica.note(&progress);
        Ok(Head {
            fleet: self.replica.fleet,
            state: progress.state,
        })
    }

    fn followed(&self) -> i64 {
        *self.replica.followed.borrow()
    }

    /// Has the Service replaced, but only if the store holds a state that would load. Otherwise
    /// this one may be the last whole copy: to the end of its lease, it serves and gives backups.
    async fn reload(&self) -> Result<(), Error> {
        let shared = self.shared.clone();
        let load = move || {
            let state = &shared.state;
            (state.replica.iter()).try_for_each(|replica| replica.try_load(state).map(drop))
        };
        blocking(load).await??;
        tracing::warn!("the store no longer has the changes that this replica has missed");
        self.instance.lose();
        Ok(())
    }
}

const MIN_PAUSE: Duration = Duration::from_millis(10);
const RELOAD_PAUSE: Duration = Duration::from_secs(5);
const REMINDER: Duration = Duration::from_secs(30);
