//! A ClientHello that has been read, so that its server name can choose the acceptor.

use std::{fmt, io};

use lurkt_proto::hello::ClientHello;
use lurkt_rustls::{AcceptError, Accepting};
use rustls::{AlertDescription, pki_types::DnsName};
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

    /// The name that the client asks for, in lower case and without a final dot.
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
        let mut received = Vec::new();
        read_more(&mut io, &mut received).await?;
        let server_name = match usual_name(&received) {
            Some(name) => Some(name.to_ascii_lowercase()),
            None => Box::pin(any_name(&mut io, &mut received)).await?,
        };
        Ok(Self {
            io,
            received,
            server_name,
        })
    }
}

/// The name in what nearly all clients send, one record with a whole ClientHello, at a fraction of
/// the cost of [`any_name`]. rustls judges the message when it is accepted.
fn usual_name(received: &[u8]) -> Option<&str> {
    let ([22, 3, _, high, low], message) = received.split_first_chunk()? else {
        return None;
    };
    let whole = usize::from(u16::from_be_bytes([*high, *low])) == message.len();
    let name = ClientHello::parse(message)
        .ok()
        .filter(|_| whole)?
        .server_name;
    let name = str::from_utf8(name).ok().filter(|it| !it.ends_with('.'))?;
    DnsName::try_from(name).is_ok().then_some(name)
}

/// Reads on until rustls has a ClientHello.
async fn any_name<IO: AsyncRead + AsyncWrite + Unpin>(
    io: &mut IO,
    received: &mut Vec<u8>,
) -> Result<Option<String>, AcceptError> {
    let (mut parser, mut parsed) = (rustls::server::Acceptor::default(), 0);
    loop {
        if parsed == received.len() {
            read_more(io, received).await?;
        }
        // A slice cannot fail to be read, so this means that rustls's buffer is full.
        let Ok(len @ 1..) = parser.read_tls(&mut &received[parsed..]) else {
            return Err(AcceptError::TooMuchData);
        };
        parsed += len;
        match parser.accept() {
            Ok(None) => {}
            Ok(Some(accepted)) => {
                let hello = accepted.client_hello();
                let name = hello.server_name().map(|name| name.trim_end_matches('.'));
                return Ok(name.map(str::to_ascii_lowercase));
            }
            Err((error, mut alert)) => {
                let mut bytes = Vec::new();
                let _ = alert.write_all(&mut bytes);
                let _ = send(io, &bytes).await;
                return Err(error.into());
            }
        }
    }
}

async fn read_more(
    io: &mut (impl AsyncRead + Unpin),
    received: &mut Vec<u8>,
) -> Result<(), AcceptError> {
    received.reserve(FIRST_READ);
    if io.read_buf(received).await.map_err(AcceptError::Io)? == 0 {
        let closed = io::Error::new(io::ErrorKind::UnexpectedEof, "the client closed it");
        return Err(AcceptError::Io(closed));
    }
    match received.len() <= Accepting::MAX_RECEIVED {
        true => Ok(()),
        false => Err(AcceptError::TooMuchData),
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
