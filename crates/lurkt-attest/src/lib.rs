//! Roots of trust, which quote attestation keys. [`lurkt_evidence`] verifies what they give.

#[cfg(feature = "dcap")]
mod collateral;
#[cfg(feature = "dcap")]
mod dcap;
#[cfg(feature = "dcap")]
mod intel;
#[cfg(any(feature = "dcap", feature = "snp"))]
mod quoting;
mod root;
mod simulated;
#[cfg(any(feature = "dcap", feature = "snp"))]
mod tsm;

pub use self::root::{Root, RootError, TestRoot};
pub use self::simulated::SimulatedEnclave;
#[cfg(any(feature = "dcap", feature = "snp"))]
pub use self::tsm::Tsm;
#[cfg(feature = "dcap")]
pub use self::{collateral::CollateralSource, dcap::Dcap};
