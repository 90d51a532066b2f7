//! A body on its way into the cache. All that it was given can be read back, stored or not.

use std::{io, mem, sync::Arc};

use bytes::Bytes;
use tokio::task::spawn_blocking;

use super::{
    bodies::Stored,
    disk::{BLOCK, Folder, Writer},
    meter::Lease,
};

pub(super) struct Spool {
    /// The start of the body.
    kept: Stored,
    /// The end of what has come, with all that is not in `kept`.
    tail: Vec<u8>,
    len: u64,
    /// The length that the origin announced.
    expected: Option<u64>,
    limit: u64,
    /// None once it is finished or has failed.
    place: Option<Place>,
}

enum Place {
    Memory(Lease),
    Disk(Writer),
}

impl Spool {
    /// A spool in `folder`, or else in memory, if there is room for a body of that length.
    pub(super) async fn new(
        folder: Option<Arc<Folder>>,
        mut lease: Lease,
        expected: Option<u64>,
        limit: u64,
    ) -> Option<Self> {
        let len = expected.unwrap_or(0);
        lease.cover(Some(len).filter(|len| *len <= limit)?)?;
        let (place, tail) = match folder {
            Some(folder) => {
                let writer = written(move || Writer::create(&folder, lease)).await?;
                (Place::Disk(writer), Vec::new())
            }
            None => (Place::Memory(lease), Vec::with_capacity(len as usize)),
        };
        Some(Self {
            kept: Stored::Memory(Bytes::new()),
            tail,
            len: 0,
            expected,
            limit,
            place: Some(place),
        })
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }

    /// Whether it has the length that was announced.
    pub(super) fn is_whole(&self) -> bool {
        self.expected == Some(self.len)
    }

    /// Some bytes from `at`, which is less than its length.
    pub(super) async fn read(&self, at: u64) -> io::Result<Bytes> {
        let Some(at) = at.checked_sub(self.len - self.tail.len() as u64) else {
            return self.kept.read(at..self.kept.len()).await;
        };
        let rest = &self.tail[at as usize..];
        Ok(Bytes::copy_from_slice(&rest[..rest.len().min(BLOCK)]))
    }

    /// Fails if the body can no longer be stored.
    pub(super) async fn add(&mut self, bytes: &[u8]) -> Option<()> {
        // The newest bytes stay in memory, so a client that keeps up does not wait for the disk.
        let blocks = self.tail.len() / BLOCK * BLOCK;
        self.tail.extend_from_slice(bytes);
        self.len += bytes.len() as u64;
        match self.place.as_mut().filter(|_| self.len <= self.limit)? {
            Place::Memory(lease) => lease.cover(self.len)?,
            Place::Disk(_) if blocks == 0 => {}
            Place::Disk(_) => {
                self.keep(blocks).await?;
                self.tail.drain(..blocks);
            }
        }
        Some(())
    }

    pub(super) async fn finish(&mut self) -> Option<Stored> {
        self.keep(self.tail.len()).await?;
        self.place = None;
        Some(self.kept.clone())
    }

    /// Adds the first `count` bytes of the tail to what is kept. In memory, that is done once.
    async fn keep(&mut self, count: usize) -> Option<()> {
        match self.place.take()? {
            Place::Memory(lease) => {
                self.kept = Stored::Memory(lease.hold(mem::take(&mut self.tail)));
            }
            Place::Disk(writer) => {
                let bytes = self.tail[..count].to_vec();
                let writer = written(move || writer.append(&bytes)).await?;
                self.kept = Stored::Disk(writer.sealed());
                self.place = Some(Place::Disk(writer));
            }
        }
        Some(())
    }
}

/// A write that fails costs the cache an entry, and the client nothing.
async fn written(write: impl FnOnce() -> io::Result<Writer> + Send + 'static) -> Option<Writer> {
    let report = |error: &io::Error| {
        if error.kind() != io::ErrorKind::QuotaExceeded {
            tracing::warn!(%error, "cannot write to cache_dir");
        }
    };
    spawn_blocking(write).await.ok()?.inspect_err(report).ok()
}
