//! The arguments and results of the enclave's one ECALL.

use serde::{Deserialize, Serialize};

use crate::admin::Settings;

/// The most threads that may call one enclave. Each has a number below this.
pub const MAX_WORKERS: usize = 256;

/// What an ECALL is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Starts the Service, once. The input is a [`Start`].
    Start = 1,
    /// Answers a batch of request frames.
    Batch = 2,
    /// Gives the answers of this worker's last batch, which did not fit its buffer.
    Collect = 3,
}

impl Operation {
    /// The operation with this number.
    pub fn from_code(code: u32) -> Option<Self> {
        [Self::Start, Self::Batch, Self::Collect]
            .into_iter()
            .find(|operation| *operation as u32 == code)
    }
}

/// The input of [`Operation::Start`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Start {
    /// The Service's settings.
    pub settings: Settings,
    /// Whether the processor has the SHA extensions.
    pub sha_extensions: bool,
}

/// What an ECALL returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// The operation ran.
    Done = 0,
    /// The arguments are malformed or over a limit, or the operation is out of turn.
    BadCall = 1,
    /// The enclave's heap is too small for the settings.
    NoMemory = 2,
}
