//! SGX quotes from Intel's quoting enclave.

use std::path::PathBuf;

use lurkt_evidence::{Kind, Quote};

use crate::{CollateralSource, Root, RootError, intel::Library, simulated::report_of};

/// Quotes an SGX enclave through Intel's quoting library, which is loaded on first use.
#[derive(Clone, Debug)]
pub struct Dcap {
    library: PathBuf,
    collateral: CollateralSource,
    at: Option<u64>,
}

impl Dcap {
    /// Uses `libsgx_dcap_ql.so.1` and the default [`CollateralSource`].
    pub fn new() -> Self {
        Self {
            library: "libsgx_dcap_ql.so.1".into(),
            collateral: CollateralSource::default(),
            at: None,
        }
    }

    /// Loads the quoting library from `path`.
    pub fn library(mut self, path: impl Into<PathBuf>) -> Self {
        self.library = path.into();
        self
    }

    /// Takes collateral from `source`.
    pub fn collateral(mut self, source: CollateralSource) -> Self {
        self.collateral = source;
        self
    }

    /// For tests with recorded quotes: checks its own quotes at this time.
    #[doc(hidden)]
    pub fn checked_at(mut self, time: u64) -> Self {
        self.at = Some(time);
        self
    }

    fn open(&self) -> Result<Library<'_>, RootError> {
        Library::open(&self.library, "libsgx-dcap-ql")
    }
}

impl Default for Dcap {
    fn default() -> Self {
        Self::new()
    }
}

impl Root for Dcap {
    fn target(&self) -> Result<Option<Vec<u8>>, RootError> {
        self.open()?.target().map(Some)
    }

    fn quote(&self, report_data: &[u8; 64], report: Option<&[u8]>) -> Result<Quote, RootError> {
        let report = report_of(report_data, report)?;
        let body = self.open()?.quote(report)?;
        self.collateral
            .complete(Kind::Sgx, body, report_data, self.at)
    }
}
