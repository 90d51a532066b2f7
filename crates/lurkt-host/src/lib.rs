//! Ways to run the lurkt Crypto Service. Each is a [`Host`], and each runs the same Service.

mod error;
pub mod files;
mod in_process;
#[cfg(target_os = "linux")]
pub mod isolated;
mod keys;
pub mod pool;
mod protection;
pub mod queue;
mod sealing;
#[cfg(all(feature = "sgx", target_os = "linux", target_arch = "x86_64"))]
pub mod sgx;
pub mod tokens;
pub mod x509;

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use lurkt_proto::{
    Answer, Buffer, CallError, KeyInfo, Reply, Request, admin::KeyChallenges, frame,
};

pub use self::{
    error::Error, in_process::InProcess, keys::Key, protection::Protection, queue::Pending,
    sealing::StateSecret,
};

/// A running Service, as its Engine sees it.
pub trait Host: Send + Sync {
    /// What keeps the keys from this process.
    fn protection(&self) -> Protection;

    /// The public side of the keys. The pointer changes whenever they do.
    fn keys(&self) -> Arc<Vec<KeyInfo>>;

    /// The ACME challenges to answer with those keys. Only a remote Service has any.
    fn challenges(&self) -> Arc<Vec<KeyChallenges>> {
        Arc::default()
    }

    /// Starts a call without waiting for another thread or process. Dropping the result does
    /// not withdraw the request.
    fn submit(&self, request: &Request<'_>) -> Pending;

    /// Makes a call and blocks until it is answered.
    fn call(&self, request: &Request<'_>) -> Result<Reply, CallError>;

    /// As [`Self::call`], for a request that may take longer than [`queue::TIMEOUT`].
    fn call_within(&self, request: &Request<'_>, _timeout: Duration) -> Result<Reply, CallError> {
        self.call(request)
    }
}

/// Milliseconds since the Unix epoch, as the Service takes the time.
pub fn now() -> u64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX)
}

/// Sends one request as a batch through `exchange`, which appends the answer to its second argument.
pub fn call_alone(
    request: &Request<'_>,
    exchange: impl FnOnce(&[u8], &mut Buffer) -> Result<(), CallError>,
) -> Result<Reply, CallError> {
    let (mut input, mut output) = (Buffer::default(), Buffer::default());
    queue::encode(&mut input, 0, request)?;
    exchange(&input, &mut output)?;
    let answer = frame::split(&output, usize::MAX).next();
    decode(&answer.and_then(Result::ok).ok_or(CallError::BadReply)?)
}

/// The outcome in an answer frame.
pub fn decode(answer: &frame::Frame<'_>) -> Result<Reply, CallError> {
    match answer.decode::<Answer>() {
        Ok(answer) => Ok(answer?),
        Err(lurkt_proto::Refusal::MalformedRequest) => Err(CallError::BadReply),
        Err(refusal) => Err(refusal.into()),
    }
}

/// No lock in this crate guards an invariant that a panic could break.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
