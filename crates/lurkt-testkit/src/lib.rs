//! Fixtures for lurkt's tests and benchmarks.

mod credulous;
#[cfg(feature = "curve448")]
mod ed448;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub mod enclave;
#[cfg(target_os = "linux")]
pub mod etcd;
mod flights;
pub mod forge;
mod hosts;
mod identity;
#[cfg(all(feature = "server", target_os = "linux"))]
mod remote;
mod roughtime;
mod softhsm;
#[cfg(target_os = "linux")]
mod swtpm;

pub use credulous::Credulous;
pub use flights::Flights;
pub use hosts::{Counted, TestHost};
pub use identity::{Authority, Identity, KINDS, client_provider};
#[cfg(all(feature = "server", target_os = "linux"))]
pub use remote::{RemoteService, Tenant};
pub use roughtime::{Roughenough, Roughtime, Timekeeper};
pub use softhsm::SoftHsm;
#[cfg(target_os = "linux")]
pub use swtpm::Swtpm;
