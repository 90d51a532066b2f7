//! Roots of trust, which quote attestation keys. [`lurkt_evidence`] verifies what they give.

#[cfg(feature = "dcap")]
mod collateral;
#[cfg(feature = "dcap")]
mod dcap;
mod file;
#[cfg(feature = "dcap")]
mod intel;
mod name;
mod pcrs;
mod policy_file;
#[cfg(any(feature = "dcap", feature = "snp"))]
mod quoting;
mod root;
mod simulated;
#[cfg(feature = "tpm")]
mod tpm;
#[cfg(any(feature = "dcap", feature = "snp"))]
mod tsm;

pub use self::name::RootName;
pub use self::pcrs::Pcrs;
pub use self::policy_file::{PolicyFileError, load_policy, policy_text};
pub use self::root::{Root, RootError, TestRoot};
pub use self::simulated::SimulatedEnclave;
#[cfg(feature = "tpm")]
pub use self::tpm::Tpm;
#[cfg(any(feature = "dcap", feature = "snp"))]
pub use self::tsm::Tsm;
#[cfg(feature = "dcap")]
pub use self::{collateral::CollateralSource, dcap::Dcap};
