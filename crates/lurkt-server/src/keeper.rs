//! Watches the Service, and replaces it from the disk when it has lost its state.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use lurkt_host::Host;
use lurkt_proto::{CallError, Refusal, Reply, Request, operate::Operate};
use tokio::{
    sync::SetOnce,
    time::{Instant, sleep},
};

use crate::{Error, blocking, shared::Shared};

/// A Service that was given the state. A link lives and dies with one of these.
pub(crate) struct Instance {
    pub(crate) host: Box<dyn Host>,
    lost: SetOnce<()>,
    stalled: AtomicBool,
}

impl Instance {
    pub(crate) fn new(host: Box<dyn Host>) -> Self {
        Self {
            host,
            lost: SetOnce::new(),
            stalled: AtomicBool::new(false),
        }
    }

    /// Makes a call that is quickly answered.
    pub(crate) async fn call(&self, request: Operate<'_>) -> Result<Reply, CallError> {
        let outcome = self.host.submit(&Request::Operate(request)).await;
        if let Err(CallError::Refused(Refusal::NoState)) = outcome {
            self.lose();
        }
        outcome
    }

    /// Gives the Service up, because what it holds is not known to be what the disk holds.
    pub(crate) fn lose(&self) {
        let _ = self.lost.set(());
    }

    pub(crate) fn is_lost(&self) -> bool {
        self.lost.initialized()
    }

    pub(crate) fn healthy(&self) -> bool {
        !self.is_lost() && !self.stalled.load(Relaxed)
    }

    /// Returns once the Service is lost. One that only stalls keeps its tickets, and is waited for.
    async fn watch(&self) {
        let probe = async {
            loop {
                sleep(PROBE_INTERVAL).await;
                let failure = self.call(Operate::Tick).await.err();
                match (self.stalled.swap(failure.is_some(), Relaxed), failure) {
                    (false, Some(error)) => tracing::error!(%error, "the Service is not serving"),
                    (true, None) => tracing::info!("the Service answers again"),
                    _ => {}
                }
            }
        };
        tokio::select! {
            _ = self.lost.wait() => {}
            () = probe => {}
        }
    }
}

/// Keeps a Service running until the server stops.
pub(crate) async fn keep(shared: Arc<Shared>) {
    let mut pause = Duration::ZERO;
    while let Some(instance) = shared.instance() {
        let since = Instant::now();
        if shared.unless_stopped(instance.watch()).await.is_none() {
            return;
        }
        tracing::error!("the Service has lost its state; closing all links and loading it again");
        shared.current.send_replace(None);
        shared.roster.close_all();
        drop(instance);
        if since.elapsed() > MAX_PAUSE {
            pause = Duration::ZERO;
        }
        reload(&shared, &mut pause).await;
    }
}

/// Tries until a Service is serving or the server stops.
async fn reload(shared: &Arc<Shared>, pause: &mut Duration) {
    let _no_change = shared.gate.exclude_changes().await;
    while shared.unless_stopped(sleep(*pause)).await.is_some() {
        *pause = (2 * *pause).clamp(MIN_PAUSE, MAX_PAUSE);
        let loader = shared.clone();
        let load = move || {
            // Most keys need no evidence, and the endorser reports a failure when it tries again.
            (loader.state.load()).inspect(|host| drop(loader.endorser.refresh(&**host)))
        };
        let loaded = blocking(load).await;
        match loaded.map_err(Error::from).flatten() {
            Ok(host) => {
                tracing::info!(protection = %host.protection(), "the Service is serving again");
                shared.metrics.reloads.inc();
                shared.metrics.expiry.invalidate();
                shared
                    .current
                    .send_replace(Some(Arc::new(Instance::new(host))));
                return;
            }
            Err(error) => tracing::error!(%error, "cannot load the state; trying again"),
        }
    }
}

const PROBE_INTERVAL: Duration = Duration::from_millis(500);
const MIN_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(5);
