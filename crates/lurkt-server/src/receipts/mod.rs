//! Stores receipts. No answer leaves before its receipt and all before it in its chain are synced.

mod files;
mod order;
mod writer;

use std::{
    collections::VecDeque,
    path::Path,
    sync::{Arc, Mutex, Weak, mpsc},
    thread::JoinHandle,
};

use lurkt_evidence::{AttestationKey, Evidence, receipt::Signed};
use lurkt_proto::{CallError, Reply, Request, attest::Attest};
use tokio::sync::{oneshot, watch};

use self::{files::Files, writer::Writer};
use crate::{Error, keeper::Instance, lock};

/// The folder of receipts in a state folder.
pub const RECEIPTS: &str = "receipts";

/// The way to the thread that writes receipts.
pub(crate) struct Receipts {
    /// `None` ends the thread.
    queue: mpsc::Sender<Option<Queued>>,
    thread: Mutex<Option<JoinHandle<()>>>,
    /// That of the newest attestation keys.
    evidence: Mutex<VecDeque<Arc<Evidence>>>,
}

/// A receipt on its way to the disk.
struct Queued {
    chain: [u8; 16],
    sequence: u64,
    signed: Signed,
    evidence: Arc<Evidence>,
    /// The Service that made it.
    instance: Weak<Instance>,
    /// Dropped unused if the write fails.
    stored: Option<oneshot::Sender<()>>,
}

/// The receipts of one turn, which are written whether or not anyone waits for that.
pub(crate) struct Storing(Vec<oneshot::Receiver<()>>);

impl Storing {
    /// Whether all are on the disk.
    pub(crate) async fn succeeded(self) -> bool {
        for stored in self.0 {
            if stored.await.is_err() {
                return false;
            }
        }
        true
    }
}

impl Receipts {
    /// The folder is made with the first receipt, and takes about `size` bytes at most.
    pub(crate) fn start(
        state: &Path,
        size: u64,
        service: watch::Receiver<Option<Arc<Instance>>>,
    ) -> Result<Self, Error> {
        let (dir, (queue, queued)) = (state.join(RECEIPTS), mpsc::channel());
        let writer = Writer::new(Files::new(dir.clone(), size), service);
        let thread = std::thread::Builder::new().name("lurkt-receipts".into());
        let thread = thread.spawn(move || writer.run(&queued));
        Ok(Self {
            queue,
            thread: Mutex::new(Some(thread.map_err(Error::file(&dir))?)),
            evidence: Mutex::default(),
        })
    }

    /// Queues the receipts of one of `instance`'s turns. It must not be cancelled.
    pub(crate) async fn store(
        &self,
        instance: &Arc<Instance>,
        receipts: Vec<Signed>,
    ) -> Result<Storing, CallError> {
        let mut storing = Vec::with_capacity(receipts.len());
        for signed in receipts {
            let position = (signed.unverified().map_err(|_| CallError::BadReply)?).position;
            let (stored, receiver) = oneshot::channel();
            storing.push(receiver);
            // Without a thread it is dropped, which its receiver takes for a failure.
            let _ = self.queue.send(Some(Queued {
                chain: position.chain,
                sequence: position.sequence,
                evidence: self.evidence(instance, signed.proof.signer).await?,
                signed,
                instance: Arc::downgrade(instance),
                stored: Some(stored),
            }));
        }
        Ok(Storing(storing))
    }

    /// Blocks until all that was queued is written, or has failed once more.
    pub(crate) fn close(&self) {
        let _ = self.queue.send(None);
        if let Some(thread) = lock(&self.thread).take() {
            let _ = thread.join();
        }
    }

    async fn evidence(
        &self,
        instance: &Instance,
        key: AttestationKey,
    ) -> Result<Arc<Evidence>, CallError> {
        if let Some(known) = lock(&self.evidence).iter().find(|it| it.subject.key == key) {
            return Ok(known.clone());
        }
        let request = Request::Attest(Attest::Evidence(key));
        let Reply::Evidence(Some(evidence)) = instance.host.submit(&request).await? else {
            return Err(CallError::BadReply);
        };
        let (evidence, mut known) = (Arc::new(evidence), lock(&self.evidence));
        known.truncate(1);
        known.push_front(evidence.clone());
        Ok(evidence)
    }
}
