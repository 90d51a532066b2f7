//! The fuzzer's bytes as a series of choices. Zero is the honest choice, and follows the last byte.

pub(crate) struct Input<'a>(pub(crate) &'a [u8]);

impl<'a> Input<'a> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub(crate) fn number(&mut self) -> usize {
        u16::from_be_bytes([self.byte(), self.byte()]).into()
    }

    pub(crate) fn flag(&mut self) -> bool {
        self.byte() & 1 == 1
    }

    pub(crate) fn pick<'b, T>(&mut self, choices: &'b [T]) -> &'b T {
        &choices[usize::from(self.byte()) % choices.len()]
    }

    /// Up to 255 bytes after their length.
    pub(crate) fn short(&mut self) -> &'a [u8] {
        let len = self.byte().into();
        self.take(len)
    }

    /// Bytes after a length of two bytes, as [`long`] writes them.
    pub(crate) fn long(&mut self) -> &'a [u8] {
        let len = self.number();
        self.take(len)
    }

    pub(crate) fn rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    /// Makes up to three edits, and says whether `bytes` is now different.
    pub(crate) fn damage(&mut self, bytes: &mut Vec<u8>) -> bool {
        let before = bytes.clone();
        for _ in 0..self.byte() % 4 {
            let (kind, at) = (self.byte() % 6, self.number() % (bytes.len() + 1));
            let span = at..bytes.len().min(at + 1 + usize::from(self.byte()));
            match kind {
                0 | 1 if at < bytes.len() => bytes[at] ^= self.byte().max(1),
                2 => drop(bytes.drain(span)),
                3 => drop(bytes.splice(at..at, bytes[span].to_vec())),
                4 => bytes.truncate(at),
                _ => drop(bytes.splice(span, self.short().iter().copied())),
            }
        }
        *bytes != before
    }

    fn take(&mut self, len: usize) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(len.min(self.0.len()));
        self.0 = rest;
        taken
    }
}

/// What [`Input::long`] reads as `bytes`.
pub(crate) fn long(bytes: &[u8]) -> Vec<u8> {
    lurkt_testkit::forge::vector(2, bytes)
}

/// Seeds of mostly honest choices.
pub(crate) fn scripts(count: usize) -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut script = |_| {
        let (len, rarity) = (random.usize(8..200), random.u8(2..8));
        let choice = |_| {
            if random.u8(..rarity) == 0 {
                random.u8(..32)
            } else {
                0
            }
        };
        (0..len).map(choice).collect()
    };
    (0..count).map(&mut script).collect()
}
