//! One loaded enclave with its Service started.

use lurkt_proto::{
    Buffer, CallError, Reply, Request,
    admin::Settings,
    enclave::{Operation, Start, Status},
    frame,
};
use sgx_types::sgx_status_t::{self, *};

use super::{image::Image, runtime::Loaded};
use crate::{Error, Protection, call_alone};

pub(super) struct Instance(Loaded);

/// Why a batch brought no answers.
pub(super) enum Fault {
    /// The enclave is gone, through no fault of its own.
    Lost(CallError),
    /// The enclave has aborted.
    Crashed(CallError),
    /// The enclave is still there.
    Other(CallError),
}

impl Instance {
    pub(super) fn start(image: &Image, settings: Settings) -> Result<Self, Error> {
        let failed = |cause: String| {
            Error::Host(format!(
                "the enclave {} does not load: {cause}",
                image.file.display()
            ))
        };
        let loaded = Loaded::new(&image.runtime, &image.file, image.debug)
            .map_err(|status| failed(explain(status)))?;
        if loaded.debug && image.protection == Protection::SgxHardware {
            return Err(failed(
                "it was signed as a debug enclave, though not built as one".into(),
            ));
        }
        let mut start = Buffer::default();
        let sha_extensions = std::arch::is_x86_feature_detected!("sha");
        frame::encode(
            &mut start,
            &Start {
                settings,
                sha_extensions,
            },
        );
        match loaded
            .ecall(Operation::Start, 0, &start, &mut [])
            .map_err(|status| failed(explain(status)))?
        {
            (status, _) if status == Status::Done as u32 => Ok(Self(loaded)),
            (status, _) if status == Status::NoMemory as u32 => Err(failed(format!(
                "its heap is too small for {} tickets; lower the ticket capacity, or build it with a larger --heap",
                settings.ticket_capacity
            ))),
            (status, _) => Err(failed(format!("it refused to start, with status {status}"))),
        }
    }

    /// One request, while no worker is in the enclave.
    pub(super) fn call(&self, request: &Request<'_>) -> Result<Reply, CallError> {
        call_alone(request, |input, output| {
            Ok(self.exchange(0, input, 1, output)?)
        })
    }

    /// Answers `count` requests into `answers`, with a second ECALL if they are unusually long.
    pub(super) fn exchange(
        &self,
        worker: usize,
        requests: &[u8],
        count: usize,
        answers: &mut Buffer,
    ) -> Result<(), Fault> {
        let mut ecall = |operation, input, capacity| {
            answers.clear();
            match self
                .0
                .ecall(operation, worker, input, answers.grow(capacity))?
            {
                (status, len) if status == Status::Done as u32 => Ok(len),
                _ => Err(Fault::Other(CallError::BadReply)),
            }
        };
        // The bridge copies the whole capacity on every call, so it is no more than is likely needed.
        let capacity = count * USUAL_ANSWER;
        let mut len = ecall(Operation::Batch, requests, capacity)?;
        if len > capacity {
            len = ecall(Operation::Collect, &[], len)?;
        }
        answers.truncate(len);
        Ok(())
    }
}

impl From<u32> for Fault {
    fn from(status: u32) -> Self {
        let error = CallError::Unavailable(explain(status));
        match sgx_status_t::from_repr(status) {
            Some(SGX_ERROR_ENCLAVE_LOST | SGX_ERROR_INVALID_ENCLAVE_ID) => Self::Lost(error),
            Some(SGX_ERROR_ENCLAVE_CRASHED | SGX_ERROR_STACK_OVERRUN) => Self::Crashed(error),
            Some(SGX_ERROR_OUT_OF_TCS) => Self::Other(CallError::Busy),
            _ => Self::Other(error),
        }
    }
}

impl From<Fault> for CallError {
    fn from(fault: Fault) -> Self {
        let (Fault::Lost(error) | Fault::Crashed(error) | Fault::Other(error)) = fault;
        error
    }
}

fn explain(status: u32) -> String {
    let known = sgx_status_t::from_repr(status);
    let meaning = match &known {
        Some(SGX_ERROR_NO_DEVICE) => "the SGX device is missing",
        Some(SGX_ERROR_INVALID_METADATA | SGX_ERROR_INVALID_SIGNATURE) => {
            "it is unsigned or damaged; use the signed file from enclave/build"
        }
        Some(SGX_ERROR_OUT_OF_EPC | SGX_ERROR_OUT_OF_MEMORY) => {
            "there is too little enclave memory; change --heap"
        }
        Some(status) => status.__description().trim_end_matches('.'),
        None => "see sgx_error.h in Intel's SDK",
    };
    format!("SGX status {status:#06x}: {meaning}")
}

/// Holds the answer to a post-quantum handshake with an RSA-4096 key and two tickets.
const USUAL_ANSWER: usize = 2560;
