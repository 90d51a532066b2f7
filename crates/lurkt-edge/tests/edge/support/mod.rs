//! What the tests share: a Service, the edge's process, clients and origins.

mod client;
mod edge;
mod nginx;
mod origin;

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::body::{Frame, Incoming};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::mpsc,
};

pub(crate) use self::{
    client::{Client, Protocol, Reply, Tls, request, text},
    edge::{Edge, Rig, SITE},
    nginx::Nginx,
    origin::{Origin, echo, read_head, response, websocket},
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

/// What comes until the stream ends or breaks.
pub(crate) async fn read_all(mut stream: Tls) -> String {
    let mut bytes = Vec::new();
    let _ = eventually(stream.read_to_end(&mut bytes)).await;
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Checks that the other end sends back what it gets.
pub(crate) async fn bounce(stream: &mut Tls, len: usize) {
    let (sent, mut got) = (pattern(len), vec![0; len]);
    let (mut from, mut to) = tokio::io::split(stream);
    let send = async { to.write_all(&sent).await.and(to.flush().await) };
    let both = async { tokio::try_join!(send, from.read_exact(&mut got)) };
    eventually(both).await.unwrap();
    assert!(got == sent);
}

/// The next piece of a body.
pub(crate) async fn next_piece(body: &mut Incoming) -> Bytes {
    let frame = eventually(body.frame()).await.unwrap();
    frame.unwrap().into_data().unwrap()
}

pub(crate) fn piece(bytes: impl Into<Bytes>) -> std::io::Result<Frame<Bytes>> {
    Ok(Frame::data(bytes.into()))
}

/// Bytes in which a wrong offset shows.
pub(crate) fn pattern(len: usize) -> Bytes {
    (0..len).map(|i| (i % 251) as u8).collect()
}
