//! A backup's file: `"lurkt-backup" | version: u8 | pages | SHA-256 of all that`.
//!
//! A page is two parcels, each after its length as a big-endian `u32`. The second may be empty.

use std::{fs::File, io::Read, iter, path::Path};

use lurkt_evidence::sha256;
use lurkt_proto::backup::Page;

use super::Error;

/// A backup's file in the making.
pub struct Writer(Vec<u8>);

impl Writer {
    /// The most bytes in a file. The keys and members of a Service take at most half as many.
    pub const LIMIT: u64 = 4 << 30;

    /// Adds the next page.
    pub fn push(&mut self, page: &Page) -> Result<(), Error> {
        for parcel in [&page.own[..], page.tenants.as_ref().map_or(&[], |it| it)] {
            let len = u32::try_from(parcel.len()).map_err(|_| Error::TooLarge)?;
            self.0.extend(len.to_be_bytes());
            self.0.extend(parcel);
        }
        within_limit(self.0.len() as u64 + 32)
    }

    /// The file's content.
    pub fn finish(mut self) -> Vec<u8> {
        self.0.extend(sha256(&self.0));
        self.0
    }
}

impl Default for Writer {
    fn default() -> Self {
        Self([MAGIC, &[VERSION]].concat())
    }
}

/// A page as the file has it.
pub(super) struct Parcels<'a> {
    pub(super) own: &'a [u8],
    pub(super) tenants: Option<&'a [u8]>,
}

/// Reads no more than the start of what is not a backup.
pub(super) fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    (&file)
        .take(MAGIC.len() as u64 + 1)
        .read_to_end(&mut bytes)?;
    after_header(&bytes)?;
    within_limit(file.metadata()?.len())?;
    file.take(Writer::LIMIT).read_to_end(&mut bytes)?;
    within_limit(bytes.len() as u64).map(|()| bytes)
}

/// The pages of a file whose checksum is right.
pub(super) fn pages(
    file: &[u8],
) -> Result<impl Iterator<Item = Result<Parcels<'_>, Error>>, Error> {
    let summed = after_header(file)?.split_last_chunk();
    let (mut rest, _) = summed
        .filter(|(_, sum)| sha256(&file[..file.len() - 32]) == **sum)
        .ok_or(Error::Damaged("it is cut short, or its checksum is wrong"))?;
    Ok(iter::from_fn(move || {
        (!rest.is_empty()).then(|| {
            let own = parcel(&mut rest)?;
            let tenants = Some(parcel(&mut rest)?).filter(|it| !it.is_empty());
            Ok(Parcels { own, tenants })
        })
    }))
}

fn parcel<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Error> {
    let (parcel, rest) = (std::mem::take(input).split_first_chunk())
        .and_then(|(len, rest)| rest.split_at_checked(u32::from_be_bytes(*len) as usize))
        .ok_or(Error::Damaged("a page is cut short"))?;
    *input = rest;
    Ok(parcel)
}

fn after_header(file: &[u8]) -> Result<&[u8], Error> {
    match file.strip_prefix(MAGIC) {
        Some([VERSION, rest @ ..]) => Ok(rest),
        Some([version @ 1..=u8::MAX, ..]) => Err(Error::Newer((*version).into())),
        _ => Err(Error::NoBackup),
    }
}

fn within_limit(len: u64) -> Result<(), Error> {
    (len <= Writer::LIMIT).then_some(()).ok_or(Error::TooLarge)
}

const MAGIC: &[u8] = b"lurkt-backup";
const VERSION: u8 = 1;
