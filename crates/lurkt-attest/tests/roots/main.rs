//! Intel's and AMD's roots, against doubles that serve real quotes.

#![cfg(target_os = "linux")]

mod dcap;
#[path = "../../../lurkt-evidence/tests/vendors/samples.rs"]
mod samples;
mod tsm;

use lurkt_attest::RootError;

#[track_caller]
fn assert_fails<T>(result: Result<T, RootError>, cause: &str) {
    let error = result.err().expect("it must fail").0;
    assert!(error.contains(cause), "{error:?} lacks {cause:?}");
}
