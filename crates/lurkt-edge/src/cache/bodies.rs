//! Where one tenant's bodies are kept: in memory, or on the disk with the most used in memory too.

use std::{io, sync::Arc};

use bytes::Bytes;
use hyper::body::Frame;
use quick_cache::Weighter;
use tokio::task::spawn_blocking;

use super::{
    Room,
    disk::{Folder, Reader, Sealed, Writer},
    index::{Weighed, weighed},
    meter::{Lease, Meter},
};
use crate::body::{self, Body};

pub(super) struct Bodies {
    memory: Arc<Meter>,
    /// The largest body that is kept in memory.
    memory_limit: u64,
    disk: Option<Disk>,
}

struct Disk {
    folder: Arc<Folder>,
    meter: Arc<Meter>,
    limit: u64,
    /// By [`Sealed::id`].
    hot: Weighed<u64, Bytes, Length>,
}

#[derive(Clone)]
pub(super) enum Stored {
    Memory(Bytes),
    Disk(Arc<Sealed>),
}

impl Stored {
    pub(super) fn len(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Disk(sealed) => sealed.len,
        }
    }
}

impl Bodies {
    /// With a disk, bodies get half of the memory, and heads the other half.
    pub(super) fn new(room: Room, folder: Option<&Arc<Folder>>) -> Self {
        let memory = room.memory / if folder.is_some() { 2 } else { 1 };
        Self {
            memory: Meter::new(memory),
            memory_limit: (memory / 4).min(MAX_IN_MEMORY),
            disk: folder.map(|folder| Disk {
                folder: folder.clone(),
                meter: Meter::new(room.disk),
                limit: room.disk / 4,
                hot: weighed(memory, Length),
            }),
        }
    }

    /// The bytes of bodies that are in memory as well as on the disk.
    pub(super) fn hot(&self) -> Option<u64> {
        self.disk.as_ref().map(|disk| disk.hot.weight())
    }

    /// A place for a body that is arriving, if there is room for one of that length.
    pub(super) async fn spool(&self, len: Option<u64>) -> Option<Spool> {
        let (meter, limit) = match &self.disk {
            Some(disk) => (&disk.meter, disk.limit),
            None => (&self.memory, self.memory_limit),
        };
        let (mut lease, len) = (meter.lease(), len.unwrap_or(0));
        lease.cover(Some(len).filter(|len| *len <= limit)?)?;
        let place = match self.disk.as_ref().map(|disk| disk.folder.clone()) {
            Some(folder) => Place::Disk(
                written(move || Writer::create(&folder, lease))
                    .await?
                    .into(),
            ),
            None => Place::Memory(Vec::with_capacity(len as usize), lease),
        };
        Some(Spool { place, left: limit })
    }

    /// The body, if it is at hand.
    pub(super) fn peek(&self, stored: &Stored) -> Option<Bytes> {
        match stored {
            Stored::Memory(bytes) => Some(bytes.clone()),
            Stored::Disk(sealed) => self.disk.as_ref()?.hot.get(&sealed.id),
        }
    }

    /// The body. A file that is damaged at its start is an error here, and one that is damaged
    /// further on ends the body with an error. Either way `damaged` is called.
    pub(super) async fn read(
        &self,
        stored: &Stored,
        damaged: impl Fn(&io::Error) + Send + 'static,
    ) -> io::Result<Body> {
        let (sealed, disk) = match (stored, &self.disk, self.peek(stored)) {
            (Stored::Disk(sealed), Some(disk), None) => (sealed.clone(), disk),
            (.., bytes) => return Ok(body::whole(bytes.unwrap_or_default())),
        };
        let mut lease = self.memory.lease();
        let whole = sealed.len <= self.memory_limit && lease.cover(sealed.len).is_some();
        let file = sealed.clone();
        let start = move || {
            let mut reader = file.open()?;
            let mut bytes = reader.next()?;
            while whole && !reader.is_done() {
                bytes.extend(reader.next()?);
            }
            io::Result::Ok((reader, bytes))
        };
        let (reader, bytes) = spawn_blocking(start).await?.inspect_err(&damaged)?;
        if whole {
            let bytes = lease.hold(bytes);
            disk.hot.insert(sealed.id, bytes.clone());
            return Ok(body::whole(bytes));
        }
        let (sender, body) = body::channel();
        tokio::spawn(async move {
            // An open file takes room on the disk, so it must go on being counted.
            let _counted = sealed;
            if let Err(error) = stream(reader, bytes, &sender).await {
                damaged(&error);
            }
        });
        Ok(body)
    }
}

async fn stream(
    mut reader: Reader,
    mut bytes: Vec<u8>,
    sender: &tokio::sync::mpsc::Sender<body::Piece>,
) -> io::Result<()> {
    while sender
        .send(Some(Ok(Frame::data(bytes.into()))))
        .await
        .is_ok()
    {
        if reader.is_done() {
            let _ = sender.send(None).await;
            break;
        }
        (bytes, reader) = spawn_blocking(|| reader.next().map(|it| (it, reader))).await??;
    }
    Ok(())
}

/// A body on its way into the cache.
pub(super) struct Spool {
    place: Place,
    /// How many more bytes it may have.
    left: u64,
}

enum Place {
    Memory(Vec<u8>, Lease),
    Disk(Box<Writer>),
}

impl Spool {
    /// How far it may run ahead of its first client. In memory, all that has come is counted.
    pub(super) fn lead(&self) -> usize {
        match self.place {
            Place::Memory(..) => usize::MAX,
            Place::Disk(_) => DISK_LEAD,
        }
    }

    /// Gives up if the body is too large or there is no room.
    pub(super) async fn add(self, bytes: Bytes) -> Option<Self> {
        let left = self.left.checked_sub(bytes.len() as u64)?;
        let place = match self.place {
            Place::Memory(mut all, mut lease) => {
                lease.cover((all.len() + bytes.len()) as u64)?;
                all.extend_from_slice(&bytes);
                Place::Memory(all, lease)
            }
            Place::Disk(mut it) => {
                Place::Disk(written(move || it.write(&bytes).map(|()| it)).await?)
            }
        };
        Some(Self { place, left })
    }

    pub(super) async fn finish(self) -> Option<Stored> {
        Some(match self.place {
            Place::Memory(all, lease) => Stored::Memory(lease.hold(all)),
            Place::Disk(writer) => Stored::Disk(written(|| writer.finish()).await?.into()),
        })
    }
}

/// A disk that fails costs the cache an entry, and the client nothing.
async fn written<T: Send + 'static>(
    write: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Option<T> {
    let report = |error: &io::Error| {
        if error.kind() != io::ErrorKind::QuotaExceeded {
            tracing::warn!(%error, "cannot write to cache_dir");
        }
    };
    spawn_blocking(write).await.ok()?.inspect_err(report).ok()
}

#[derive(Clone)]
struct Length;

impl Weighter<u64, Bytes> for Length {
    fn weight(&self, _: &u64, bytes: &Bytes) -> u64 {
        bytes.len() as u64 + 256
    }
}

const MAX_IN_MEMORY: u64 = 16 << 20;
const DISK_LEAD: usize = 256 * 1024;
