//! Where one tenant's bodies are kept: in memory, or on the disk with the most used in memory too.

use std::{io, ops::Range, sync::Arc};

use bytes::{Buf, Bytes};
use hyper::body::Frame;
use quick_cache::Weighter;
use tokio::task::spawn_blocking;

use super::{
    Room,
    disk::{Folder, Sealed},
    meter::Meter,
    spool::Spool,
    weighed::Weighed,
};
use crate::body::{self, Body};

pub(super) struct Bodies {
    memory: Arc<Meter>,
    disk: Option<Disk>,
}

struct Disk {
    folder: Arc<Folder>,
    meter: Arc<Meter>,
    /// By [`Sealed::id`].
    hot: Weighed<u64, Bytes, Length>,
}

#[derive(Clone)]
pub(super) enum Stored {
    Memory(Bytes),
    Disk(Sealed),
}

impl Stored {
    pub(super) fn len(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Disk(sealed) => sealed.len(),
        }
    }

    /// The room that it takes.
    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Memory(_) => self.len(),
            Self::Disk(sealed) => sealed.size(),
        }
    }

    /// The first bytes of a part that has some.
    pub(super) async fn read(&self, part: Range<u64>) -> io::Result<Bytes> {
        match self.clone() {
            Self::Memory(bytes) => Ok(cut(bytes, &part)),
            Self::Disk(sealed) => spawn_blocking(move || sealed.read(part)).await?,
        }
    }
}

impl Bodies {
    pub(super) fn new(room: Room, folder: Option<&Arc<Folder>>) -> Self {
        let bodies = Self {
            memory: Arc::default(),
            disk: folder.map(|folder| Disk {
                folder: folder.clone(),
                meter: Arc::default(),
                hot: Weighed::new(room.memory / 2, Length),
            }),
        };
        bodies.resize(room);
        bodies
    }

    /// With a disk, bodies get half of the memory, and heads the other half.
    pub(super) fn resize(&self, room: Room) {
        let Some(disk) = &self.disk else {
            return self.memory.set_quota(room.memory);
        };
        self.memory.set_quota(room.memory / 2);
        disk.hot.write().set_capacity(room.memory / 2);
        disk.meter.set_quota(room.disk);
    }

    /// The bytes of bodies that are in memory as well as on the disk.
    pub(super) fn hot(&self) -> Option<u64> {
        self.disk.as_ref().map(|disk| disk.hot.read().weight())
    }

    /// A place for a body that is arriving, if there is room for one of that length.
    pub(super) async fn spool(&self, len: Option<u64>) -> Option<Spool> {
        match &self.disk {
            Some(Disk { folder, meter, .. }) => {
                Spool::new(Some(folder.clone()), meter.lease(), len, meter.quota() / 4).await
            }
            None => Spool::new(None, self.memory.lease(), len, self.memory_limit()).await,
        }
    }

    /// A part of the body, if it is at hand.
    pub(super) fn peek(&self, stored: &Stored, part: &Range<u64>) -> Option<Bytes> {
        match stored {
            _ if part.is_empty() => Some(Bytes::new()),
            Stored::Memory(bytes) => Some(cut(bytes.clone(), part)),
            Stored::Disk(sealed) => {
                let hot = self.disk.as_ref()?.hot.read();
                Some(cut(hot.get(&sealed.id())?.clone(), part))
            }
        }
    }

    /// A part of the body. There is none if its file is found damaged before any of it has been
    /// sent, and after that it ends with an error. Either way `damaged` is called.
    pub(super) async fn read(
        &self,
        stored: &Stored,
        mut part: Range<u64>,
        damaged: impl Fn(&io::Error) + Send + 'static,
    ) -> Option<Body> {
        if let Some(bytes) = self.peek(stored, &part) {
            return Some(body::whole(bytes));
        }
        let mut lease = self.memory.lease();
        if let (Stored::Disk(sealed), Some(disk)) = (stored.clone(), &self.disk)
            && sealed.len() <= self.memory_limit()
            && lease.cover(sealed.len()).is_some()
        {
            let id = sealed.id();
            let all = spawn_blocking(move || sealed.read_all()).await.ok()?;
            let all = lease.hold(all.inspect_err(&damaged).ok()?);
            disk.hot.write().insert(id, all.clone());
            return Some(body::whole(cut(all, &part)));
        }
        let mut bytes = stored.read(part.clone()).await.inspect_err(&damaged).ok()?;
        let ((client, body), stored) = (body::channel(), stored.clone());
        tokio::spawn(async move {
            loop {
                part.start += bytes.len() as u64;
                client.send(Some(Ok(Frame::data(bytes)))).await.ok()?;
                if part.is_empty() {
                    return client.send(None).await.ok();
                }
                bytes = stored.read(part.clone()).await.inspect_err(&damaged).ok()?;
            }
        });
        Some(body)
    }

    /// The largest body that is kept in memory.
    fn memory_limit(&self) -> u64 {
        (self.memory.quota() / 4).min(MAX_IN_MEMORY)
    }
}

/// `part` lies within `bytes`.
fn cut(mut bytes: Bytes, part: &Range<u64>) -> Bytes {
    bytes.truncate(part.end as usize);
    bytes.advance(part.start as usize);
    bytes
}

#[derive(Clone)]
struct Length;

impl Weighter<u64, Bytes> for Length {
    fn weight(&self, _: &u64, bytes: &Bytes) -> u64 {
        bytes.len() as u64 + 256
    }
}

const MAX_IN_MEMORY: u64 = 16 << 20;
