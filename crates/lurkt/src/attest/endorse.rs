//! Keeps a Service's evidence fresh.

use std::{
    fmt::Display,
    sync::{Arc, Weak},
    thread,
    time::Duration,
};

use lurkt_attest::{Root, RootError};
use lurkt_host::Host;
use lurkt_proto::{CallError, Reply, Request, attest::Attest};

use crate::Error;

/// How long an attestation key is used by default. Policies accept six times this by default.
pub const INTERVAL: Duration = Duration::from_secs(10 * 60);

/// Has `root` quote a new attestation key of the Service, unless it has one younger than `interval`.
///
/// It blocks. Call it about once a second, since a Service that restarts loses its key.
pub fn endorse(host: &dyn Host, root: &dyn Root, interval: Duration) -> Result<(), Error> {
    let call = |request| host.call(&Request::Attest(request)).map_err(failed);
    if matches!(call(Attest::Subject)?, Reply::Subject(Some(subject)) if is_fresh(subject.issued, interval))
    {
        return Ok(());
    }
    let target = root.target()?;
    let target = target.as_deref();
    let Reply::Prepared(subject, report) = call(Attest::Prepare { target })? else {
        return Err(failed(CallError::BadReply).into());
    };
    let quote = root.quote(&subject.report_data(), report.as_deref().map(Vec::as_slice))?;
    let key = subject.key;
    call(Attest::Install { key, quote })?;
    Ok(())
}

pub(super) fn failed(cause: impl Display) -> RootError {
    RootError(cause.to_string())
}

/// A clock that is set back also calls for a new quote.
pub(super) fn is_fresh(issued: u64, interval: Duration) -> bool {
    super::now()
        .checked_sub(issued)
        .is_some_and(|age| age < interval.as_secs().max(1))
}

/// Runs `refresh` now, and then on a thread once a second for as long as `subject` lives.
pub(crate) fn repeat<T: Send + Sync + ?Sized + 'static>(
    subject: &Arc<T>,
    refresh: impl Fn(&T) -> Result<(), Error> + Send + 'static,
) -> Result<(), Error> {
    refresh(subject)?;
    let subject = Arc::downgrade(subject);
    let thread = thread::Builder::new().name("lurkt-attest".into());
    thread
        .spawn(move || run(&subject, refresh))
        .map_err(failed)?;
    Ok(())
}

fn run<T: ?Sized>(subject: &Weak<T>, refresh: impl Fn(&T) -> Result<(), Error>) {
    let mut pause = MIN_PAUSE;
    loop {
        thread::sleep(pause);
        let Some(subject) = subject.upgrade() else {
            return;
        };
        pause = match refresh(&subject) {
            Ok(()) => MIN_PAUSE,
            Err(error) => {
                tracing::error!(%error, "cannot renew the evidence; verifiers will refuse it once it is too old");
                MAX_PAUSE.min(2 * pause)
            }
        };
    }
}

const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(30);
