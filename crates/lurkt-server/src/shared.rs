//! What the tasks of one server share.

use std::{sync::Arc, time::Duration};

use tokio::sync::{SetOnce, watch};

use crate::{
    Error, Options,
    audit::Audit,
    endorser::Endorser,
    keeper::Instance,
    link::{Gate, Roster},
    metrics::Metrics,
    receipts::Receipts,
    state::{State, fleet::Replica},
};

pub(crate) struct Shared {
    pub(crate) state: State,
    /// The Service, except while it is being replaced.
    pub(crate) current: watch::Sender<Option<Arc<Instance>>>,
    pub(crate) roster: Roster,
    pub(crate) gate: Gate,
    pub(crate) audit: Audit,
    pub(crate) receipts: Receipts,
    pub(crate) endorser: Endorser,
    pub(crate) metrics: Metrics,
    pub(crate) auth_timeout: Duration,
    pub(crate) idle_timeout: Duration,
    pub(crate) write_timeout: Duration,
    /// Set when the server is to stop.
    pub(crate) stop: SetOnce<()>,
}

impl Shared {
    pub(crate) fn new(state: State, instance: Instance, options: &Options) -> Result<Self, Error> {
        let current = watch::Sender::new(Some(Arc::new(instance)));
        let mut metrics = Metrics::new();
        if state.replica.is_some() {
            metrics.add_store();
        }
        // A time-out that means "never" must not overflow the clock.
        let bounded = |timeout: Duration| timeout.min(Duration::from_secs(u32::MAX.into()));
        Ok(Self {
            receipts: Receipts::start(
                state.folder.path(),
                options.receipts_size,
                current.subscribe(),
            )?,
            audit: Audit::new(
                state.folder.path(),
                options.audit_file_size,
                metrics.audit_lost.clone(),
            ),
            state,
            endorser: Endorser::new(options),
            current,
            roster: Roster::new(options.max_unauthenticated),
            gate: Gate::new(options.workers),
            metrics,
            auth_timeout: bounded(options.auth_timeout),
            idle_timeout: bounded(options.idle_timeout),
            write_timeout: bounded(options.write_timeout),
            stop: SetOnce::new(),
        })
    }

    pub(crate) fn instance(&self) -> Option<Arc<Instance>> {
        self.current.borrow().clone()
    }

    /// Whether the Service has its state and answers, and is neither drained nor stale.
    pub(crate) fn healthy(&self) -> bool {
        self.instance().is_some_and(|instance| instance.healthy())
            && self.state.replica.as_ref().is_none_or(Replica::serves)
    }

    /// The result of `work`, unless the server is told to stop first.
    pub(crate) async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            _ = self.stop.wait() => None,
            result = work => Some(result),
        }
    }
}
