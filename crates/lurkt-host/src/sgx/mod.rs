//! The Service in an Intel SGX enclave, or in Intel's simulator if that is asked for.

mod image;
mod instance;
mod runtime;

use std::{
    num::NonZeroUsize,
    sync::{Arc, PoisonError, RwLock},
    time::{Duration, Instant},
};

use lurkt_proto::{
    Buffer, CallError, KeyInfo, Reply, Request,
    admin::{Admin, KeySource, Settings},
};

pub use self::image::Enclave;
use self::{
    image::Image,
    instance::{Fault, Instance},
};
use crate::{
    Error, Host, Key, Pending, Protection, keys,
    pool::Pool,
    queue::{Batch, TIMEOUT},
};

/// A host with a fixed set of worker threads, each of which makes one ECALL at a time.
pub struct Sgx {
    pool: Pool,
    keys: Arc<Vec<KeyInfo>>,
    protection: Protection,
}

impl Sgx {
    /// Loads the enclave and gives it the keys. It is loaded again whenever it is lost.
    ///
    /// There are `workers` threads, or as many as the enclave was built for if that is fewer.
    /// A key from a file passes through this process on its way in.
    pub fn start(
        enclave: &Enclave,
        settings: Settings,
        keys: &[Key],
        workers: NonZeroUsize,
    ) -> Result<Self, Error> {
        let image = Image::open(enclave)?;
        let instance = Instance::start(&image, settings)?;
        let call = |request: &Request<'_>| instance.call(request);
        let keys = Arc::new(keys::add_all(keys, &call)?);
        let sealed = keys
            .iter()
            .map(|key| keys::seal(&call, &key.name))
            .collect::<Result<_, _>>()?;
        call(&Request::Admin(Admin::Lock))?;

        let (protection, workers) = (image.protection.clone(), workers.min(image.threads).get());
        let keeper = Keeper {
            image,
            settings,
            keys: keys.clone(),
            sealed,
            state: RwLock::new(State {
                instance: Ok(instance),
                since: Instant::now(),
            }),
        };
        let pool = Pool::start(workers, move |worker, batch, answers| {
            keeper.exchange(worker, batch, answers)
        })?;
        Ok(Self {
            pool,
            keys,
            protection,
        })
    }
}

impl Host for Sgx {
    fn protection(&self) -> Protection {
        self.protection.clone()
    }

    fn keys(&self) -> Arc<Vec<KeyInfo>> {
        self.keys.clone()
    }

    fn submit(&self, request: &Request<'_>) -> Pending {
        self.pool.submit(request)
    }

    fn call(&self, request: &Request<'_>) -> Result<Reply, CallError> {
        self.call_within(request, TIMEOUT)
    }

    fn call_within(&self, request: &Request<'_>, timeout: Duration) -> Result<Reply, CallError> {
        self.submit(request).wait(timeout)
    }
}

/// The running enclave, and all that it takes to load another with the same keys.
struct Keeper {
    image: Image,
    settings: Settings,
    keys: Arc<Vec<KeyInfo>>,
    sealed: Vec<Vec<u8>>,
    state: RwLock<State>,
}

struct State {
    instance: Result<Instance, CallError>,
    /// When the enclave was last loaded, or failed to load.
    since: Instant,
}

impl Keeper {
    fn exchange(
        &self,
        worker: usize,
        batch: &Batch,
        answers: &mut Buffer,
    ) -> Result<(), CallError> {
        let mut attempt = || {
            let state = self.state.read().unwrap_or_else(PoisonError::into_inner);
            let result = match &state.instance {
                Ok(instance) => instance.exchange(worker, batch.requests(), batch.count(), answers),
                Err(error) => Err(Fault::Lost(error.clone())),
            };
            (result, state.since)
        };
        match attempt() {
            // The processor drops its enclaves when it sleeps. The batch is not to blame.
            (Err(Fault::Lost(_)), since) => {
                self.reload(since);
                Ok(attempt().0?)
            }
            // The batch may be, so it is not tried again.
            (Err(Fault::Crashed(error)), since) => {
                self.reload(since);
                Err(error)
            }
            (result, _) => Ok(result?),
        }
    }

    /// Replaces the enclave that was loaded at `since`, unless another worker has.
    fn reload(&self, since: Instant) {
        let mut state = self.state.write().unwrap_or_else(PoisonError::into_inner);
        if state.since != since || (state.instance.is_err() && since.elapsed() < RETRY_PAUSE) {
            return;
        }
        tracing::error!("the enclave is gone; loading it again");
        // The old one must give its memory back first.
        state.instance = Err(CallError::Busy);
        state.instance = self
            .load()
            .inspect_err(|error| tracing::error!(%error, "the enclave did not load again"))
            .map_err(|error| CallError::Unavailable(error.to_string()));
        state.since = Instant::now();
    }

    fn load(&self) -> Result<Instance, Error> {
        let instance = Instance::start(&self.image, self.settings)?;
        for (key, blob) in self.keys.iter().zip(&self.sealed) {
            instance.call(&Request::Admin(Admin::AddKey {
                name: &key.name,
                mode: key.mode,
                tls12: key.tls12,
                source: KeySource::Sealed(blob),
                chain: key.chain.clone(),
            }))?;
        }
        instance.call(&Request::Admin(Admin::Lock))?;
        Ok(instance)
    }
}

/// How long calls fail at once after the enclave has failed to load.
const RETRY_PAUSE: Duration = Duration::from_millis(500);
