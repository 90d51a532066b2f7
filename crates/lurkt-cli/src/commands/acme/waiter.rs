//! Waiting that SIGINT and SIGTERM cut short, so that challenges are still cleaned up.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use tokio::runtime::Runtime;

use crate::{
    commands::serve::Signals,
    error::{Exit, Result},
};

pub(super) struct Waiter {
    signals: RefCell<Signals>,
    stopped: Cell<bool>,
    runtime: Runtime,
}

impl Waiter {
    pub(super) fn new() -> Result<Self> {
        let runtime = crate::runtime()?;
        Ok(Self {
            signals: runtime.block_on(async { Signals::catch() })?.into(),
            stopped: Cell::new(false),
            runtime,
        })
    }

    /// Each signal ends one wait.
    pub(super) fn wait<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        let signals = &mut *self.signals.borrow_mut();
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = signals.next() => {
                    self.stopped.set(true);
                    Err(Exit::Failed.because("stopped by a signal"))
                }
                output = future => Ok(output),
            }
        })
    }

    pub(super) fn sleep(&self, time: Duration) -> Result {
        self.wait(async { tokio::time::sleep(time).await })
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stopped.get()
    }
}
