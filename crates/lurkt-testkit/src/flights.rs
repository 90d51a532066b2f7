//! Counts round trips.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    task::{Context, Poll},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// How many times a server has turned from reading to writing.
///
/// If the client runs on the same thread, that is how many round trips it has waited for.
#[derive(Clone, Default)]
pub struct Flights(Arc<AtomicUsize>);

impl Flights {
    /// Counts the flights that are written to the server's end of a connection.
    pub fn watch<IO>(&self, io: IO) -> impl AsyncRead + AsyncWrite + Unpin + use<IO>
    where
        IO: AsyncRead + AsyncWrite + Unpin,
    {
        let (flights, heard) = (self.clone(), false);
        Watched { io, flights, heard }
    }

    /// The flights so far.
    pub fn count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

struct Watched<IO> {
    io: IO,
    flights: Flights,
    /// Whether bytes have come in since the last write.
    heard: bool,
}

impl<IO: AsyncRead + Unpin> AsyncRead for Watched<IO> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        let poll = Pin::new(&mut self.io).poll_read(cx, buf);
        self.heard |= buf.filled().len() > before;
        poll
    }
}

impl<IO: AsyncWrite + Unpin> AsyncWrite for Watched<IO> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        if std::mem::take(&mut self.heard) {
            self.flights.0.fetch_add(1, SeqCst);
        }
        Pin::new(&mut self.io).poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
