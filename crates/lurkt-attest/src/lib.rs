//! Roots of trust, which quote attestation keys. [`lurkt_evidence`] verifies what they give.

#[cfg(feature = "dcap")]
mod collateral;
#[cfg(feature = "dcap")]
mod dcap;
#[cfg(feature = "dcap")]
mod intel;
mod pcrs;
#[cfg(any(feature = "dcap", feature = "snp"))]
mod quoting;
mod root;
mod simulated;
#[cfg(feature = "tpm")]
mod tpm;
#[cfg(any(feature = "dcap", feature = "snp"))]
mod tsm;

pub use self::pcrs::Pcrs;
pub use self::root::{Root, RootError, TestRoot};
pub use self::simulated::SimulatedEnclave;
#[cfg(feature = "tpm")]
pub use self::tpm::Tpm;
#[cfg(any(feature = "dcap", feature = "snp"))]
pub use self::tsm::Tsm;
#[cfg(feature = "dcap")]
pub use self::{collateral::CollateralSource, dcap::Dcap};
