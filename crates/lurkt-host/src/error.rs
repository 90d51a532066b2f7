//! Why a Service did not start.

use serde::{Deserialize, Serialize};

/// Why a Service did not start. It can cross a process boundary, so causes are text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A key or certificate file is unusable. The text names the file, what was found and the fix.
    #[error("{0}")]
    KeyFile(String),
    /// The Service did not take a key.
    #[error("cannot add the key {key}: {cause}")]
    Key {
        /// The key's name or file.
        key: String,
        /// What went wrong.
        cause: String,
    },
    /// The host could not be set up.
    #[error("cannot start the Service: {0}")]
    Host(String),
}

impl From<lurkt_keyfile::Error> for Error {
    fn from(error: lurkt_keyfile::Error) -> Self {
        Self::KeyFile(error.to_string())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Host(error.to_string())
    }
}

impl From<lurkt_proto::CallError> for Error {
    fn from(error: lurkt_proto::CallError) -> Self {
        Self::Host(error.to_string())
    }
}
