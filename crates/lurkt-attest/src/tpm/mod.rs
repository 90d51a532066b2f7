//! A TPM 2.0 as a root of trust.

mod address;
mod chip;
mod quote;
mod seal;

use self::address::Address;
use crate::{Pcrs, RootError};

/// A TPM 2.0, and the PCRs that it quotes.
///
/// Its keys are derived from its own seeds, so they are the same at each start and nothing is
/// stored in it. Clearing it changes the key that seals. Each call opens it anew.
///
/// A TPM knows how its machine booted, but not which process is asking: whoever can open it on
/// that machine can have anything quoted and any blob unsealed.
#[derive(Clone, Debug)]
pub struct Tpm {
    address: Address,
    pcrs: Pcrs,
}

impl Tpm {
    /// The kernel's resource manager for the first TPM.
    pub const DEFAULT_TCTI: &str = "device:/dev/tpmrm0";

    /// The TPM at `device:PATH` or `swtpm:host=HOST,port=PORT`. This does not open it.
    pub fn new(tcti: &str, pcrs: Pcrs) -> Result<Self, RootError> {
        let address = tcti.parse()?;
        Ok(Self { address, pcrs })
    }

    /// The PCRs that it quotes.
    pub fn pcrs(&self) -> Pcrs {
        self.pcrs
    }
}
