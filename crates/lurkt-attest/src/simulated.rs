//! A stand-in for the quoting enclave.

use lurkt_evidence::Quote;

use crate::{Root, RootError};

/// The size of an `sgx_target_info_t`.
pub(crate) const TARGET_LEN: usize = 512;

/// An `sgx_report_t`.
pub(crate) type Report = [u8; 432];

/// The enclave's report, if there is one and it is of `report_data`.
pub(crate) fn report_of(
    report_data: &[u8; 64],
    report: Option<&[u8]>,
) -> Result<Report, RootError> {
    let report = report.ok_or_else(|| {
        RootError("this root quotes only an enclave; run the Service on the sgx host".into())
    })?;
    (Report::try_from(report).ok())
        .filter(|report| report[320..384] == *report_data)
        .ok_or_else(|| RootError("the enclave's report is not of the data to be quoted".into()))
}

/// For an enclave in simulation. It repeats the MRENCLAVE of the enclave's report in test
/// evidence, which anyone can forge and no `sgx` policy accepts.
#[derive(Clone, Copy, Debug, Default)]
pub struct SimulatedEnclave;

impl Root for SimulatedEnclave {
    fn target(&self) -> Result<Option<Vec<u8>>, RootError> {
        Ok(Some(vec![0; TARGET_LEN]))
    }

    fn quote(&self, report_data: &[u8; 64], report: Option<&[u8]>) -> Result<Quote, RootError> {
        let report = report_of(report_data, report)?;
        Ok(Quote::test(
            std::array::from_fn(|index| report[64 + index]),
            report_data,
        ))
    }
}
