//! From what an owner gives to the secret that seals a state's root.

use std::path::Path;

use lurkt_host::StateSecret;
use zeroize::Zeroizing;

use super::{folder::META, passphrase::Argon2id, tpm::TpmSeal};
use crate::{Error, Protect, Sealing};

/// The public part of a state's sealing, which `state.toml` keeps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Recipe {
    Nothing,
    Passphrase(Argon2id),
    Tpm(TpmSeal),
    Enclave,
}

impl Recipe {
    /// One with a new salt or secret.
    pub(super) fn generate(protect: &Protect) -> Result<Self, Error> {
        Ok(match protect {
            Protect::Nothing => Self::Nothing,
            Protect::Passphrase(passphrase) if passphrase.is_empty() => {
                return Err(Error::Options(
                    "the passphrase is empty; give one, or seal the state with none",
                ));
            }
            Protect::Passphrase(_) => Self::Passphrase(Argon2id::generate()?),
            Protect::Tpm { tcti, pcrs } => Self::Tpm(TpmSeal::generate(tcti, *pcrs)?),
            #[cfg(target_arch = "x86_64")]
            Protect::Enclave(_) => Self::Enclave,
        })
    }

    pub(super) fn sealing(&self) -> Sealing {
        match self {
            Self::Nothing => Sealing::Nothing,
            Self::Passphrase(_) => Sealing::Passphrase,
            Self::Tpm(_) => Sealing::Tpm,
            Self::Enclave => Sealing::Enclave,
        }
    }

    /// The secret of the state in `dir`. An enclave's state has none outside the enclave.
    pub(super) fn secret(&self, dir: &Path, protect: &Protect) -> Result<StateSecret, Error> {
        let file = &dir.join(META);
        match (self, protect) {
            (Self::Nothing, Protect::Nothing) => Ok(StateSecret(Zeroizing::new(*NO_SECRET))),
            (Self::Passphrase(argon2id), Protect::Passphrase(passphrase)) => argon2id
                .derive(passphrase)
                .ok_or_else(|| Error::damaged(file, "the Argon2id costs are out of range")),
            (Self::Tpm(seal), Protect::Tpm { pcrs, .. }) if *pcrs != seal.pcrs => {
                Err(Error::Options(
                    "the state is sealed to other PCRs; give those of `Meta::tpm`, or reseal it",
                ))
            }
            (Self::Tpm(seal), Protect::Tpm { tcti, .. }) => seal.open(tcti, file),
            _ => Err(Error::WrongSealing {
                state: self.sealing(),
                given: protect.sealing(),
            }),
        }
    }
}

/// Seals a state that nothing protects. It is part of the format.
const NO_SECRET: &[u8; 32] = b"lurkt: only file modes guard it.";
