//! A fixed set of threads that take batches from one bounded queue.

use std::{
    io,
    sync::{Arc, Condvar, Mutex, PoisonError},
    thread,
};

use lurkt_proto::{Buffer, CallError, Request};

use crate::{
    Pending, lock,
    queue::{Batch, Queue},
};

/// The threads end when this is dropped, each after the batch that it is in.
pub struct Pool(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// The queue, and whether the pool has been dropped.
    state: Mutex<(Queue, bool)>,
    wake: Condvar,
}

impl Pool {
    /// Starts `workers` threads. `exchange` gets a thread's number and a batch, and appends the answers.
    pub fn start<F>(workers: usize, exchange: F) -> io::Result<Self>
    where
        F: Fn(usize, &Batch, &mut Buffer) -> Result<(), CallError> + Send + Sync + 'static,
    {
        let (pool, exchange) = (Self(Arc::default()), Arc::new(exchange));
        for worker in 0..workers {
            let (shared, exchange) = (pool.0.clone(), exchange.clone());
            thread::Builder::new()
                .name("lurkt-worker".into())
                .spawn(move || {
                    let mut answers = Buffer::default();
                    while let Some(batch) = shared.next() {
                        match exchange(worker, &batch, &mut answers) {
                            Ok(()) => batch.answer(&answers),
                            Err(error) => batch.fail(&error),
                        }
                        answers.clear();
                    }
                })?;
        }
        Ok(pool)
    }

    /// Queues a call. If the queue is full, it fails with [`CallError::Busy`].
    pub fn submit(&self, request: &Request<'_>) -> Pending {
        let (first, pending) = {
            let (queue, _) = &mut *lock(&self.0.state);
            (queue.is_empty(), queue.push(request))
        };
        if first {
            self.0.wake.notify_one();
        }
        pending.unwrap_or_else(|error| Err(error).into())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        *lock(&self.0.state) = (Queue::default(), true);
        self.0.wake.notify_all();
    }
}

impl Shared {
    fn next(&self) -> Option<Batch> {
        let idle = |(queue, dropped): &mut (Queue, bool)| queue.is_empty() && !*dropped;
        let (queue, _) = &mut *self
            .wake
            .wait_while(lock(&self.state), idle)
            .unwrap_or_else(PoisonError::into_inner);
        let batch = queue.pop();
        if !queue.is_empty() {
            self.wake.notify_one();
        }
        batch
    }
}
