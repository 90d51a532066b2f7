//! Keeps the Service's evidence fresh.

use std::{sync::Arc, time::Duration};

use lurkt::attest::{Root, endorse};
use lurkt_host::Host;
use tokio::time::sleep;

use crate::{Error, Options, blocking, shared::Shared};

/// The root of trust, if there is one, and how often to ask it.
#[derive(Clone)]
pub(crate) struct Endorser(Option<Arc<dyn Root>>, Duration);

impl Endorser {
    pub(crate) fn new(options: &Options) -> Self {
        Self(options.attest.clone(), options.attest_interval)
    }

    /// Blocks while the root quotes a new key, if one is due.
    pub(crate) fn refresh(&self, host: &dyn Host) -> Result<(), Error> {
        let Some(root) = &self.0 else { return Ok(()) };
        endorse(host, &**root, self.1).map_err(|error| Error::Attest(error.into()))
    }
}

/// Renews the evidence until the server stops.
pub(crate) async fn keep(shared: Arc<Shared>) {
    let mut pause = MIN_PAUSE;
    while shared.endorser.0.is_some() && shared.unless_stopped(sleep(pause)).await.is_some() {
        let (Some(instance), endorser) = (shared.instance(), shared.endorser.clone()) else {
            continue;
        };
        let renewal = blocking(move || endorser.refresh(&*instance.host));
        pause = match shared.unless_stopped(renewal).await {
            Some(Ok(Err(error))) => {
                tracing::error!(%error, "verifiers will refuse the evidence once it is too old");
                MAX_PAUSE.min(2 * pause)
            }
            _ => MIN_PAUSE,
        };
    }
}

const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(30);
