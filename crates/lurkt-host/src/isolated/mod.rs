//! The Service in a child process that is non-dumpable and confined by seccomp.
//!
//! The child is this same program, started again and diverted before `main`. It reads the key
//! files, confines itself, and then answers batches on *lanes*: Unix sockets that the parent
//! hands it, each served by a thread of its own. It ends when the parent's sockets close.

mod child;
mod constructors;
mod entry;
mod lane;
mod sandbox;
mod supervisor;
mod tokens;
mod workers;

use std::{
    num::NonZeroUsize,
    sync::{Arc, Mutex},
    time::Duration,
};

use lurkt_proto::{CallError, KeyInfo, Reply, Request, admin::Settings};
use serde::{Deserialize, Serialize};

use self::{lane::Lane, supervisor::Supervisor, workers::Workers};
use crate::{Error, Host, Key, Pending, Protection, StateSecret, call_alone, lock, tokens::Tokens};

/// The default host. It needs no second program and no privilege.
pub struct Isolated {
    supervisor: Arc<Supervisor>,
    workers: Workers,
    /// Lanes for blocking calls, when they are not in use.
    idle: Mutex<Vec<Lane>>,
}

impl Isolated {
    /// Starts the child and waits until it has the keys. It is restarted whenever it dies.
    ///
    /// Each tokio runtime keeps up to `workers` batches in the child at once.
    pub fn start(settings: Settings, keys: &[Key], workers: NonZeroUsize) -> Result<Self, Error> {
        Self::run(
            Setup {
                settings,
                keys: keys.to_vec(),
                secret: None,
            },
            Tokens::default(),
            workers,
        )
    }

    /// Starts a child with no keys of its own, which can be given a state and serve links. After
    /// a restart it refuses links with `NoState` until it has been given the state again.
    pub fn operated(
        settings: Settings,
        secret: StateSecret,
        workers: NonZeroUsize,
    ) -> Result<Self, Error> {
        Self::with_tokens(settings, secret, Tokens::default(), workers)
    }

    /// As [`Self::operated`], with tokens that this process signs with when the child asks.
    pub fn with_tokens(
        settings: Settings,
        secret: StateSecret,
        tokens: Tokens,
        workers: NonZeroUsize,
    ) -> Result<Self, Error> {
        Self::run(
            Setup {
                settings,
                keys: Vec::new(),
                secret: Some(secret),
            },
            tokens,
            workers,
        )
    }

    fn run(setup: Setup, tokens: Tokens, workers: NonZeroUsize) -> Result<Self, Error> {
        let supervisor = Supervisor::start(setup, tokens, workers)?;
        Ok(Self {
            workers: Workers::new(supervisor.clone(), workers),
            supervisor,
            idle: Mutex::default(),
        })
    }
}

impl Host for Isolated {
    fn protection(&self) -> Protection {
        Protection::Process(self.supervisor.pid())
    }

    fn keys(&self) -> Arc<Vec<KeyInfo>> {
        self.supervisor.keys()
    }

    /// Outside a tokio runtime there is nothing to wait on, so there it blocks.
    fn submit(&self, request: &Request<'_>) -> Pending {
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) => self.workers.submit(&runtime, request),
            Err(_) => self.call(request).into(),
        }
    }

    fn call(&self, request: &Request<'_>) -> Result<Reply, CallError> {
        call_alone(request, |input, output| {
            let idle = std::iter::from_fn(|| lock(&self.idle).pop());
            let lane = lane::exchange(&self.supervisor, idle, input, output)?;
            lock(&self.idle).push(lane);
            Ok(())
        })
    }

    fn call_within(&self, request: &Request<'_>, timeout: Duration) -> Result<Reply, CallError> {
        call_alone(request, |input, output| {
            Lane::open(&self.supervisor, timeout)?.exchange(input, output)
        })
    }
}

impl Drop for Isolated {
    fn drop(&mut self) {
        self.supervisor.stop();
    }
}

/// What the parent tells a new child.
#[derive(Serialize, Deserialize)]
struct Setup {
    settings: Settings,
    keys: Vec<Key>,
    secret: Option<StateSecret>,
}

/// What the child tells the parent, once it is confined or has failed.
type Started = Result<Vec<KeyInfo>, Error>;
