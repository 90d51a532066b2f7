//! The async acceptor.

use std::{
    fmt,
    future::poll_fn,
    io,
    mem::MaybeUninit,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use lurkt_host::Host;
use lurkt_proto::Request;
use lurkt_rustls::{AcceptError, Accepting, Engine, Failure, Step};
use rustls::ServerConnection;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

/// Accepts TLS connections, as `tokio_rustls::TlsAcceptor` does, with one Service call for each.
///
/// Its tokio runtime needs `enable_time`, and for the isolated host `enable_io`.
#[derive(Clone)]
pub struct Acceptor(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    engine: Engine,
    stock: TlsAcceptor,
    host: Arc<dyn Host>,
    /// Whether the Service can cut this Engine off.
    revocable: bool,
    deadline: Duration,
}

impl Acceptor {
    /// How long a handshake may take unless [`Self::with_deadline`] says otherwise.
    pub const DEFAULT_DEADLINE: Duration = Duration::from_secs(10);

    pub(crate) fn new(engine: Engine, host: Arc<dyn Host>, revocable: bool) -> Self {
        Self(Arc::new(Inner {
            stock: engine.plain_config().into(),
            engine,
            host,
            revocable,
            deadline: Self::DEFAULT_DEADLINE,
        }))
    }

    /// Sets how long a whole handshake may take.
    #[must_use]
    pub fn with_deadline(mut self, deadline: Duration) -> Self {
        Arc::make_mut(&mut self.0).deadline = deadline;
        self
    }

    /// Runs a handshake on `io`. The future does not borrow the acceptor, and may be dropped at any time.
    pub fn accept<IO>(
        &self,
        io: IO,
    ) -> impl Future<Output = Result<TlsStream<IO>, AcceptError>> + use<IO>
    where
        IO: AsyncRead + AsyncWrite + Unpin,
    {
        self.accept_with(io, unchanged)
    }

    /// As [`Self::accept`], with a chance to configure the connection before it reads the ClientHello.
    pub fn accept_with<IO, F>(
        &self,
        io: IO,
        configure: F,
    ) -> impl Future<Output = Result<TlsStream<IO>, AcceptError>> + use<IO, F>
    where
        IO: AsyncRead + AsyncWrite + Unpin,
        F: FnOnce(&mut ServerConnection),
    {
        let inner = self.0.clone();
        async move {
            // Boxed, so that a task that goes on to serve the connection does not keep its size.
            let handshake = Box::pin(inner.handshake(io, configure));
            tokio::time::timeout(inner.deadline, handshake)
                .await
                .unwrap_or(Err(AcceptError::Timeout))
        }
    }
}

impl Inner {
    async fn handshake<IO>(
        &self,
        mut io: IO,
        configure: impl FnOnce(&mut ServerConnection),
    ) -> Result<TlsStream<IO>, AcceptError>
    where
        IO: AsyncRead + AsyncWrite + Unpin,
    {
        let accept = match self.answer_hello(&mut io, configure).await {
            Ok(real) => self.stock.accept_with(io, |connection| *connection = real),
            Err(Failure { error, alert }) => {
                if !matches!(error, AcceptError::Io(_)) {
                    // The client may be gone, and the first error is the one to report.
                    let _ = send(&mut io, &alert).await;
                }
                return Err(error);
            }
        };
        Ok(accept.await?)
    }

    async fn answer_hello<IO>(
        &self,
        io: &mut IO,
        configure: impl FnOnce(&mut ServerConnection),
    ) -> Result<ServerConnection, Failure>
    where
        IO: AsyncRead + AsyncWrite + Unpin,
    {
        let mut accepting = Accepting::new(&self.engine);
        while let Step::Read(retry) = poll_fn(|cx| poll_receive(io, cx, &mut accepting)).await? {
            if !retry.is_empty() {
                send(io, &retry).await?;
            }
        }
        let pending = accepting
            .request()?
            .map(|request| self.host.submit(&request));
        let reply = match pending {
            Some(pending) => Some(pending.await?),
            // A keyless key resumes without the Service, but not once that has revoked this Engine.
            None if self.revocable => self.host.submit(&Request::Status).await.map(|_| None)?,
            None => None,
        };
        accepting.finish(reply, configure)
    }
}

impl fmt::Debug for Acceptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Acceptor")
            .field("deadline", &self.0.deadline)
            .finish_non_exhaustive()
    }
}

/// Reads through the stack, so that a client that has sent nothing holds no buffer.
fn poll_receive(
    io: &mut (impl AsyncRead + Unpin),
    cx: &mut Context<'_>,
    accepting: &mut Accepting,
) -> Poll<Result<Step, Failure>> {
    let mut chunk = [const { MaybeUninit::uninit() }; CHUNK];
    let mut chunk = ReadBuf::uninit(&mut chunk);
    ready!(Pin::new(io).poll_read(cx, &mut chunk))?;
    Poll::Ready(match chunk.filled() {
        [] => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the client closed it").into()),
        bytes => accepting.receive(bytes),
    })
}

fn unchanged(_: &mut ServerConnection) {}

async fn send(io: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    io.write_all(bytes).await?;
    io.flush().await
}

/// Holds a post-quantum ClientHello with a ticket, and no more than rustls takes in one read.
const CHUNK: usize = 4096;
