//! One client, which makes a connection at a time and checks what the server does with it.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use rustls::{HandshakeKind, client::Resumption};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::tls::insecure_config;
use crate::{
    Handshake,
    compare::workload::{Workload, site_name},
};

pub(crate) struct Client {
    connector: TlsConnector,
    address: SocketAddr,
    workload: Workload,
}

/// A connection, and the request to send on it.
pub(super) struct Open {
    stream: TlsStream<TcpStream>,
    request: String,
    body_len: usize,
}

/// A GET that went as it should.
pub(crate) struct Visit {
    /// From before the TCP connection to the server's Finished. Zero on an open connection.
    pub(crate) handshake: Duration,
    /// From the same moment to the end of the body.
    pub(crate) total: Duration,
    pub(super) resumed: bool,
}

impl Client {
    pub(crate) fn new(address: SocketAddr, workload: Workload) -> Result<Self> {
        let mut config = insecure_config(workload.suite.group)?;
        if workload.resumes {
            config.resumption = Resumption::in_memory_sessions(32);
        }
        Ok(Self {
            connector: Arc::new(config).into(),
            address,
            workload,
        })
    }

    /// Connects, fetches the file, and waits for the server to close.
    pub(crate) async fn visit(&self) -> Result<Visit> {
        let start = Instant::now();
        let mut open = self.connect("close").await?;
        let handshake = start.elapsed();
        open.get().await?;
        let total = start.elapsed();

        let mut stream = open.stream;
        ensure!(stream.fill_buf().await?.is_empty(), "the body is too long");
        let (socket, tls) = stream.get_mut();
        ensure!(
            socket.read(&mut [0]).await? == 0,
            "data follows close_notify"
        );

        let group = tls
            .negotiated_key_exchange_group()
            .map(|group| group.name());
        ensure!(
            group == Some(self.workload.suite.group),
            "the group is {group:?}"
        );
        let kind = tls.handshake_kind();
        let resumed = kind == Some(HandshakeKind::Resumed);
        ensure!(
            resumed || kind == Some(HandshakeKind::Full),
            "the handshake is {kind:?}"
        );
        // OpenSSL sends one ticket after a resumption, however it is configured.
        let tickets = tls.tls13_tickets_received() as usize;
        ensure!(
            tickets == Handshake::FullWithTickets.tickets() || (resumed && tickets == 1),
            "the server sent {tickets} tickets"
        );
        Ok(Visit {
            handshake,
            total,
            resumed,
        })
    }

    /// Opens a connection that stays open between requests.
    pub(crate) async fn stay(&self) -> Result<impl AsyncFnMut() -> Result<()>> {
        let mut open = self.connect("keep-alive").await?;
        Ok(async move || open.get().await)
    }

    /// A visit as the workload has it. `kept` is the connection of the one before, if it stays open.
    pub(super) async fn next(&self, kept: &mut Option<Open>) -> Result<Visit> {
        let open = match kept {
            Some(open) => open,
            None if self.workload.keeps_alive => kept.insert(self.connect("keep-alive").await?),
            None => return self.visit().await,
        };
        let start = Instant::now();
        open.get().await?;
        Ok(Visit {
            handshake: Duration::ZERO,
            total: start.elapsed(),
            resumed: false,
        })
    }

    /// `connection` is the value of that field in its requests.
    async fn connect(&self, connection: &str) -> Result<Open> {
        static CONNECTIONS: AtomicUsize = AtomicUsize::new(0);
        let host = site_name(CONNECTIONS.fetch_add(1, Relaxed) % self.workload.sites);
        let body_len = self.workload.body_len;
        let request =
            format!("GET /{body_len} HTTP/1.1\r\nHost: {host}\r\nConnection: {connection}\r\n\r\n");
        let socket = TcpStream::connect(self.address).await?;
        socket.set_nodelay(true)?;
        // Closing with a reset leaves no port in TIME_WAIT on either side.
        socket.set_zero_linger()?;
        Ok(Open {
            stream: self.connector.connect(host.try_into()?, socket).await?,
            request,
            body_len,
        })
    }
}

impl Open {
    async fn get(&mut self) -> Result<()> {
        let stream = &mut self.stream;
        stream.write_all(self.request.as_bytes()).await?;
        stream.flush().await?;

        let mut head = Vec::with_capacity(512);
        while !head.ends_with(b"\r\n\r\n") {
            ensure!(
                stream.read_until(b'\n', &mut head).await? > 0,
                "no response"
            );
        }
        ensure!(
            head.starts_with(b"HTTP/1.1 200 "),
            "the response is {}",
            head.escape_ascii()
        );
        let mut left = self.body_len;
        while left > 0 {
            let piece = stream.fill_buf().await?;
            let len = piece.len();
            ensure!(len > 0, "the body is too short");
            ensure!(Some(piece) == RECORD.get(..len), "the body is not the file");
            left = left.checked_sub(len).context("the body is too long")?;
            stream.consume(len);
        }
        Ok(())
    }
}

/// The most of a file that comes in one piece.
static RECORD: [u8; 16 << 10] = [b'x'; _];
