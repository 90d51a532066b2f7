//! A ClientHello that has been read, so that its server name can choose the acceptor.

use std::{fmt, io};

use lurkt_rustls::{AcceptError, Accepting};
use rustls::AlertDescription;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    time::{Instant, timeout_at},
};

use crate::{Acceptor, acceptor::send};

/// A client that has sent its ClientHello and waits for an answer.
///
/// It is for servers whose sites differ in their Service or their config, as tokio-rustls's
/// `LazyConfigAcceptor` is:
///
/// ```no_run
/// # use std::collections::HashMap;
/// # async fn accept(socket: tokio::net::TcpStream, sites: HashMap<String, lurkt::Acceptor>) -> Result<(), lurkt::AcceptError> {
/// let greeting = lurkt::Greeting::read(socket).await?;
/// let Some(acceptor) = greeting.server_name().and_then(|name| sites.get(name)) else {
///     return Err(greeting.refuse().await);
/// };
/// let (stream, certificate) = acceptor.accept_greeting(greeting).await?;
/// # Ok(())
/// # }
/// ```
pub struct Greeting<IO> {
    pub(crate) io: IO,
    /// All that the client has sent.
    pub(crate) received: Vec<u8>,
    server_name: Option<String>,
}

impl<IO: AsyncRead + AsyncWrite + Unpin> Greeting<IO> {
    /// Reads the ClientHello, for up to [`Acceptor::DEFAULT_DEADLINE`].
    pub async fn read(io: IO) -> Result<Self, AcceptError> {
        let read = timeout_at(
            Instant::now() + Acceptor::DEFAULT_DEADLINE,
            Self::receive(io),
        );
        read.await.unwrap_or(Err(AcceptError::Timeout))
    }

    /// The name that the client asks for, in lower case.
    pub fn server_name(&self) -> Option<&str> {
        self.server_name.as_deref()
    }

    /// Tells the client that no site has that name, and gives the error to report.
    pub async fn refuse(mut self) -> AcceptError {
        let alert = [21, 3, 3, 0, 2, 2, AlertDescription::UnrecognisedName.into()];
        let _ = send(&mut self.io, &alert).await;
        AcceptError::UnknownName
    }

    async fn receive(mut io: IO) -> Result<Self, AcceptError> {
        let (mut parser, mut received) = (rustls::server::Acceptor::default(), Vec::new());
        loop {
            let start = received.len();
            received.reserve(FIRST_READ);
            if io.read_buf(&mut received).await.map_err(AcceptError::Io)? == 0 {
                let closed = io::Error::new(io::ErrorKind::UnexpectedEof, "the client closed it");
                return Err(AcceptError::Io(closed));
            }
            if received.len() > Accepting::MAX_RECEIVED {
                return Err(AcceptError::TooMuchData);
            }
            let mut new = &received[start..];
            while !new.is_empty() {
                // A slice cannot fail to be read, so this means that rustls's buffer is full.
                let Ok(1..) = parser.read_tls(&mut new) else {
                    return Err(AcceptError::TooMuchData);
                };
                let server_name = match parser.accept() {
                    Ok(None) => continue,
                    Ok(Some(accepted)) => accepted
                        .client_hello()
                        .server_name()
                        .map(str::to_ascii_lowercase),
                    Err((error, mut alert)) => {
                        let mut bytes = Vec::new();
                        let _ = alert.write_all(&mut bytes);
                        let _ = send(&mut io, &bytes).await;
                        return Err(error.into());
                    }
                };
                return Ok(Self {
                    io,
                    received,
                    server_name,
                });
            }
        }
    }
}

impl<IO> fmt::Debug for Greeting<IO> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Greeting")
            .field("server_name", &self.server_name)
            .finish_non_exhaustive()
    }
}

/// Holds a post-quantum ClientHello with a ticket.
const FIRST_READ: usize = 2560;
