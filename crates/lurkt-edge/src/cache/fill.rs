//! Stores a response while its first client receives it.

use std::{collections::VecDeque, sync::Arc};

use http_body_util::BodyExt;
use hyper::{HeaderMap, header::CONTENT_LENGTH};
use tokio::sync::mpsc::Sender;

use super::{
    bodies::Spool,
    index::{Entry, Flight},
    rules::Head,
};
use crate::body::{self, Body, Piece};

pub(super) struct Fill {
    pub(super) flight: Flight,
    pub(super) request: HeaderMap,
    pub(super) head: Head,
    pub(super) spool: Spool,
    /// Counts what waits for the client.
    pub(super) backlog: super::meter::Lease,
}

impl Fill {
    /// The body for the client. The fill goes on if that client is slow or leaves, since others
    /// may be waiting for it.
    pub(super) fn start(self, origin: Body) -> Body {
        let (client, body) = body::channel();
        tokio::spawn(self.run(origin, client));
        body
    }

    async fn run(self, mut origin: Body, client: Sender<Piece>) {
        let Self {
            flight,
            request,
            mut head,
            mut spool,
            mut backlog,
        } = self;
        let (mut queue, mut queued) = (VecDeque::<Piece>::new(), 0);
        let size = |piece: &Piece| match piece {
            Some(Ok(frame)) => 128 + frame.data_ref().map_or(0, |data| data.len()),
            _ => 0,
        };
        let stored = loop {
            if client.is_closed() {
                (queue, queued) = (VecDeque::new(), 0);
            }
            let ahead = queued < spool.lead() && backlog.cover(queued as u64).is_some();
            tokio::select! {
                biased;
                Ok(permit) = client.reserve(), if !queue.is_empty() => {
                    let piece = queue.pop_front().flatten();
                    queued -= size(&piece);
                    permit.send(piece);
                }
                piece = origin.frame(), if ahead || queue.is_empty() => {
                    let data = match &piece {
                        Some(Ok(frame)) => Some(frame.data_ref().cloned().unwrap_or_default()),
                        _ => None,
                    };
                    let failed = matches!(piece, Some(Err(_)));
                    queued += size(&piece);
                    queue.push_back(piece);
                    match data {
                        Some(data) => match spool.add(data).await {
                            Some(longer) => spool = longer,
                            None => break None,
                        },
                        None if failed => break None,
                        None => break spool.finish().await,
                    }
                }
                else => {}
            }
        };
        let entry = stored.map(|body| {
            if head.status != hyper::StatusCode::NO_CONTENT {
                head.headers.insert(CONTENT_LENGTH, body.len().into());
            }
            Arc::new(Entry { head, body })
        });
        flight.land(&request, entry);

        // The rest goes at the client's pace.
        loop {
            let piece = match queue.pop_front() {
                Some(piece) => piece,
                None => tokio::select! {
                    piece = origin.frame() => piece,
                    () = client.closed() => return,
                },
            };
            let last = !matches!(piece, Some(Ok(_)));
            if client.send(piece).await.is_err() || last {
                return;
            }
        }
    }
}
