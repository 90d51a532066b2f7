//! Containers that are wiped on drop and never printed.

use alloc::vec::Vec;
use core::{fmt, ops};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use zeroize::{optimization_barrier, zeroize_bytes};

/// One output of a suite's hash: a secret of the key schedule, or a transcript hash.
#[derive(Clone)]
pub struct Block {
    bytes: [u8; Self::MAX_LEN],
    len: u8,
}

impl Block {
    /// The output length of SHA-384, the longest hash of any suite.
    pub const MAX_LEN: usize = 48;

    /// Copies `bytes`, unless there are more than [`Self::MAX_LEN`].
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let mut block = Self {
            bytes: [0; Self::MAX_LEN],
            len: u8::try_from(bytes.len()).ok()?,
        };
        block.bytes.get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(block)
    }
}

impl ops::Deref for Block {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        zeroize_bytes(&mut self.bytes);
    }
}

impl fmt::Debug for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Block({} bytes)", self.len)
    }
}

impl Serialize for Block {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self)
    }
}

impl<'de> Deserialize<'de> for Block {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(<&[u8]>::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("too long"))
    }
}

/// A growable byte buffer that leaves no copy behind when it grows, shrinks or is dropped.
#[derive(Default)]
pub struct Buffer(Vec<u8>);

impl Buffer {
    /// Appends `bytes`.
    pub fn extend(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len());
        self.0.extend_from_slice(bytes);
    }

    /// Appends `len` zeros and returns them.
    pub fn grow(&mut self, len: usize) -> &mut [u8] {
        self.reserve(len);
        let start = self.0.len();
        self.0.resize(start + len, 0);
        &mut self.0[start..]
    }

    /// Wipes and removes everything after the first `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        if let Some(tail) = self.0.get_mut(len..) {
            tail.fill(0);
            optimization_barrier(tail);
        }
        self.0.truncate(len);
    }

    /// Wipes and removes the first `len` bytes, or all of them if there are fewer.
    pub fn discard(&mut self, len: usize) {
        let len = len.min(self.0.len());
        self.0.copy_within(len.., 0);
        self.truncate(self.0.len() - len);
    }

    /// Gives back its room if more than half is unused.
    pub fn shrink(&mut self) {
        if self.0.capacity() > 2 * self.0.len() {
            *self = Self::from(&**self);
        }
    }

    /// Wipes and removes everything.
    pub fn clear(&mut self) {
        self.truncate(0);
    }

    fn reserve(&mut self, more: usize) {
        if self.0.capacity() - self.0.len() < more {
            let mut larger = Vec::with_capacity((self.0.len() + more).max(2 * self.0.capacity()));
            larger.extend_from_slice(&self.0);
            *self = Self(larger);
        }
    }
}

impl From<&[u8]> for Buffer {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }
}

impl ops::Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl ops::DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.clear();
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes)", self.0.len())
    }
}
