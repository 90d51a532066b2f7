//! The thread that writes receipts, with one sync for all that came during the sync before.

use std::{
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::Duration,
};

use lurkt_proto::{Request, operate::Operate};
use tokio::sync::watch;

use super::{Queued, files::Files, order::Order};
use crate::keeper::Instance;

pub(super) struct Writer {
    files: Files,
    service: watch::Receiver<Option<Arc<Instance>>>,
    order: Order<Queued>,
    /// What is due. It outlasts a failed write, so that a full disk leaves no gap.
    backlog: Vec<Queued>,
    /// Whether the Service may be refusing the keys that give receipts.
    holding: bool,
}

impl Writer {
    pub(super) fn new(files: Files, service: watch::Receiver<Option<Arc<Instance>>>) -> Self {
        Self {
            files,
            service,
            order: Order::new(),
            backlog: Vec::new(),
            holding: false,
        }
    }

    pub(super) fn run(mut self, queue: &Receiver<Option<Queued>>) {
        while self.receive(queue) {
            self.write();
        }
        self.write();
        if !self.backlog.is_empty() {
            let receipts = self.backlog.len();
            tracing::error!(receipts, "dropping the receipts of unanswered handshakes");
        }
    }

    /// Takes all that is queued, and says whether more may come.
    fn receive(&mut self, queue: &Receiver<Option<Queued>>) -> bool {
        let idle = self.order.is_empty() && !self.holding;
        let first = match queue.recv_timeout(if idle { Duration::MAX } else { RETRY }) {
            Ok(first) => first,
            Err(error) => return error == RecvTimeoutError::Timeout,
        };
        for queued in [first].into_iter().chain(queue.try_iter()) {
            let Some(queued) = queued else { return false };
            self.order.add(queued.chain, queued.sequence, queued);
        }
        true
    }

    fn write(&mut self) {
        self.backlog.extend(self.order.take(GAP_PATIENCE));
        // A lost Service's chain ends at its first gap. Nothing behind that was answered.
        (self.order).retain(|queued| queued.instance.upgrade().is_some_and(|it| !it.is_lost()));
        if let Err(error) = self.files.append(&self.backlog) {
            if !std::mem::replace(&mut self.holding, true) {
                let folder = self.files.dir().display();
                tracing::error!(%error, %folder, "cannot store receipts; refusing their keys");
            }
            // Each time, as the Service may be a new one; and first, so that the backlog stops growing.
            self.hold(true);
            return self.backlog.iter_mut().for_each(|it| it.stored = None);
        }
        for stored in self.backlog.drain(..).filter_map(|queued| queued.stored) {
            let _ = stored.send(());
        }
        if self.holding && self.hold(false) {
            self.holding = false;
            tracing::info!("receipts are being stored again");
        }
    }

    /// Says whether the Service has heard it.
    fn hold(&self, hold: bool) -> bool {
        let instance = self.service.borrow().clone();
        let request = Request::Operate(Operate::HoldReceipts(hold));
        instance.is_some_and(|instance| instance.host.call(&request).is_ok())
    }
}

/// Longer than a host waits for a turn, after which its receipts will never come.
const GAP_PATIENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(250);
