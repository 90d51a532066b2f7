//! Starts Services that can open one state.

use std::{num::NonZeroUsize, path::Path};

use lurkt_crypto::Backend;
use lurkt_host::{InProcess, StateSecret, isolated::Isolated};
use lurkt_proto::admin::Settings;

use super::recipe::Recipe;
use crate::{Error, Host, Options, Protect, Tokens};

/// All that it takes to start the Service again. It keeps the state's secret, and so needs
/// neither the passphrase nor the TPM again.
pub(crate) struct Launcher {
    place: Place,
    tokens: Tokens,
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
            (Host::Sgx, _) if !options.tokens.is_empty() => {
                return Err(Error::Options(
                    "an enclave cannot reach a PKCS#11 token; leave the tokens out, or use a state for `--host isolated`",
                ));
            }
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
            tokens: options.tokens.clone(),
            settings: options.settings,
            workers: options.workers,
        })
    }

    /// Starts a Service that has no state yet.
    pub(super) fn launch(&self) -> Result<Box<dyn lurkt_host::Host>, Error> {
        let (settings, workers) = (self.settings, self.workers);
        Ok(match &self.place {
            Place::Isolated(secret) => {
                let (secret, tokens) = (secret.clone(), self.tokens.clone());
                Box::new(Isolated::with_tokens(settings, secret, tokens, workers)?)
            }
            Place::InProcess(secret) => Box::new(InProcess::operated(
                self.tokens.attach(Backend::aws_lc_rs()),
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
