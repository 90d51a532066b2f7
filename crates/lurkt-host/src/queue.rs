//! Calls that wait for a worker. Those that wait together travel as one batch.

use std::{
    collections::VecDeque,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use lurkt_proto::{Buffer, CallError, Refusal, Reply, Request, frame, limits};
use tokio::sync::oneshot;

/// How long a host waits for the Service to answer a batch.
pub const TIMEOUT: Duration = Duration::from_secs(4);

/// The most calls that may wait in one queue.
pub const MAX_CALLS: usize = 16 * 1024;

/// The most bytes of requests that may wait in one queue.
pub const MAX_BYTES: usize = 64 * 1024 * 1024;

type Outcome = Result<Reply, CallError>;

/// A call in progress.
pub struct Pending(State);

enum State {
    Ready(Option<Box<Outcome>>),
    Waiting(oneshot::Receiver<Outcome>),
}

/// The way to answer a [`Pending`] call.
pub struct Responder(oneshot::Sender<Outcome>);

impl Responder {
    /// Answers the call. A caller that has gone needs no answer.
    pub fn send(self, outcome: Outcome) {
        let _ = self.0.send(outcome);
    }
}

impl Pending {
    /// A call that waits for its responder.
    pub fn new() -> (Responder, Self) {
        let (sender, receiver) = oneshot::channel();
        (Responder(sender), Self(State::Waiting(receiver)))
    }

    /// Blocks this thread until the call is answered, for at most `timeout`.
    pub fn wait(self, timeout: Duration) -> Outcome {
        struct Unpark(Thread);

        impl Wake for Unpark {
            fn wake(self: Arc<Self>) {
                self.0.unpark();
            }
        }

        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        let deadline = Instant::now() + timeout;
        // Inside a tokio task, a spent budget would put off the answer until the task yields.
        let mut call = pin!(tokio::task::unconstrained(self));
        loop {
            if let Poll::Ready(outcome) = call.as_mut().poll(&mut Context::from_waker(&waker)) {
                return outcome;
            }
            thread::park_timeout(
                deadline
                    .checked_duration_since(Instant::now())
                    .ok_or(CallError::Timeout)?,
            );
        }
    }
}

impl From<Outcome> for Pending {
    fn from(outcome: Outcome) -> Self {
        Self(State::Ready(Some(Box::new(outcome))))
    }
}

impl Future for Pending {
    type Output = Outcome;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Outcome> {
        let outcome = match &mut self.0 {
            State::Ready(outcome) => outcome.take().map(|outcome| *outcome),
            State::Waiting(receiver) => std::task::ready!(Pin::new(receiver).poll(cx)).ok(),
        };
        Poll::Ready(
            outcome.unwrap_or_else(|| Err(CallError::Unavailable("it has shut down".into()))),
        )
    }
}

/// A bounded queue of encoded requests, already cut into batches.
#[derive(Default)]
pub struct Queue {
    batches: VecDeque<Batch>,
    calls: usize,
    bytes: usize,
}

impl Queue {
    /// Adds a request, or fails with [`CallError::Busy`] if the queue is full.
    pub fn push(&mut self, request: &Request<'_>) -> Result<Pending, CallError> {
        if self.calls >= MAX_CALLS || self.bytes >= MAX_BYTES {
            return Err(CallError::Busy);
        }
        let mut batch = self
            .batches
            .pop_back_if(|batch| batch.has_room())
            .unwrap_or_default();
        let before = batch.requests.len();
        let pending = batch.push(request);
        self.calls += usize::from(pending.is_ok());
        self.bytes += batch.requests.len() - before;
        if !batch.callers.is_empty() {
            self.batches.push_back(batch);
        }
        pending
    }

    /// Takes the calls that have waited longest.
    pub fn pop(&mut self) -> Option<Batch> {
        let batch = self.batches.pop_front()?;
        self.calls -= batch.callers.len();
        self.bytes -= batch.requests.len();
        Some(batch)
    }

    /// Whether no call is waiting.
    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    /// Fails every waiting call.
    pub fn fail(&mut self, error: &CallError) {
        while let Some(batch) = self.pop() {
            batch.fail(error);
        }
    }
}

/// Requests within the Service's limits, and their callers. A request's id is its index.
#[derive(Default)]
pub struct Batch {
    requests: Buffer,
    callers: Vec<Option<Responder>>,
}

impl Batch {
    /// The request frames.
    pub fn requests(&self) -> &[u8] {
        &self.requests
    }

    /// How many requests there are.
    pub fn count(&self) -> usize {
        self.callers.len()
    }

    /// Hands each caller its frame of `answers`.
    pub fn answer(mut self, answers: &[u8]) {
        // The requests hold secret nonces, which must be gone before any handshake goes on.
        self.requests.clear();
        for frame in frame::split(answers, usize::MAX).flatten() {
            if let Some(caller) = self
                .callers
                .get_mut(frame.id as usize)
                .and_then(Option::take)
            {
                caller.send(crate::decode(&frame));
            }
        }
        self.fail(&CallError::BadReply);
    }

    /// Fails every call that has no answer yet.
    pub fn fail(self, error: &CallError) {
        for caller in self.callers.into_iter().flatten() {
            caller.send(Err(error.clone()));
        }
    }

    fn has_room(&self) -> bool {
        self.callers.len() < limits::BATCH_REQUESTS
            && self.requests.len() + limits::FRAME <= limits::BATCH_BYTES
    }

    fn push(&mut self, request: &Request<'_>) -> Result<Pending, CallError> {
        encode(&mut self.requests, self.callers.len() as u32, request)?;
        let (responder, pending) = Pending::new();
        self.callers.push(Some(responder));
        Ok(pending)
    }
}

/// Appends a request frame, unless the Service would refuse its size and the whole batch with it.
pub fn encode(output: &mut Buffer, id: u32, request: &Request<'_>) -> Result<(), CallError> {
    let start = output.len();
    frame::write(output, id, request);
    if output.len() - start > limits::FRAME {
        output.truncate(start);
        return Err(Refusal::TooLarge.into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_is_busy_until_a_batch_leaves() {
        let mut queue = Queue::default();
        for _ in 0..MAX_CALLS {
            queue.push(&Request::Status).unwrap();
        }
        assert_eq!(queue.push(&Request::Status).err(), Some(CallError::Busy));
        assert_eq!(queue.pop().unwrap().callers.len(), limits::BATCH_REQUESTS);
        assert!(queue.push(&Request::Status).is_ok());
    }

    #[test]
    fn large_requests_fill_the_queue_by_size_and_no_batch_past_its_limit() {
        let mut queue = Queue::default();
        let large = vec![0; limits::FRAME - 16];
        while queue.push(&Request::Claim(&large)).is_ok() {}
        assert!((MAX_BYTES..MAX_BYTES + limits::FRAME).contains(&queue.bytes));
        while let Some(batch) = queue.pop() {
            assert!(batch.requests().len() <= limits::BATCH_BYTES);
        }
    }

    #[test]
    fn an_oversized_request_fails_alone() {
        let mut queue = Queue::default();
        queue.push(&Request::Status).unwrap();
        let error = queue.push(&Request::Claim(&vec![0; limits::FRAME])).err();
        assert_eq!(error, Some(Refusal::TooLarge.into()));
        assert_eq!(
            frame::split(queue.pop().unwrap().requests(), limits::FRAME).count(),
            1
        );
    }
}
