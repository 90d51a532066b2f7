//! Tasks that carry the calls of a tokio runtime to the child, with no thread in between.

use std::{
    io,
    num::NonZeroUsize,
    panic,
    sync::{Arc, Mutex, Weak},
};

use arc_swap::ArcSwap;
use lurkt_proto::{Buffer, CallError, Request};
use tokio::{
    io::{AsyncReadExt, Interest},
    net::UnixStream,
    runtime::{Handle, Id},
    sync::Notify,
    task::AbortHandle,
};

use super::{lane, lock, supervisor::Supervisor};
use crate::{
    Pending,
    queue::{Queue, TIMEOUT},
};

/// The workers of every runtime that has made a call. A runtime that is idle stalls no other.
pub(super) struct Workers {
    supervisor: Arc<Supervisor>,
    count: NonZeroUsize,
    crews: ArcSwap<Vec<(Id, Weak<Crew>)>>,
    tasks: Mutex<Vec<AbortHandle>>,
}

/// One runtime's queue, which lives as long as its workers do.
#[derive(Default)]
struct Crew {
    queue: Mutex<Queue>,
    wake: Notify,
    /// Lanes with no batch on them, so one that fails or times out is never used again. They are
    /// shared, so that a process that is out of descriptors can go on with those that it has.
    idle: Mutex<Vec<UnixStream>>,
}

impl Workers {
    pub(super) fn new(supervisor: Arc<Supervisor>, count: NonZeroUsize) -> Self {
        Self {
            supervisor,
            count,
            crews: ArcSwap::default(),
            tasks: Mutex::default(),
        }
    }

    pub(super) fn submit(&self, runtime: &Handle, request: &Request<'_>) -> Pending {
        let crew = self
            .crew(runtime.id())
            .unwrap_or_else(|| self.hire(runtime));
        let mut queue = lock(&crew.queue);
        let first = queue.is_empty();
        let pending = queue.push(request);
        drop(queue);
        if first {
            crew.wake.notify_one();
        }
        pending.unwrap_or_else(|error| Err(error).into())
    }

    fn crew(&self, runtime: Id) -> Option<Arc<Crew>> {
        self.crews
            .load()
            .iter()
            .find(|(id, _)| *id == runtime)?
            .1
            .upgrade()
    }

    fn hire(&self, runtime: &Handle) -> Arc<Crew> {
        let mut tasks = lock(&self.tasks);
        self.crew(runtime.id()).unwrap_or_else(|| {
            let crew = Arc::new(Crew::default());
            tasks.retain(|task| !task.is_finished());
            for _ in 0..self.count.get() {
                tasks.push(
                    runtime
                        .spawn(work(crew.clone(), self.supervisor.clone()))
                        .abort_handle(),
                );
            }
            let mut crews = self.crews.load().to_vec();
            crews.retain(|(_, crew)| crew.strong_count() > 0);
            crews.push((runtime.id(), Arc::downgrade(&crew)));
            self.crews.store(Arc::new(crews));
            crew
        })
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        lock(&self.tasks).iter().for_each(AbortHandle::abort);
    }
}

async fn work(crew: Arc<Crew>, supervisor: Arc<Supervisor>) {
    let mut worker = Worker {
        supervisor,
        crew: crew.clone(),
        reader: lane::Reader::new(lane::MAX_ANSWERS),
    };
    let mut answers = Buffer::default();
    loop {
        while lock(&crew.queue).is_empty() {
            crew.wake.notified().await;
        }
        // Lets the handshakes that are ready to run join this batch. It waits for no others.
        tokio::task::yield_now().await;
        let (batch, more) = {
            let mut queue = lock(&crew.queue);
            (queue.pop(), !queue.is_empty())
        };
        if more {
            crew.wake.notify_one();
        }
        let Some(batch) = batch else { continue };
        let exchange =
            tokio::time::timeout(TIMEOUT, worker.exchange(batch.requests(), &mut answers));
        match exchange.await.unwrap_or(Err(CallError::Timeout)) {
            Ok(()) => batch.answer(&answers),
            Err(error) => {
                // The calls behind a stalled batch would only wait in turn for the same end.
                if error == CallError::Timeout {
                    lock(&crew.queue).fail(&error);
                }
                batch.fail(&error);
            }
        }
        answers.clear();
    }
}

struct Worker {
    supervisor: Arc<Supervisor>,
    crew: Arc<Crew>,
    reader: lane::Reader,
}

impl Worker {
    async fn exchange(&mut self, batch: &[u8], answers: &mut Buffer) -> Result<(), CallError> {
        let socket = loop {
            let idle = lock(&self.crew.idle).pop();
            match idle {
                Some(socket) if write(&socket, batch).await.is_ok() => break socket,
                Some(_dead) => {}
                None => break self.write_to_new_lane(batch).await?,
            }
        };
        let socket = self.read(socket, answers).await.map_err(lane::lost)?;
        lock(&self.crew.idle).push(socket);
        Ok(())
    }

    async fn write_to_new_lane(&self, batch: &[u8]) -> Result<UnixStream, CallError> {
        let socket = self.supervisor.open_lane()?;
        socket.set_nonblocking(true).map_err(lane::lost)?;
        // A panic is tokio's only way to say that its runtime has no I/O driver.
        let socket = panic::catch_unwind(|| UnixStream::from_std(socket))
            .map_err(|_| CallError::Unavailable(NO_IO.into()))?
            .map_err(lane::lost)?;
        write(&socket, batch).await.map_err(lane::lost)?;
        Ok(socket)
    }

    async fn read(
        &mut self,
        mut socket: UnixStream,
        answers: &mut Buffer,
    ) -> io::Result<UnixStream> {
        loop {
            let len = socket.read(self.reader.space()).await?;
            if self.reader.filled(len, answers)? {
                return Ok(socket);
            }
        }
    }
}

async fn write(socket: &UnixStream, batch: &[u8]) -> io::Result<()> {
    let mut sent = 0;
    while !socket
        .async_io(Interest::WRITABLE, || {
            lane::write_more(socket, batch, &mut sent)
        })
        .await?
    {}
    Ok(())
}

const NO_IO: &str = "the isolated host needs a tokio runtime that was built with `enable_io`";
