//! Notices a connection that makes no progress.
//!
//! One timer does for a slow request head, an idle connection, a client that does not read and an
//! HTTP/2 window that stays shut. Bytes from the client do not count until they are a request.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

#[derive(Default)]
pub(crate) struct Progress {
    made: AtomicBool,
    waits: AtomicUsize,
}

impl Progress {
    pub(crate) fn mark(&self) {
        self.made.store(true, Relaxed);
    }

    /// While the result lives, the connection is waiting for something that has a time-out of its own.
    pub(crate) fn wait(self: &Arc<Self>) -> Wait {
        self.waits.fetch_add(1, Relaxed);
        Wait(self.clone())
    }

    /// Returns once there has been none for `limit`, or for up to half as long again.
    pub(crate) async fn stalled(&self, limit: Duration) {
        let mut quiet = 0;
        while quiet < 2 {
            tokio::time::sleep(limit / 2).await;
            let active = self.made.swap(false, Relaxed) || self.waits.load(Relaxed) > 0;
            quiet = if active { 0 } else { quiet + 1 };
        }
    }
}

pub(crate) struct Wait(Arc<Progress>);

impl Drop for Wait {
    fn drop(&mut self) {
        self.0.mark();
        self.0.waits.fetch_sub(1, Relaxed);
    }
}

/// A stream whose writes are progress.
pub(crate) struct Watched<IO>(pub(crate) IO, pub(crate) Arc<Progress>);

impl<IO> Watched<IO> {
    fn note(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if let Poll::Ready(Ok(1..)) = written {
            self.1.mark();
        }
        written
    }
}

impl<IO: AsyncRead + Unpin> AsyncRead for Watched<IO> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl<IO: AsyncWrite + Unpin> AsyncWrite for Watched<IO> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.0).poll_write(cx, bytes);
        self.note(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.0).poll_write_vectored(cx, slices);
        self.note(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
