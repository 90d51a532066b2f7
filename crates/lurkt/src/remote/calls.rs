//! Calls in order of their deadlines, each kept until it is answered so that it can be sent again.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use lurkt_host::{
    Pending,
    queue::{self, MAX_BYTES, MAX_CALLS, Responder},
};
use lurkt_proto::{Buffer, CallError, Reply, Request};

pub(super) struct Call {
    /// Counts up, so a lower number has an earlier deadline.
    number: u64,
    pub(super) frame: Buffer,
    responder: Responder,
    deadline: Instant,
}

impl Call {
    pub(super) fn new(
        request: &Request<'_>,
        timeout: Duration,
    ) -> Result<(Self, Pending), CallError> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        let mut frame = Buffer::default();
        queue::encode(&mut frame, id(number), request)?;
        let (responder, pending) = Pending::new();
        let deadline = Instant::now() + timeout;
        Ok((
            Self {
                number,
                frame,
                responder,
                deadline,
            },
            pending,
        ))
    }

    /// The request's secret nonce is gone before its handshake goes on.
    pub(super) fn answer(self, outcome: Result<Reply, CallError>) {
        drop(self.frame);
        self.responder.send(outcome);
    }
}

#[derive(Default)]
pub(super) struct Calls {
    by_number: BTreeMap<u64, Call>,
    bytes: usize,
}

impl Calls {
    /// Adds a call, unless there are too many.
    pub(super) fn push(&mut self, call: Call) -> Result<(), CallError> {
        if self.is_full() {
            return Err(CallError::Busy);
        }
        self.insert(call);
        Ok(())
    }

    pub(super) fn insert(&mut self, call: Call) {
        self.bytes += call.frame.len();
        self.by_number.insert(call.number, call);
    }

    /// The call with the earliest deadline.
    pub(super) fn pop(&mut self) -> Option<Call> {
        self.remove(*self.by_number.first_key_value()?.0)
    }

    /// The call whose frame has this id.
    pub(super) fn take(&mut self, frame_id: u32) -> Option<Call> {
        // The calls here are far fewer than 2^31 apart, so the id's low bits tell the number.
        let first = *self.by_number.first_key_value()?.0;
        let number = first + u64::from(frame_id.wrapping_sub(id(first)) & !CALL);
        self.remove(number)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_number.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.by_number.len() >= MAX_CALLS || self.bytes >= MAX_BYTES
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.by_number
            .first_key_value()
            .is_some_and(|(_, call)| call.deadline <= Instant::now())
    }

    /// Fails the calls that are overdue.
    pub(super) fn expire(&mut self, error: &CallError) {
        while self.is_overdue()
            && let Some(call) = self.pop()
        {
            call.answer(Err(error.clone()));
        }
    }

    /// Fails every call.
    pub(super) fn fail(&mut self, error: &CallError) {
        while let Some(call) = self.pop() {
            call.answer(Err(error.clone()));
        }
    }

    fn remove(&mut self, number: u64) -> Option<Call> {
        let call = self.by_number.remove(&number)?;
        self.bytes -= call.frame.len();
        Some(call)
    }
}

fn id(number: u64) -> u32 {
    number as u32 | CALL
}

/// Set in the frame id of every call. A link uses the other ids for itself.
pub(super) const CALL: u32 = 1 << 31;
