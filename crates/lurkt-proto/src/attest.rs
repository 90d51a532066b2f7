//! Requests about evidence. [`lurkt_evidence`] has the evidence itself.

use lurkt_evidence::{AttestationKey, Presentation, Quote};
use serde::{Deserialize, Serialize};

/// A request about the Service's evidence, or a member's.
#[derive(Clone, Serialize, Deserialize)]
pub enum Attest<'a> {
    /// The evidence for the Service's present attestation key or the one before:
    /// [`Reply::Evidence`](crate::Reply::Evidence).
    Evidence(AttestationKey),
    /// The Service's proof for this link: [`Reply::Presentation`](crate::Reply::Presentation).
    Prove {
        /// A key whose evidence the caller already has.
        known: Option<AttestationKey>,
    },
    /// A member's proof for this link, with its evidence. It replaces any earlier one.
    Present(Presentation),
    /// The present attestation key: [`Reply::Subject`](crate::Reply::Subject). The host's only,
    /// as are the requests below.
    Subject,
    /// Makes the next attestation key: [`Reply::Prepared`](crate::Reply::Prepared).
    Prepare {
        /// To whom an enclave is to address its report of that key.
        #[serde(with = "serde_bytes")]
        target: Option<&'a [u8]>,
    },
    /// Puts the prepared key into use, and wipes the one before.
    Install {
        /// The key.
        key: AttestationKey,
        /// Its quote. The Service only passes it on.
        quote: Quote,
    },
}
