//! Bounds the wait for a module, whose calls cannot be interrupted.

use std::{
    sync::{Arc, Mutex, Weak, mpsc},
    thread,
    time::Duration,
};

use crate::lock;

/// Runs each job on a thread of its own, and none while an earlier one is overdue. So a stalled
/// token costs each caller one wait and one thread, and is used again as soon as it answers.
#[derive(Default)]
pub(super) struct Bound {
    overdue: Mutex<Vec<Weak<()>>>,
}

impl Bound {
    /// The job's result, if it comes within `limit`.
    pub(super) fn run<T: Send + 'static>(
        &self,
        limit: Duration,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        if self.is_stalled() {
            return None;
        }
        let ((send, result), running) = (mpsc::channel(), Arc::new(()));
        let watch = Arc::downgrade(&running);
        let work = move || drop((send.send(job()), running));
        let thread = thread::Builder::new().name("lurkt-token".into());
        thread.spawn(work).ok()?;
        let result = result.recv_timeout(limit);
        result.inspect_err(|_| lock(&self.overdue).push(watch)).ok()
    }

    fn is_stalled(&self) -> bool {
        let mut overdue = lock(&self.overdue);
        overdue.retain(|job| job.strong_count() > 0);
        !overdue.is_empty()
    }
}
