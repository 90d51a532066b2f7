//! An accepted connection that one task uses and any task may shut down.

use std::{
    fmt, io,
    net::SocketAddr,
    os::fd::{AsFd, BorrowedFd},
};

use rustix::net::{RecvFlags, SendFlags, Shutdown};
use tokio::{
    io::Interest,
    net::{TcpStream, UnixStream},
};

pub(crate) enum Socket {
    Tcp(TcpStream),
    Unix(UnixStream),
}

impl Socket {
    /// Fills `input` with what has arrived, up to its capacity. It is empty at the end of the stream.
    pub(crate) async fn read(&self, input: &mut Vec<u8>) -> io::Result<()> {
        input.clear();
        let read = || {
            let room = rustix::buffer::spare_capacity(input);
            Ok(rustix::net::recv(self, room, RecvFlags::empty())?)
        };
        self.when(Interest::READABLE, read).await.map(drop)
    }

    pub(crate) async fn write(&self, mut output: &[u8]) -> io::Result<()> {
        while !output.is_empty() {
            let write = || Ok(rustix::net::send(self, output, SendFlags::NOSIGNAL)?);
            let len = self.when(Interest::WRITABLE, write).await?;
            output = &output[len..];
        }
        Ok(())
    }

    /// Takes effect before it returns. It fails only if the connection has already ended.
    pub(crate) fn shutdown(&self, how: Shutdown) {
        let _ = rustix::net::shutdown(self, how);
    }

    async fn when<T>(&self, ready: Interest, io: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        match self {
            Self::Tcp(stream) => stream.async_io(ready, io).await,
            Self::Unix(stream) => stream.async_io(ready, io).await,
        }
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Tcp(stream) => stream.as_fd(),
            Self::Unix(stream) => stream.as_fd(),
        }
    }
}

/// Where a connection came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    Tcp(SocketAddr),
    Unix,
    /// The socket in the state folder.
    Admin,
}

impl Origin {
    /// The same for every connection from one machine.
    pub(crate) fn machine(self) -> Self {
        match self {
            Self::Tcp(address) => Self::Tcp((address.ip(), 0).into()),
            other => other,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix => f.write_str("unix"),
            Self::Admin => f.write_str("admin.sock"),
        }
    }
}
