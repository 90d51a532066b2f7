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
use tokio::time::timeout;

use crate::{
    body::{self, Body, BoxError, ClientFault, Piece},
    shares::{Holders, Network, Shares},
};

/// The label of a body's site, and its client.
type Holder = (Arc<str>, Network);

/// What has been read of a body, and what is left.
pub(super) struct Start {
    bytes: Bytes,
    /// A piece for which there was no memory.
    next: Bytes,
    rest: Option<Body>,
}

/// Reads until the body ends, is over `limit`, or finds no memory.
pub(super) async fn read(
    mut body: Body,
    limit: usize,
    holder: Holder,
) -> Result<Start, StatusCode> {
    let (mut held, mut next) = (Held::default(), Bytes::new());
    let reading = async {
        while held.bytes.len() <= limit {
            let Some(frame) = body.frame().await else {
                return Ok(true);
            };
            let data = frame?.into_data().unwrap_or_default();
            if held.add(&data, &holder).is_none() {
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
    shares: Vec<Shares>,
}

impl Held {
    /// It never waits, since bodies that each held a part of the memory would wait for each other.
    fn add(&mut self, data: &[u8], (site, client): &Holder) -> Option<()> {
        let (len, room) = (self.bytes.len(), self.bytes.capacity());
        if len + data.len() > room {
            let wanted = (len + data.len()).max(room + room / 4);
            let more = wanted.saturating_sub(room.max(FREE));
            if more > 0 {
                let limits = [FOR_CLIENT, FOR_SITE, FOR_ALL];
                self.shares
                    .push(HELD.take(*client, site, more, limits).ok()?);
            }
            self.bytes.reserve_exact(wanted - len);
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

static HELD: LazyLock<Holders> = LazyLock::new(Holders::default);

/// This much of each body is not counted, so that large ones cannot crowd out small ones. The limit
/// on requests bounds the sum.
const FREE: usize = 16 << 10;

/// The most bytes in held bodies. A client has room for one of the largest limit.
const FOR_CLIENT: usize = 48 << 20;
const FOR_SITE: usize = 64 << 20;
const FOR_ALL: usize = 256 << 20;

/// How long a client may take over the part of a body that is held.
const DEADLINE: Duration = Duration::from_secs(300);

#[cfg(test)]
mod tests {
    use super::*;

    async fn hold(pieces: usize, limit: usize, site: &str, client: u8) -> (Start, Vec<u8>) {
        let sent: Vec<_> = (0..pieces).map(|piece| vec![piece as u8; FREE]).collect();
        let ((sender, body), all) = (body::channel(), sent.concat());
        tokio::spawn(async move {
            for piece in sent {
                sender
                    .send(Some(Ok(Frame::data(piece.into()))))
                    .await
                    .ok()?;
            }
            sender.send(None).await.ok()
        });
        let holder = (
            site.into(),
            std::net::IpAddr::from([192, 0, 2, client]).into(),
        );
        (read(body, limit, holder).await.unwrap(), all)
    }

    #[tokio::test]
    async fn a_body_survives_whatever_stopped_the_reading() {
        for (limit, taken, whole) in [(4, 0, true), (1, 0, false), (4, FOR_SITE - FREE, false)] {
            let _others = HELD.sites.take("a".into(), taken, FOR_SITE).unwrap();
            let (start, sent) = hold(4, limit * FREE, "a", 1).await;
            assert_eq!(start.is_whole(), whole);
            assert!(start.resume().collect().await.unwrap().to_bytes() == sent);
        }
    }

    #[tokio::test]
    async fn a_client_that_has_its_share_leaves_room_for_others_and_for_small_bodies() {
        let mut held = Vec::new();
        while let (start, _) = hold(64, 1 << 20, "b", 2).await
            && start.is_whole()
        {
            held.push(start);
        }
        assert!((38..=48).contains(&held.len()), "{}", held.len());
        assert!(hold(64, 1 << 20, "b", 3).await.0.is_whole());
        assert!(hold(1, 1 << 20, "b", 2).await.0.is_whole());
        held.pop();
        assert!(hold(64, 1 << 20, "b", 2).await.0.is_whole());
    }
}
