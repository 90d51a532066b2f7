//! A bounds-checked reader of TLS's presentation language (RFC 8446, 3).

use alloc::vec::Vec;

use crate::Refusal;

/// Unread bytes, and the refusal to give when they are not as expected.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    rest: &'a [u8],
    malformed: Refusal,
}

impl<'a> Reader<'a> {
    /// Reads `bytes`, failing with `malformed`.
    pub fn new(bytes: &'a [u8], malformed: Refusal) -> Self {
        Self {
            rest: bytes,
            malformed,
        }
    }

    /// The bytes not yet read.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Reads `len` bytes.
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], Refusal> {
        self.rest.split_off(..len).ok_or(self.malformed)
    }

    /// Reads a big-endian integer of `width` bytes.
    pub fn number(&mut self, width: usize) -> Result<usize, Refusal> {
        let bytes = self.take(width)?;
        Ok(bytes.iter().fold(0, |n, byte| n << 8 | usize::from(*byte)))
    }

    /// Reads a two-byte code point.
    pub fn code(&mut self) -> Result<u16, Refusal> {
        Ok(self.number(2)? as u16)
    }

    /// Reads a vector whose length takes `width` bytes.
    pub fn vector(&mut self, width: usize) -> Result<Self, Refusal> {
        let len = self.number(width)?;
        Ok(Self::new(self.take(len)?, self.malformed))
    }

    /// Reads a vector that must be the last thing here.
    pub fn last_vector(mut self, width: usize) -> Result<Self, Refusal> {
        let vector = self.vector(width)?;
        self.end()?;
        Ok(vector)
    }

    /// Reads a handshake message of type `kind` and returns its body.
    pub fn message(&mut self, kind: u8) -> Result<Self, Refusal> {
        if self.take(1)? != [kind] {
            return Err(self.malformed);
        }
        self.vector(3)
    }

    /// Reads items until no byte is left.
    pub fn items<T>(
        mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Refusal>,
    ) -> Result<Vec<T>, Refusal> {
        let mut items = Vec::with_capacity(self.rest.len().min(16));
        while !self.rest.is_empty() {
            items.push(item(&mut self)?);
        }
        Ok(items)
    }

    /// Reads `(code point, vector)` pairs until no byte is left, and sorts them by code point.
    ///
    /// Extensions and key shares have this form. A code point that repeats gives `repeated`.
    pub fn table(self, repeated: Refusal) -> Result<Vec<(u16, Self)>, Refusal> {
        let mut table = self.items(|entry| Ok((entry.code()?, entry.vector(2)?)))?;
        table.sort_unstable_by_key(|(code, _)| *code);
        if table.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Err(repeated);
        }
        Ok(table)
    }

    /// Fails if any byte is left.
    pub fn end(self) -> Result<(), Refusal> {
        self.rest.is_empty().then_some(()).ok_or(self.malformed)
    }
}
