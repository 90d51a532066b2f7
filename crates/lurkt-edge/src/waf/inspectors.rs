//! The edge's end of a [loader] and its inspectors.

use std::{
    io::{self, IoSlice},
    iter,
    mem::MaybeUninit,
    os::{
        fd::{AsFd, OwnedFd},
        unix::{net, process::CommandExt},
    },
    path::PathBuf,
    process::{Command, Stdio},
    sync::Mutex,
    thread::{self, JoinHandle},
};

use anyhow::{Context, Error, Result};
use hyper::StatusCode;
use rustix::{
    io::Errno,
    net::{RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, recv, sendmsg},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
    time::timeout,
};

use super::{
    loader,
    message::{self, Loaded, Setup, Subject, Verdict},
};
use crate::lock;

/// Its processes end when it is dropped.
pub(super) struct Inspectors {
    loader: net::UnixStream,
    waiter: JoinHandle<()>,
    idle: Mutex<Vec<UnixStream>>,
}

impl Inspectors {
    /// Blocks until the rules are loaded.
    pub(super) fn start(files: Vec<PathBuf>) -> Result<Self> {
        let (mut own, theirs) = net::UnixStream::pair()?;
        // That is this very program, even if its file has been replaced.
        let mut child = Command::new("/proc/self/exe")
            .arg0(loader::NAME)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .spawn()
            .context("cannot start the firewall's process")?;
        let waiter = thread::Builder::new().spawn(move || match child.wait() {
            Ok(status) if !status.success() => {
                tracing::error!(%status, "the firewall's process ended; reload to start it again");
            }
            _ => {}
        })?;
        let debug = tracing::enabled!(tracing::Level::DEBUG);
        message::send(&mut own, &Setup { files, debug })?;
        let loaded: Loaded =
            message::receive(&mut own).context("ModSecurity crashed on the rules")?;
        loaded.map_err(Error::msg)?;
        Ok(Self {
            loader: own,
            waiter,
            idle: Mutex::default(),
        })
    }

    pub(super) fn is_running(&self) -> bool {
        !self.waiter.is_finished()
    }

    pub(super) async fn inspect(&self, subject: &Subject, body: &[u8]) -> Verdict {
        // An inspector ends itself before this, unless it has been stopped.
        let answer = timeout(2 * subject.patience(), self.ask(subject, body)).await;
        match answer.map_err(io::Error::from).flatten() {
            Ok(verdict) => verdict,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                // Not 503, since the same request would fare the same.
                Verdict::refuse(
                    StatusCode::BAD_REQUEST,
                    "the inspection went over waf_time_limit or its memory, or crashed",
                )
            }
            Err(error) => Verdict::failure(format_args!("no inspector answered: {error}")),
        }
    }

    async fn ask(&self, subject: &Subject, body: &[u8]) -> io::Result<Verdict> {
        let is_alive =
            |it: &UnixStream| recv(it, &mut [0], RecvFlags::DONTWAIT) == Err(Errno::AGAIN);
        let idle = iter::from_fn(|| lock(&self.idle).pop()).find(is_alive);
        let mut inspector = idle.map_or_else(|| self.fork(), Ok)?;
        let mut head = Vec::new();
        message::send(&mut head, subject)?;
        head.extend(message::length(body));
        inspector.write_all(&head).await?;
        inspector.write_all(body).await?;
        let mut frame = message::buffer(inspector.read_u32().await?)?;
        inspector.read_exact(&mut frame).await?;
        let verdict = message::decode(&frame)?;
        // One that has grown for a large body ends, which gives its memory back.
        if body.len() <= SMALL {
            lock(&self.idle).push(inspector);
        }
        Ok(verdict)
    }

    fn fork(&self) -> io::Result<UnixStream> {
        let (own, theirs) = net::UnixStream::pair()?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (sockets, byte) = ([theirs.as_fd()], [IoSlice::new(&[0])]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&sockets));
        sendmsg(&self.loader, &byte, &mut control, SendFlags::DONTWAIT)?;
        own.set_nonblocking(true)?;
        UnixStream::from_std(own)
    }
}

const SMALL: usize = 64 << 10;
