//! What really protects a key.

use std::fmt;

/// What stands between the Engine's process and the keys.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protection {
    /// Nothing: the Service shares the Engine's memory.
    Nothing,
    /// A separate process with this id, non-dumpable and confined by seccomp.
    Process(u32),
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => write!(f, "nothing (the Service shares this process's memory)"),
            Self::Process(id) => write!(
                f,
                "a separate process (pid {id}), non-dumpable and confined by seccomp"
            ),
        }
    }
}
