//! Holds back the start of a request's body, in bounded memory.

use std::{
    pin::Pin,
    sync::{Arc, LazyLock},
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::{StatusCode, body::Frame};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use crate::body::{self, Body, BoxError, ClientFault, Piece};

/// What has been read of a body, and what is left.
pub(super) struct Start {
    bytes: Bytes,
    /// A piece for which there was no memory.
    next: Bytes,
    rest: Option<Body>,
}

/// Reads until the body ends, is over `limit`, or finds no memory in the site's `share` or in all.
pub(super) async fn read(
    mut body: Body,
    limit: usize,
    share: &Arc<Semaphore>,
) -> Result<Start, StatusCode> {
    let (mut held, mut next) = (Held::default(), Bytes::new());
    let reading = async {
        while held.bytes.len() <= limit {
            let Some(frame) = body.frame().await else {
                return Ok(true);
            };
            let data = frame?.into_data().unwrap_or_default();
            if held.add(&data, share).is_none() {
                next = data;
                break;
            }
        }
        Ok::<_, BoxError>(false)
    };
    match timeout(DEADLINE, reading).await {
        Ok(Ok(ended)) => Ok(Start {
            bytes: Bytes::from_owner(held),
            next,
            rest: (!ended).then_some(body),
        }),
        Ok(Err(error)) => match error.downcast_ref() {
            Some(ClientFault(status)) => Err(*status),
            None => Err(StatusCode::BAD_REQUEST),
        },
        Err(_) => Err(StatusCode::REQUEST_TIMEOUT),
    }
}

impl Start {
    pub(super) fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub(super) fn is_whole(&self) -> bool {
        self.rest.is_none()
    }

    /// The body as it was before it was read.
    pub(super) fn resume(self) -> Body {
        match self.is_whole() {
            true => body::whole(self.bytes),
            false => body::streamed(self),
        }
    }
}

impl hyper::body::Body for Start {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Piece> {
        let Self { bytes, next, rest } = self.get_mut();
        match ([bytes, next].into_iter().find(|it| !it.is_empty()), rest) {
            (Some(piece), _) => Poll::Ready(Some(Ok(Frame::data(std::mem::take(piece))))),
            (None, Some(rest)) => Pin::new(rest).poll_frame(cx),
            (None, None) => Poll::Ready(None),
        }
    }
}

/// Bytes that count against the memory for bodies until the origin has taken them.
#[derive(Default)]
struct Held {
    bytes: Vec<u8>,
    permits: Vec<[OwnedSemaphorePermit; 2]>,
}

impl Held {
    /// It never waits, since bodies that each held a part of the memory would wait for each other.
    fn add(&mut self, data: &[u8], share: &Arc<Semaphore>) -> Option<()> {
        let (len, room) = (self.bytes.len(), self.bytes.capacity());
        if len + data.len() > room {
            let more = (len + data.len() - room).max(room / 4);
            let count = u32::try_from(more).ok()?;
            let take = |from: &Arc<Semaphore>| from.clone().try_acquire_many_owned(count).ok();
            self.permits.push([take(share)?, take(&ALL)?]);
            self.bytes.reserve_exact(room + more - len);
        }
        self.bytes.extend_from_slice(data);
        Some(())
    }
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

static ALL: LazyLock<Arc<Semaphore>> = LazyLock::new(|| Arc::new(Semaphore::new(MEMORY)));

/// The most bytes in the held bodies of all sites.
pub(super) const MEMORY: usize = 256 << 20;

/// How long a client may take over the part of a body that is held.
const DEADLINE: Duration = Duration::from_secs(300);

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_body_survives_whatever_stopped_the_reading_and_gives_its_memory_back() {
        for (limit, memory, whole) in [(100, 100, true), (5, 100, false), (100, 9, false)] {
            let (sender, body) = body::channel();
            tokio::spawn(async move {
                for piece in ["abcd", "efgh", "ijkl", "mnop"] {
                    let frame = Frame::data(Bytes::from(piece));
                    sender.send(Some(Ok(frame))).await.unwrap();
                }
                sender.send(None).await.unwrap();
            });
            let share = Arc::new(Semaphore::new(memory));
            let start = read(body, limit, &share).await.unwrap();
            assert_eq!(start.is_whole(), whole);
            assert!(share.available_permits() <= memory - start.bytes().len());
            let all = start.resume().collect().await.unwrap().to_bytes();
            assert_eq!(all, "abcdefghijklmnop");
            drop(all);
            assert_eq!(share.available_permits(), memory);
        }
    }
}
