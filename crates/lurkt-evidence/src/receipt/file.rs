//! A receipt file: [`HEADER`], then entries of `length: u32 | !length: u32 | postcard`, big-endian.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use super::Signed;
use crate::Evidence;

/// How a file starts. The digit is the version of its format.
pub const HEADER: &[u8] = b"lurkt receipts 1\n";

/// How a file's name ends.
pub const EXTENSION: &str = "receipts";

/// What a file holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    /// It comes before the first receipt in the file that its key signed.
    Evidence(Evidence),
    /// One handshake.
    Receipt(Signed),
}

impl Entry {
    /// Appends it to a file's bytes.
    pub fn write(&self, file: &mut Vec<u8>) {
        let body = crate::encode(self);
        let len = u32::try_from(body.len()).unwrap_or(u32::MAX);
        file.extend([len, !len].map(u32::to_be_bytes).as_flattened());
        file.extend(body);
    }
}

/// Why a part of a file does not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    /// The header is wrong.
    #[error("it is not a receipt file, or a later lurkt wrote it")]
    Header,
    /// An entry was changed.
    #[error("an entry is damaged")]
    Damaged,
    /// A write did not finish, or the file was cut.
    #[error("the file ends inside an entry, as after a crash or while it is being written")]
    Torn,
}

/// A file's entries, each with its offset. Nothing follows a torn entry or a damaged length.
pub fn entries(file: &[u8]) -> impl Iterator<Item = (usize, Result<Entry, Unreadable>)> {
    let mut rest = file.strip_prefix(HEADER).unwrap_or_default();
    let bad_start = (!file.starts_with(HEADER)).then(|| match HEADER.starts_with(file) {
        true => (0, Err(Unreadable::Torn)),
        false => (0, Err(unless_blank(file, Unreadable::Header))),
    });
    bad_start.into_iter().chain(core::iter::from_fn(move || {
        let (offset, input) = (file.len() - rest.len(), core::mem::take(&mut rest));
        (!input.is_empty()).then(|| {
            let entry = split(input).and_then(|(body, after)| {
                rest = after;
                crate::decode(body).ok_or(Unreadable::Damaged)
            });
            (offset, entry)
        })
    }))
}

/// The length comes twice, so that a damaged one is not taken for an unfinished write.
fn split(input: &[u8]) -> Result<(&[u8], &[u8]), Unreadable> {
    let (len, rest) = input.split_first_chunk().ok_or(Unreadable::Torn)?;
    let (check, rest) = rest.split_first_chunk().ok_or(Unreadable::Torn)?;
    let len = u32::from_be_bytes(*len);
    if len != !u32::from_be_bytes(*check) {
        return Err(unless_blank(input, Unreadable::Damaged));
    }
    rest.split_at_checked(len as usize).ok_or(Unreadable::Torn)
}

/// After a power cut, some file systems show an unfinished write as zeros.
fn unless_blank(rest: &[u8], otherwise: Unreadable) -> Unreadable {
    match rest.iter().all(|byte| *byte == 0) {
        true => Unreadable::Torn,
        false => otherwise,
    }
}
