//! Roots of trust, which quote attestation keys. [`lurkt_evidence`] verifies what they give.

mod root;

pub use self::root::{Root, RootError, TestRoot};
