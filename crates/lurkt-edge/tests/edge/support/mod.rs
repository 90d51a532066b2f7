//! What the tests share: a Service, the edge's process, clients and origins.

mod client;
mod edge;
mod nginx;
mod origin;

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::body::Frame;
use tokio::sync::mpsc;

pub(crate) use self::{
    client::{Client, Protocol, Reply, Tls, request, text},
    edge::{Edge, Rig, SITE},
    nginx::Nginx,
    origin::{Origin, read_head, response},
};

pub(crate) type Body = BoxBody<Bytes, std::io::Error>;

pub(crate) fn whole(bytes: impl Into<Bytes>) -> Body {
    let body = Full::new(bytes.into());
    body.map_err(|never| match never {}).boxed()
}

/// A body of unknown length. It ends when the sender is dropped, and breaks off on an error.
pub(crate) fn channel() -> (mpsc::Sender<std::io::Result<Frame<Bytes>>>, Body) {
    struct Fed(mpsc::Receiver<std::io::Result<Frame<Bytes>>>);

    impl hyper::body::Body for Fed {
        type Data = Bytes;
        type Error = std::io::Error;

        fn poll_frame(
            mut self: std::pin::Pin<&mut Self>,
            cx: &mut std::task::Context<'_>,
        ) -> std::task::Poll<Option<std::io::Result<Frame<Bytes>>>> {
            self.0.poll_recv(cx)
        }
    }
    let (sender, receiver) = mpsc::channel(1);
    (sender, Fed(receiver).boxed())
}

/// Turns a hang into a failure. It is far longer than anything that a test waits for.
pub(crate) async fn eventually<T>(future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(Duration::from_secs(60), future).await;
    outcome.expect("it never happened")
}

/// Waits for `condition`.
pub(crate) async fn until(mut condition: impl AsyncFnMut() -> bool) {
    eventually(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

/// Bytes in which a wrong offset shows.
pub(crate) fn pattern(len: usize) -> Bytes {
    (0..len).map(|i| (i % 251) as u8).collect()
}
