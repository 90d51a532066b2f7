//! What every root of trust can do.

use std::fmt;

use lurkt_evidence::Quote;

/// A root of trust. Its calls may block for a second, and are made a few times an hour.
pub trait Root: fmt::Debug + Send + Sync {
    /// To whom an enclave is to address its report. Other roots take no report, and give `None`.
    fn target(&self) -> Result<Option<Vec<u8>>, RootError> {
        Ok(None)
    }

    /// Quotes `report_data`. `report` is an enclave's own report of it, if there was a target.
    fn quote(&self, report_data: &[u8; 64], report: Option<&[u8]>) -> Result<Quote, RootError>;
}

/// Why a root of trust gave no quote or secret, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct RootError(pub String);

/// No root of trust at all: it claims this measurement, in evidence that anyone can forge.
#[derive(Clone, Copy, Debug)]
pub struct TestRoot(pub [u8; 32]);

impl Root for TestRoot {
    fn quote(&self, report_data: &[u8; 64], _: Option<&[u8]>) -> Result<Quote, RootError> {
        Ok(Quote::test(self.0, report_data))
    }
}
