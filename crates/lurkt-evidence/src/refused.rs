//! Why evidence was not accepted.

use alloc::string::{String, ToString};
use core::fmt::Display;

use serde::{Deserialize, Serialize};

/// Evidence that was missing, false, or not what the policy expects.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{claim}: {detail}")]
pub struct Refused {
    claim: Claim,
    detail: String,
}

impl Refused {
    /// What was wrong.
    pub fn claim(&self) -> Claim {
        self.claim
    }
}

/// What was wrong with evidence, in the order in which it is checked.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    thiserror::Error,
)]
#[non_exhaustive]
pub enum Claim {
    /// There was none.
    #[error("evidence is missing")]
    Missing,
    /// It does not parse, or is too large.
    #[error("the evidence is malformed")]
    Malformed,
    /// This build has no verifier for it.
    #[error("this build cannot verify that kind of evidence")]
    Unsupported,
    /// A signature, certificate or collateral fails, or the quote is of another key.
    #[error("the quote does not verify")]
    Quote,
    /// The proof is for another connection or role.
    #[error("the evidence is not bound to this connection")]
    Binding,
    /// It comes from another kind of root of trust.
    #[error("the kind of evidence differs")]
    Kind,
    /// The enclave's signer, or the TPM's key.
    #[error("the signer differs")]
    Signer,
    /// The signer's product number.
    #[error("the product differs")]
    Product,
    /// The measurement.
    #[error("the measurement differs")]
    Measurement,
    /// A PCR or RTMR.
    #[error("a measurement register differs")]
    Register,
    /// The security version.
    #[error("the version is too low")]
    Version,
    /// The host can read its memory.
    #[error("debugging is enabled")]
    Debug,
    /// The platform's firmware or configuration.
    #[error("the platform's TCB status is not accepted")]
    Tcb,
    /// It or its collateral is too old, or from the future.
    #[error("the evidence is out of date")]
    Age,
}

impl Claim {
    /// A refusal of this claim. `detail` must hold no text of the peer's own.
    pub fn because(self, detail: impl Display) -> Refused {
        Refused {
            claim: self,
            detail: detail.to_string(),
        }
    }
}
