//! A fixed set of threads that take batches from one bounded queue.

use std::{
    io, mem,
    sync::{Arc, Condvar, Mutex, PoisonError},
    thread::{self, JoinHandle},
};

use lurkt_proto::{Buffer, CallError, Request};

use crate::{
    Pending, lock,
    queue::{Batch, Queue},
};

/// Dropping this fails the waiting calls, and waits for each thread to finish its batch.
pub struct Pool {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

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
        let exchange = Arc::new(exchange);
        let mut pool = Self {
            shared: Arc::default(),
            threads: Vec::new(),
        };
        for worker in 0..workers {
            let (shared, exchange) = (pool.shared.clone(), exchange.clone());
            let thread = thread::Builder::new()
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
            pool.threads.push(thread);
        }
        Ok(pool)
    }

    /// Queues a call. If the queue is full, it fails with [`CallError::Busy`].
    pub fn submit(&self, request: &Request<'_>) -> Pending {
        let (first, pending) = {
            let (queue, _) = &mut *lock(&self.shared.state);
            (queue.is_empty(), queue.push(request))
        };
        if first {
            self.shared.wake.notify_one();
        }
        pending.unwrap_or_else(|error| Err(error).into())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let waiting = mem::replace(&mut *lock(&self.shared.state), (Queue::default(), true));
        // This wakes their callers, which must not happen under the lock.
        drop(waiting);
        self.shared.wake.notify_all();
        // A thread left behind could be in Intel's runtime while the process's exit tears that down.
        for worker in self.threads.drain(..) {
            // A caller's waker may hold the last handle, and so drop the pool on a worker.
            if worker.thread().id() != thread::current().id() {
                // A panic there has been reported already.
                let _ = worker.join();
            }
        }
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
