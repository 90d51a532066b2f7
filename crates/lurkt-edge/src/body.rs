//! Bodies, and the responses that the edge makes itself.

use std::{
    error::Error,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full, combinators::UnsyncBoxBody};
use hyper::{
    Response, StatusCode,
    body::{Frame, Incoming},
    header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue},
};
use tokio::sync::mpsc;
use tower_http::timeout::{TimeoutBody, TimeoutError};

pub(crate) type Body = Either<Full<Bytes>, UnsyncBoxBody<Bytes, BoxError>>;
pub(crate) type BoxError = Box<dyn Error + Send + Sync>;

pub(crate) fn whole(bytes: impl Into<Bytes>) -> Body {
    Either::Left(Full::new(bytes.into()))
}

pub(crate) fn empty() -> Body {
    whole(Bytes::new())
}

pub(crate) fn streamed<B>(body: B) -> Body
where
    B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    Either::Right(body.map_err(Into::into).boxed_unsync())
}

/// A request's body, which fails with a [`ClientFault`].
pub(crate) fn upload(body: Incoming, idle: Duration) -> Body {
    streamed(TimeoutBody::new(idle, body).map_err(|error| {
        ClientFault(match error.is::<TimeoutError>() {
            true => StatusCode::REQUEST_TIMEOUT,
            false => StatusCode::BAD_REQUEST,
        })
    }))
}

/// A request's body stalled, was malformed or broke off. It has the status that says so.
#[derive(Debug, thiserror::Error)]
#[error("the client did not send its body")]
pub(crate) struct ClientFault(pub(crate) StatusCode);

/// What a task sends for a body. `None` ends it.
pub(crate) type Piece = Option<Result<Frame<Bytes>, BoxError>>;

/// A body that a task feeds, one frame ahead. If the task goes without ending it, it fails.
pub(crate) fn channel() -> (mpsc::Sender<Piece>, Body) {
    let (sender, receiver) = mpsc::channel(1);
    (sender, streamed(Fed(Some(receiver))))
}

struct Fed(Option<mpsc::Receiver<Piece>>);

impl hyper::body::Body for Fed {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Piece> {
        let Some(receiver) = &mut self.0 else {
            return Poll::Ready(None);
        };
        let piece = ready!(receiver.poll_recv(cx)).unwrap_or(Some(Err("it was cut off".into())));
        if piece.is_none() {
            self.0 = None;
        }
        Poll::Ready(piece)
    }
}

/// Plain text that nothing may store.
pub(crate) fn text(status: StatusCode, text: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(whole(text));
    *response.status_mut() = status;
    response.headers_mut().extend([
        (
            CONTENT_TYPE,
            HeaderValue::from_static("text/plain; charset=utf-8"),
        ),
        (CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ]);
    response
}

/// A response that is only a status and its name.
pub(crate) fn status(status: StatusCode) -> Response<Body> {
    text(status, format!("{status}\n"))
}
