//! Starts the child, and starts another whenever it dies.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    num::NonZeroUsize,
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Child, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use arc_swap::{ArcSwap, ArcSwapOption};
use lurkt_proto::{Buffer, CallError, KeyInfo, frame};

use super::{Setup, Started, entry, lane, tokens};
use crate::{Error, tokens::Tokens};

pub(super) struct Supervisor {
    setup: Setup,
    tokens: Tokens,
    /// How many sockets each child gets to the tokens.
    token_lines: usize,
    /// Carries new lanes. It outlives each child, so a lane opened during a restart just waits.
    control: UnixStream,
    child_control: UnixStream,
    keys: ArcSwap<Vec<KeyInfo>>,
    pid: AtomicU32,
    /// Why the last restart failed, until one succeeds.
    down: ArcSwapOption<Error>,
    stopped: AtomicBool,
}

impl Supervisor {
    pub(super) fn start(
        setup: Setup,
        tokens: Tokens,
        workers: NonZeroUsize,
    ) -> Result<Arc<Self>, Error> {
        let (control, child_control) = UnixStream::pair()?;
        let supervisor = Arc::new(Self {
            setup,
            // An administrator's request comes on top of the workers' batches.
            token_lines: if tokens.is_empty() {
                0
            } else {
                workers.get() + 1
            },
            tokens,
            control,
            child_control,
            keys: ArcSwap::default(),
            pid: AtomicU32::new(0),
            down: ArcSwapOption::empty(),
            stopped: AtomicBool::new(false),
        });
        let child = supervisor.spawn()?;
        let watcher = supervisor.clone();
        thread::Builder::new()
            .name("lurkt-watch".into())
            .spawn(move || watcher.watch(child))?;
        Ok(supervisor)
    }

    pub(super) fn pid(&self) -> u32 {
        self.pid.load(Ordering::Relaxed)
    }

    pub(super) fn keys(&self) -> Arc<Vec<KeyInfo>> {
        self.keys.load_full()
    }

    pub(super) fn open_lane(&self) -> Result<UnixStream, CallError> {
        match &*self.down.load() {
            Some(error) => Err(CallError::Unavailable(error.to_string())),
            None => lane::send(&self.control).map_err(|error| {
                CallError::Unavailable(format!("cannot open a socket to its process: {error}"))
            }),
        }
    }

    /// Tells the child to end, and starts no other.
    pub(super) fn stop(&self) {
        self.stopped.store(true, Ordering::SeqCst);
        let _ = self.control.shutdown(Shutdown::Both);
    }

    fn watch(&self, mut child: Child) {
        loop {
            let started = Instant::now();
            let status = child.wait();
            if self.stopped.load(Ordering::SeqCst) {
                return;
            }
            tracing::error!(?status, "the Service's process ended; starting another");
            // A child that dies at once must not become a busy loop.
            thread::sleep(MIN_PAUSE.saturating_sub(started.elapsed()));
            match self.respawn() {
                Some(next) => child = next,
                None => return,
            }
        }
    }

    /// Tries until a child starts or the host is dropped.
    fn respawn(&self) -> Option<Child> {
        let mut pause = MIN_PAUSE;
        while !self.stopped.load(Ordering::SeqCst) {
            match self.spawn() {
                Ok(child) => {
                    self.down.store(None);
                    return Some(child);
                }
                Err(error) => {
                    tracing::error!(%error, "the Service did not restart");
                    self.down.store(Some(Arc::new(error)));
                }
            }
            thread::sleep(pause);
            pause = MAX_PAUSE.min(2 * pause);
        }
        None
    }

    fn spawn(&self) -> Result<Child, Error> {
        let (setup, child_setup) = UnixStream::pair()?;
        let mut child = entry::command()?
            .arg0("lurkt-service")
            .stdin(OwnedFd::from(child_setup))
            .stdout(OwnedFd::from(self.child_control.try_clone()?))
            .stderr(Stdio::inherit())
            .spawn()?;
        match self.introduce(setup) {
            Ok(keys) => {
                self.keys.store(Arc::new(keys));
                self.pid.store(child.id(), Ordering::Relaxed);
                Ok(child)
            }
            Err(error) => {
                let _ = child.kill();
                let _ = child.wait();
                Err(error)
            }
        }
    }

    fn introduce(&self, mut socket: UnixStream) -> Started {
        socket.set_write_timeout(Some(START_TIMEOUT))?;
        tokens::offer(&socket, &self.tokens, self.token_lines)?;
        let mut setup = Buffer::default();
        frame::encode(&mut setup, &self.setup);
        socket.write_all(&setup)?;
        socket.shutdown(Shutdown::Write)?;
        socket.set_read_timeout(Some(START_TIMEOUT))?;
        let mut report = Vec::new();
        let read = socket.read_to_end(&mut report);
        read.map_err(|error| {
            io::Error::other(format!(
                "its process did not report within {START_TIMEOUT:?}: {error}"
            ))
        })?;
        frame::decode(&report)
            .map_err(|_| io::Error::other("its process ended before it was ready"))?
    }
}

const MIN_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(2);
const START_TIMEOUT: Duration = Duration::from_secs(120);
