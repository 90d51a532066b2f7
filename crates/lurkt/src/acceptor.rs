//! The async acceptor.

use std::{
    fmt,
    future::poll_fn,
    io::{self, Write},
    mem::MaybeUninit,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use lurkt_evidence::{Claim, Role};
use lurkt_host::Host;
use lurkt_proto::{Reply, Request, attest::Preamble};
use lurkt_rustls::{AcceptError, Accepting, Engine, Failure, Step};
use rustls::{ServerConnection, sign::CertifiedKey};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::{
    Greeting,
    attest::{Presenter, Verified, Verifier, binding, preamble},
};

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
    presenter: Arc<Presenter>,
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
            presenter: Arc::default(),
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
            let handshake = inner.in_time(|| inner.handshake(io, Vec::new(), configure, false));
            handshake.await.map(|(stream, _)| stream)
        }
    }

    /// As [`Self::accept`], for a client whose ClientHello has been read. It also gives the
    /// certificate that the resolver chose, which says what names the connection is good for.
    pub fn accept_greeting<IO>(
        &self,
        greeting: Greeting<IO>,
    ) -> impl Future<Output = Result<(TlsStream<IO>, Arc<CertifiedKey>), AcceptError>> + use<IO>
    where
        IO: AsyncRead + AsyncWrite + Unpin,
    {
        let (inner, Greeting { io, received, .. }) = (self.0.clone(), greeting);
        async move {
            inner
                .in_time(|| inner.handshake(io, received, unchanged, false))
                .await
        }
    }

    /// As [`Self::accept`], for clients that must attest. It gives the stream only if the client's
    /// evidence is bound to it and meets the verifier's policy.
    pub fn accept_attested<IO>(
        &self,
        io: IO,
        verifier: &Verifier,
    ) -> impl Future<Output = Result<(TlsStream<IO>, Verified), AcceptError>> + use<IO>
    where
        IO: AsyncRead + AsyncWrite + Unpin,
    {
        let (inner, verifier) = (self.0.clone(), verifier.clone());
        async move {
            inner
                .in_time(|| inner.attested_handshake(io, verifier))
                .await
        }
    }
}

impl Inner {
    async fn in_time<T, F>(&self, start: impl FnOnce() -> F) -> Result<T, AcceptError>
    where
        F: Future<Output = Result<T, AcceptError>>,
    {
        // Boxed, so that a task that goes on to serve the connection does not keep its size.
        let handshake = tokio::time::timeout(self.deadline, Box::pin(start()));
        handshake.await.unwrap_or(Err(AcceptError::Timeout))
    }

    async fn attested_handshake<IO>(
        &self,
        io: IO,
        verifier: Verifier,
    ) -> Result<(TlsStream<IO>, Verified), AcceptError>
    where
        IO: AsyncRead + AsyncWrite + Unpin,
    {
        let (mut stream, _) = self.handshake(io, Vec::new(), unchanged, true).await?;
        let bound = binding(stream.get_ref().1, Role::Client)?;
        let theirs = preamble::read::<AcceptError>(&mut stream).await?;
        Ok((
            stream,
            verifier.verify(theirs.presentation, &[], Role::Client, &bound)?,
        ))
    }

    /// `received` is what has been read from `io`. With `asks`, the client is asked for its evidence.
    async fn handshake<IO>(
        &self,
        mut io: IO,
        received: Vec<u8>,
        configure: impl FnOnce(&mut ServerConnection),
        asks: bool,
    ) -> Result<(TlsStream<IO>, Arc<CertifiedKey>), AcceptError>
    where
        IO: AsyncRead + AsyncWrite + Unpin,
    {
        let answer = async {
            let accepting = self.read_hello(&mut io, received).await?;
            let certified = accepting.certified().ok_or(AcceptError::ForeignKey)?;
            let is_challenge = accepting.is_challenge();
            let real = self.answer_hello(accepting, configure, asks).await?;
            Ok((real, certified, is_challenge))
        };
        let (real, certified, is_challenge) = match answer.await {
            Ok(answered) => answered,
            Err(Failure { error, alert }) => {
                if !matches!(error, AcceptError::Io(_)) {
                    // The client may be gone, and the first error is the one to report.
                    let _ = send(&mut io, &alert).await;
                }
                return Err(error);
            }
        };
        let accept = self.stock.accept_with(io, |connection| *connection = real);
        match (accept.await, is_challenge) {
            (stream, false) => Ok((stream?, certified)),
            // A CA may leave as soon as it has the certificate.
            (stream, true) => {
                if let Ok(mut stream) = stream {
                    let _ = stream.shutdown().await;
                }
                Err(AcceptError::Challenge)
            }
        }
    }

    async fn read_hello<IO>(&self, io: &mut IO, received: Vec<u8>) -> Result<Accepting, Failure>
    where
        IO: AsyncRead + AsyncWrite + Unpin,
    {
        let mut accepting = Accepting::new(&self.engine);
        let mut step = match received.is_empty() {
            true => Step::Read(received),
            false => accepting.receive(&{ received })?,
        };
        while let Step::Read(retry) = step {
            if !retry.is_empty() {
                send(io, &retry).await?;
            }
            step = poll_fn(|cx| poll_receive(io, cx, &mut accepting)).await?;
        }
        Ok(accepting)
    }

    async fn answer_hello(
        &self,
        mut accepting: Accepting,
        configure: impl FnOnce(&mut ServerConnection),
        asks: bool,
    ) -> Result<ServerConnection, Failure> {
        let (ask, is_challenge) = (accepting.ask().cloned(), accepting.is_challenge());
        if asks && ask.is_none() && !is_challenge {
            return Err(Claim::Missing.because("the client does not attest").into());
        }
        let pending = accepting.request()?.map(|request| match request {
            Request::Handshake(handshake) if ask.is_some() => {
                self.host.submit(&Request::Attested(handshake))
            }
            _ => self.host.submit(&request),
        });
        let reply = match pending {
            Some(pending) => Some(pending.await?),
            // A keyless key resumes without the Service, but not once that has revoked this Engine.
            None if self.revocable => self.host.submit(&Request::Status).await.map(|_| None)?,
            None => None,
        };
        let Some(ask) = ask else {
            return accepting.finish(reply, configure);
        };
        let (reply, presentation) = match reply {
            Some(Reply::Attested(opening, closing, proof)) => (
                Some(Reply::Handshake(opening, closing)),
                Some(self.presenter.present(&*self.host, &ask, *proof).await?),
            ),
            other => (other, None),
        };
        let first = preamble::encode(&Preamble { presentation, asks });
        accepting.finish(reply, |connection| {
            // A new connection takes 64 KiB, which is more than any preamble.
            let _ = connection.writer().write_all(&first);
            configure(connection);
        })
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

pub(crate) async fn send(io: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    io.write_all(bytes).await?;
    io.flush().await
}

/// Holds a post-quantum ClientHello with a ticket, and no more than rustls takes in one read.
const CHUNK: usize = 4096;
