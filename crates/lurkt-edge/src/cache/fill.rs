//! Stores a response while its first client receives it.
//!
//! The body goes into a spool at the origin's pace, and the client reads the spool at its own. So a
//! client that is slow, or leaves, does not hold up those who wait for the response.

use std::{pin::pin, time::Duration};

use http_body_util::BodyExt;
use hyper::{HeaderMap, body::Frame};
use tokio::sync::{OwnedSemaphorePermit, mpsc::Sender};

use super::{
    bodies::Stored,
    index::{Entry, Flight},
    rules::Head,
    spool::Spool,
};
use crate::body::{self, Body, BoxError, Piece};

pub(super) struct Fill {
    pub(super) flight: Flight,
    pub(super) request: HeaderMap,
    pub(super) head: Head,
    pub(super) _seat: OwnedSemaphorePermit,
}

impl Fill {
    /// The body for the client.
    pub(super) fn start(self, origin: Body, spool: Spool) -> Body {
        let (client, body) = body::channel();
        let mut transfer = Transfer {
            origin,
            spool,
            client,
            sent: 0,
        };
        tokio::spawn(async move {
            let end = transfer.fill(&self.flight).await;
            self.land(match end {
                Ok(End::Whole) => transfer.spool.finish().await,
                _ => None,
            });
            // If this fails, the client's body ends with an error.
            transfer.finish(end?).await
        });
        body
    }

    fn land(self, body: Option<Stored>) {
        let entry = body.and_then(|body| {
            let head = self.head.with_length(body.len())?;
            Some(Entry { head, body })
        });
        self.flight.land(&self.request, entry);
    }
}

struct Transfer {
    origin: Body,
    spool: Spool,
    client: Sender<Piece>,
    /// How much of the spool the client has.
    sent: u64,
}

/// Why no more goes into the spool.
#[derive(PartialEq)]
enum End {
    Whole,
    NoRoom,
}

impl Transfer {
    async fn fill(&mut self, flight: &Flight) -> Result<End, BoxError> {
        let (mut patience, mut slow) = (pin!(tokio::time::sleep(PATIENCE)), false);
        loop {
            // A client that has the last byte is to find the response stored.
            let behind = self.sent < self.spool.len() && !self.spool.is_whole();
            tokio::select! {
                biased;
                () = &mut patience, if !slow => {
                    slow = true;
                    flight.release();
                }
                () = self.client.closed(), if slow => return Err("nobody waits for it".into()),
                Ok(permit) = self.client.reserve(), if behind => {
                    let bytes = self.spool.read(self.sent).await?;
                    self.sent += bytes.len() as u64;
                    permit.send(Some(Ok(Frame::data(bytes))));
                }
                frame = self.origin.frame() => match frame {
                    None => return Ok(End::Whole),
                    Some(Err(error)) => return Err(error),
                    Some(Ok(frame)) => {
                        // Trailers are dropped (RFC 9111, 3.1).
                        let bytes = frame.into_data().unwrap_or_default();
                        if self.spool.add(&bytes).await.is_none() {
                            return Ok(End::NoRoom);
                        }
                    }
                },
            }
        }
    }

    /// Sends the rest at the client's pace.
    async fn finish(mut self, end: End) -> Result<(), BoxError> {
        let send = async |piece| (self.client.send(piece).await).map_err(|_| "the client has left");
        while self.sent < self.spool.len() {
            let bytes = self.spool.read(self.sent).await?;
            self.sent += bytes.len() as u64;
            send(Some(Ok(Frame::data(bytes)))).await?;
        }
        drop(self.spool);
        if end == End::Whole {
            return Ok(send(None).await?);
        }
        loop {
            tokio::select! {
                () = self.client.closed() => return Ok(()),
                frame = self.origin.frame() => match frame {
                    Some(frame) => send(Some(Ok(frame?))).await?,
                    None => return Ok(send(None).await?),
                },
            }
        }
    }
}

/// For how long other requests wait for a body, which may be a stream that never ends.
const PATIENCE: Duration = Duration::from_secs(5);
