//! Starts Services that can open one state.

use std::{num::NonZeroUsize, path::Path};

use lurkt_crypto::Backend;
use lurkt_host::{InProcess, StateSecret, isolated::Isolated};
use lurkt_proto::admin::Settings;

use super::recipe::Recipe;
use crate::{Error, Host, Options, Protect};

/// All that it takes to start the Service again. It keeps the state's secret, and so needs
/// neither the passphrase nor the TPM again.
pub(crate) struct Launcher {
    place: Place,
    settings: Settings,
    workers: NonZeroUsize,
}

enum Place {
    Isolated(StateSecret),
    InProcess(StateSecret),
    #[cfg(target_arch = "x86_64")]
    Sgx(lurkt::Enclave),
}

impl Launcher {
    pub(super) fn new(dir: &Path, recipe: &Recipe, options: &Options) -> Result<Self, Error> {
        let secret = || recipe.secret(dir, &options.protect);
        let place = match (options.host, &options.protect) {
            #[cfg(target_arch = "x86_64")]
            (Host::Sgx, Protect::Enclave(enclave)) => Place::Sgx(enclave.clone()),
            #[cfg(target_arch = "x86_64")]
            (_, Protect::Enclave(_)) => {
                return Err(Error::Options(
                    "a state that an enclave sealed opens only in that enclave; start with `--host sgx`",
                ));
            }
            (Host::Sgx, _) => {
                return Err(Error::Options(
                    "the SGX host serves only a state that its enclave sealed; make one, or start with `--host isolated`",
                ));
            }
            (Host::Isolated, _) => Place::Isolated(secret()?),
            (Host::InProcess, _) => Place::InProcess(secret()?),
        };
        Ok(Self {
            place,
            settings: options.settings,
            workers: options.workers,
        })
    }

    /// Starts a Service that has no state yet.
    pub(super) fn launch(&self) -> Result<Box<dyn lurkt_host::Host>, Error> {
        let (settings, workers) = (self.settings, self.workers);
        Ok(match &self.place {
            Place::Isolated(secret) => {
                Box::new(Isolated::operated(settings, secret.clone(), workers)?)
            }
            Place::InProcess(secret) => Box::new(InProcess::operated(
                Backend::aws_lc_rs(),
                settings,
                secret.clone(),
            )?),
            #[cfg(target_arch = "x86_64")]
            Place::Sgx(enclave) => Box::new(lurkt_host::sgx::Sgx::start(
                enclave,
                settings,
                &[],
                workers,
            )?),
        })
    }
}
