//! A client's socket, which sends what a new connection writes at one time as one packet.
//!
//! TLS and HTTP each flush on their own, so the tickets, the first response, `close_notify` and the
//! FIN would be four. A packet costs more than all that it takes to answer from the cache.

use std::{
    future::poll_fn,
    io::{self, IoSlice},
    net::SocketAddr,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll, ready},
};

use rustix::net::{SendFlags, send};
use tokio::{
    io::{AsyncRead, AsyncWrite, Interest, ReadBuf},
    net::TcpStream,
};

use crate::lock;

#[derive(Clone)]
pub(crate) struct Socket(Arc<Mutex<Inner>>);

struct Inner {
    tcp: TcpStream,
    /// Written, and not yet sent.
    held: Vec<u8>,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Small writes are held until the task has nothing more to do.
    Gathering,
    /// The same, for the last time.
    Ending,
    Direct,
}

impl Socket {
    /// It must be used inside [`Self::gather`].
    pub(crate) fn new(tcp: TcpStream) -> Self {
        Self(Arc::new(Mutex::new(Inner {
            tcp,
            held: Vec::new(),
            phase: Phase::Gathering,
        })))
    }

    /// Runs `work`, and sends what it has written each time that it waits, and when it ends.
    pub(crate) fn gather<F: Future>(
        &self,
        mut work: Pin<&mut F>,
    ) -> impl Future<Output = F::Output> {
        poll_fn(move |cx| {
            let poll = work.as_mut().poll(cx);
            let mut inner = lock(&self.0);
            if inner.phase == Phase::Ending {
                inner.phase = Phase::Direct;
            }
            // After an error the bytes stay, so the next use of the socket meets it too.
            let _ = inner.poll_send(cx, SendFlags::empty());
            poll
        })
    }

    /// Once the task next waits, nothing is held any more, and another task may take the socket.
    pub(crate) fn stop_gathering(&self) {
        lock(&self.0).phase = Phase::Ending;
    }

    pub(crate) fn local_addr(&self) -> io::Result<SocketAddr> {
        lock(&self.0).tcp.local_addr()
    }
}

impl Inner {
    fn poll_send(&mut self, cx: &mut Context<'_>, flags: SendFlags) -> Poll<io::Result<()>> {
        while !self.held.is_empty() {
            ready!(self.tcp.poll_write_ready(cx))?;
            let attempt = || Ok(send(&self.tcp, &self.held, flags)?);
            match self.tcp.try_io(Interest::WRITABLE, attempt) {
                Ok(len) => self.held = self.held[len..].to_vec(),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Poll::Ready(Err(error)),
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut lock(&self.0).tcp).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let inner = &mut *lock(&self.0);
        let len: usize = slices.iter().map(|slice| slice.len()).sum();
        if inner.phase != Phase::Direct && inner.held.len() + len <= MAX_HELD {
            inner.held.reserve(len.max(USUAL));
            (slices.iter()).for_each(|slice| inner.held.extend_from_slice(slice));
            return Poll::Ready(Ok(len));
        }
        ready!(inner.poll_send(cx, SendFlags::empty()))?;
        Pin::new(&mut inner.tcp).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut inner = lock(&self.0);
        match inner.phase {
            Phase::Direct => inner.poll_send(cx, SendFlags::empty()),
            _ => Poll::Ready(Ok(())),
        }
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut inner = lock(&self.0);
        ready!(inner.poll_send(cx, BEFORE_FIN))?;
        Pin::new(&mut inner.tcp).poll_shutdown(cx)
    }
}

const MAX_HELD: usize = 16 * 1024;
const USUAL: usize = 2048;

/// Has the last bytes wait for the FIN.
#[cfg(target_os = "linux")]
const BEFORE_FIN: SendFlags = SendFlags::MORE;
#[cfg(not(target_os = "linux"))]
const BEFORE_FIN: SendFlags = SendFlags::empty();

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpSocket,
    };

    use super::*;

    /// The system takes only a few kilobytes at a time.
    async fn pair() -> (Socket, TcpStream) {
        let (listener, client) = (TcpSocket::new_v4().unwrap(), TcpSocket::new_v4().unwrap());
        listener.set_send_buffer_size(2048).unwrap();
        listener.set_nodelay(true).unwrap();
        listener.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let listener = listener.listen(1).unwrap();
        let client = client.connect(listener.local_addr().unwrap()).await;
        let (tcp, _) = listener.accept().await.unwrap();
        (Socket::new(tcp), client.unwrap())
    }

    #[tokio::test]
    async fn writes_are_held_until_the_task_waits_or_ends() {
        let (socket, mut client) = pair().await;
        let (mut own, held) = (socket.clone(), || lock(&socket.0).held.len());
        let work = pin!(async {
            own.write_all(b"one").await.unwrap();
            own.flush().await.unwrap();
            own.write_all(b"two").await.unwrap();
            assert_eq!(held(), 6);
            client.read_exact(&mut [0; 6]).await.unwrap();
            own.write_all(b"!").await.unwrap();
            assert_eq!(held(), 1);
        });
        socket.gather(work).await;
        assert_eq!(client.read_u8().await.unwrap(), b'!');
    }

    #[tokio::test]
    async fn bytes_arrive_whole_and_in_order_whenever_gathering_stops() {
        let mut rng = fastrand::Rng::with_seed(1);
        for stop in 0..12 {
            let (socket, mut client) = pair().await;
            let (mut own, mut sent, mut got) = (socket.clone(), Vec::new(), Vec::new());
            {
                let work = pin!(async {
                    for step in 0..10 {
                        if step == stop {
                            own.stop_gathering();
                        }
                        let len = rng.choice([1, 700, 9000, MAX_HELD, MAX_HELD + 1]).unwrap();
                        let bytes: Vec<_> = (0..len).map(|_| rng.u8(..)).collect();
                        own.write_all(&bytes).await.unwrap();
                        sent.extend(bytes);
                        if rng.bool() {
                            tokio::task::yield_now().await;
                        }
                    }
                    own.shutdown().await.unwrap();
                });
                let (_, read) = tokio::join!(socket.gather(work), client.read_to_end(&mut got));
                read.unwrap();
            }
            assert!(got == sent, "stopped at {stop}");
        }
    }
}
