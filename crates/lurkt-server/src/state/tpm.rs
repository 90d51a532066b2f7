//! From a TPM to the secret that seals a state.

use std::{fmt, path::Path};

use lurkt::attest::Pcrs;
#[cfg(feature = "tpm")]
use lurkt::attest::Tpm;
use lurkt_host::StateSecret;
use serde::{Deserialize, Serialize};

use crate::Error;

/// A random secret that a TPM has sealed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TpmSeal {
    pub(super) tcti: String,
    /// What `sealed` says too, for a build that cannot read that.
    #[serde(with = "list")]
    pub(super) pcrs: Pcrs,
    #[serde(with = "hex")]
    sealed: Vec<u8>,
}

#[cfg(feature = "tpm")]
impl TpmSeal {
    /// Seals a new secret to the present values of `pcrs`.
    pub(super) fn generate(tcti: &str, pcrs: Pcrs) -> Result<Self, Error> {
        let mut secret = zeroize::Zeroizing::new([0; 32]);
        let random = lurkt_crypto::Backend::aws_lc_rs().random(&mut *secret);
        random.map_err(lurkt_proto::CallError::from)?;
        let sealed = Tpm::new(tcti, pcrs).and_then(|tpm| tpm.seal(&*secret, pcrs));
        Ok(Self {
            tcti: tcti.to_owned(),
            pcrs,
            sealed: sealed.map_err(Error::TpmSeal)?,
        })
    }

    /// Asks the TPM at `tcti` for the secret. `file` is where this is stored.
    pub(super) fn open(&self, tcti: &str, file: &Path) -> Result<StateSecret, Error> {
        if Tpm::sealed_to(&self.sealed).map_err(Error::TpmUnseal)? != self.pcrs {
            return Err(Error::EditedPcrs(file.to_owned()));
        }
        let secret = Tpm::new(tcti, self.pcrs).and_then(|tpm| tpm.unseal(&self.sealed));
        match secret.map_err(Error::TpmUnseal)?[..].try_into() {
            Ok(secret) => Ok(StateSecret(zeroize::Zeroizing::new(secret))),
            Err(_) => Err(Error::damaged(file, "`sealed` is not a state's secret")),
        }
    }
}

#[cfg(not(feature = "tpm"))]
impl TpmSeal {
    pub(super) fn generate(_: &str, _: Pcrs) -> Result<Self, Error> {
        Err(Error::NoTpmFeature)
    }

    pub(super) fn open(&self, _: &str, _: &Path) -> Result<StateSecret, Error> {
        Err(Error::NoTpmFeature)
    }
}

impl fmt::Display for TpmSeal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (tpm, caveat) = match self.tcti.starts_with("device:") {
            true => ("a TPM", ""),
            false => ("a software TPM", " (swtpm's files open it)"),
        };
        match self.pcrs {
            Pcrs::NONE => write!(f, "sealed to {tpm}, whatever has booted{caveat}"),
            pcrs => write!(f, "sealed to {tpm} and its PCRs {pcrs}{caveat}"),
        }
    }
}

/// PCRs as the command line has them.
mod list {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    use super::Pcrs;

    pub(super) fn serialize<S: Serializer>(pcrs: &Pcrs, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(pcrs)
    }

    pub(super) fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Pcrs, D::Error> {
        String::deserialize(from)?.parse().map_err(D::Error::custom)
    }
}
