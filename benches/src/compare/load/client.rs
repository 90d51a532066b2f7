//! One client, which makes a connection at a time and checks what the server does with it.

use std::{
    net::SocketAddr,
    sync::Arc,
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
use crate::{Handshake, SERVER_NAME, compare::workload::Workload};

pub(crate) struct Client {
    connector: TlsConnector,
    address: SocketAddr,
    workload: Workload,
    last_request: String,
}

/// A connection that went as it should.
pub(crate) struct Visit {
    /// From before the TCP connection to the server's Finished.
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
            last_request: request(workload, "close"),
        })
    }

    /// Connects, fetches the file, and waits for the server to close.
    pub(crate) async fn visit(&self) -> Result<Visit> {
        let start = Instant::now();
        let mut stream = self.connect().await?;
        let handshake = start.elapsed();
        self.get(&mut stream, &self.last_request).await?;
        let total = start.elapsed();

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
        let (mut stream, request) = (self.connect().await?, request(self.workload, "keep-alive"));
        Ok(async move || self.get(&mut stream, &request).await)
    }

    async fn connect(&self) -> Result<TlsStream<TcpStream>> {
        let socket = TcpStream::connect(self.address).await?;
        socket.set_nodelay(true)?;
        // Closing with a reset leaves no port in TIME_WAIT on either side.
        socket.set_zero_linger()?;
        Ok(self
            .connector
            .connect(SERVER_NAME.try_into()?, socket)
            .await?)
    }

    async fn get(&self, stream: &mut TlsStream<TcpStream>, request: &str) -> Result<()> {
        stream.write_all(request.as_bytes()).await?;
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
        let mut left = self.workload.body_len;
        while left > 0 {
            let len = stream.fill_buf().await?.len();
            ensure!(len > 0, "the body is too short");
            left = left.checked_sub(len).context("the body is too long")?;
            stream.consume(len);
        }
        Ok(())
    }
}

fn request(workload: Workload, connection: &str) -> String {
    let file = workload.body_len;
    format!("GET /{file} HTTP/1.1\r\nHost: {SERVER_NAME}\r\nConnection: {connection}\r\n\r\n")
}
