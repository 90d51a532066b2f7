//! Numbers as the library takes them: 64-bit limbs, least significant first.

use alloc::vec::Vec;

/// Reads a big-endian number, if it has no more bytes than `limbs`.
pub(crate) fn read(limbs: &mut [u64], bytes: &[u8]) -> Option<()> {
    (bytes.len() <= size_of_val(limbs)).then_some(())?;
    let mut chunks = bytes.rchunks(8);
    for limb in limbs {
        let chunk = chunks.next().unwrap_or_default();
        *limb = chunk
            .iter()
            .fold(0, |limb, &byte| limb << 8 | u64::from(byte));
    }
    Some(())
}

/// Appends a number to `bytes`, big-endian.
pub(crate) fn write(bytes: &mut Vec<u8>, limbs: &[u64]) {
    for limb in limbs.iter().rev() {
        bytes.extend_from_slice(&limb.to_be_bytes());
    }
}

/// Whether `number < bound`, with no branch on either.
pub(crate) fn below(number: &[u64], bound: &[u64]) -> bool {
    let pairs = number.iter().zip(bound);
    pairs.fold(false, |borrow, (a, b)| a.borrowing_sub(*b, borrow).1)
}

/// Whether `number` is zero, with no branch on it.
pub(crate) fn is_zero(number: &[u64]) -> bool {
    number.iter().fold(0, |any, limb| any | limb) == 0
}
