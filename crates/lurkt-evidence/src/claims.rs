//! What verified evidence says.

use alloc::{collections::BTreeMap, vec::Vec};
use core::fmt;

use serde::{Deserialize, Serialize};

use crate::{Kind, Subject};

/// What a quote that verifies says of a key. Only [`Evidence::verify`](crate::Evidence::verify)
/// makes these.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claims {
    kind: Kind,
    subject: Subject,
    measured: Measured,
}

impl Claims {
    pub(crate) fn new(kind: Kind, subject: Subject, measured: Measured) -> Self {
        Self {
            kind,
            subject,
            measured,
        }
    }

    /// The root of trust.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The attestation key, and when it was quoted.
    pub fn subject(&self) -> Subject {
        self.subject
    }

    /// What holds that key.
    pub fn measured(&self) -> &Measured {
        &self.measured
    }
}

/// What a root of trust says of the program that it quotes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Measured {
    /// One value that names the program: MRENCLAVE, the launch measurement of SEV-SNP, a hash of
    /// TDX's MRTD and boot registers, or a hash of a TPM's key and its quoted PCRs.
    pub measurement: Vec<u8>,
    /// MRSIGNER, the digest of an SEV-SNP ID key, or a hash of a TPM's key.
    pub signer: Option<Vec<u8>>,
    /// The signer's number for the product.
    pub product: Option<u16>,
    /// The signer's security version of the program.
    pub version: Option<u32>,
    /// A TPM's quoted PCRs, or TDX's RTMRs.
    pub registers: BTreeMap<u8, Vec<u8>>,
    /// Whether the host can read the program's memory.
    pub debug: bool,
    /// How the vendor rates the platform, if it does.
    pub tcb: Option<Tcb>,
    /// The security versions of the platform's parts, on SEV-SNP: boot loader, TEE, SNP firmware
    /// and microcode.
    pub platform: Vec<u8>,
    /// When the certificates or collateral behind the quote expire.
    pub expires: Option<u64>,
}

/// A platform's TCB status, in Intel's terms. A revoked platform's quote does not verify.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tcb {
    /// Nothing is known against it.
    UpToDate,
    /// Programs must bring mitigations of their own.
    #[serde(rename = "SWHardeningNeeded")]
    SwHardeningNeeded,
    /// Its settings should be changed.
    ConfigurationNeeded,
    /// Both of those.
    #[serde(rename = "ConfigurationAndSWHardeningNeeded")]
    ConfigurationAndSwHardeningNeeded,
    /// Its firmware or microcode has known faults.
    OutOfDate,
    /// That, and its settings should be changed.
    OutOfDateConfigurationNeeded,
}

impl fmt::Display for Tcb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
