//! One token: its pool of sessions, and how they are made good when they are lost.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use lurkt_proto::Refusal;

use super::{
    Token, TokenError, Uri,
    bound::Bound,
    objects::Objects,
    session::{Fault, Login, Module},
    signer::{Answer, Outcome, Task},
};
use crate::lock;

pub(super) struct Device {
    login: Login,
    /// There are never more sessions than there have been calls at once.
    idle: Mutex<Vec<Objects>>,
    bound: Bound,
    last_report: Mutex<Option<Instant>>,
}

impl Device {
    /// One for each token, in order.
    pub(super) fn all(tokens: &[Token]) -> Vec<Arc<Self>> {
        let mut modules: HashMap<_, Arc<Module>> = HashMap::new();
        let device = |token: &Token| {
            let module = modules.entry(token.module.clone()).or_default();
            Arc::new(Self {
                login: Login::new(token.clone(), module.clone()),
                idle: Mutex::default(),
                bound: Bound::default(),
                last_report: Mutex::default(),
            })
        };
        tokens.iter().map(device).collect()
    }

    pub(super) fn log_in(self: &Arc<Self>) -> Result<(), TokenError> {
        match self.within(LOGIN_WAIT, |device| device.with_session(|_| Ok(()))) {
            Err(Fault::Setup(cause)) => return Err(TokenError::new(&self.login.token, cause)),
            Err(fault) => self.report(&fault),
            Ok(()) => {}
        }
        Ok(())
    }

    pub(super) fn perform(self: &Arc<Self>, uri: Uri, task: Task) -> Outcome {
        let limit = match task {
            Task::Generate(_) => GENERATE_WAIT,
            _ => WAIT,
        };
        let outcome = self.within(limit, move |device| device.work(&uri, &task));
        outcome.map_err(|fault| {
            self.report(&fault);
            Refusal::Token
        })
    }

    fn within<T: Send + 'static>(
        self: &Arc<Self>,
        limit: Duration,
        job: impl FnOnce(&Self) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let device = self.clone();
        let outcome = self.bound.run(limit, move || job(&device));
        outcome.unwrap_or(Err(Fault::Stalled))
    }

    fn work(&self, uri: &Uri, task: &Task) -> Result<Answer, Fault> {
        match task {
            Task::Find => self.with_session(|it| it.find(uri).map(Answer::Key)),
            Task::Sign(public, scheme, message) => self
                .with_session(|it| it.sign(uri, public, *scheme, message))
                .map(Answer::Signature),
            // This alone may write, and is never tried twice.
            Task::Generate(kind) => self.login.open(true)?.generate(uri, *kind).map(Answer::Key),
        }
    }

    /// Tries an idle session, and once more with a new one if the token has forgotten that.
    fn with_session<T>(&self, job: impl Fn(&mut Objects) -> Result<T, Fault>) -> Result<T, Fault> {
        let idle = lock(&self.idle).pop();
        if let Some(mut session) = idle {
            let outcome = job(&mut session);
            if outcome.is_ok() || session.is_logged_in() {
                lock(&self.idle).push(session);
                return outcome;
            }
            // The others went with it. Closing them calls the module, so the lock is released first.
            let lost = std::mem::take(&mut *lock(&self.idle));
            drop(lost);
        }
        let mut session = self.login.open(false)?;
        let outcome = job(&mut session);
        lock(&self.idle).push(session);
        outcome
    }

    /// Every handshake may fail for the same cause, so this logs once a second at most.
    fn report(&self, fault: &Fault) {
        let mut last = lock(&self.last_report);
        if last.is_none_or(|last| last.elapsed() >= Duration::from_secs(1)) {
            *last = Some(Instant::now());
            tracing::error!("{}", TokenError::new(&self.login.token, fault));
        }
    }
}

const WAIT: Duration = Duration::from_secs(1);
const LOGIN_WAIT: Duration = Duration::from_secs(10);
/// Less than a server waits for an administrator's request.
const GENERATE_WAIT: Duration = Duration::from_secs(100);
