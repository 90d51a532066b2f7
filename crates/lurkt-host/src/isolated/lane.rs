//! A lane: a Unix socket on which one batch goes and its answers come back, each after its length.

use std::{
    io::{self, IoSlice, IoSliceMut, Read},
    mem::MaybeUninit,
    os::{fd::AsFd, unix::net::UnixStream},
    time::Duration,
};

use lurkt_proto::{Buffer, CallError};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use super::supervisor::Supervisor;
use crate::queue::TIMEOUT;

/// The parent's end of a lane for blocking calls.
pub(super) struct Lane {
    socket: UnixStream,
    reader: Reader,
}

impl Lane {
    pub(super) fn open(supervisor: &Supervisor, timeout: Duration) -> Result<Self, CallError> {
        let socket = supervisor.open_lane()?;
        socket.set_read_timeout(Some(timeout)).map_err(lost)?;
        socket.set_write_timeout(Some(timeout)).map_err(lost)?;
        let reader = Reader::new(MAX_ANSWERS);
        Ok(Self { socket, reader })
    }

    pub(super) fn exchange(&mut self, input: &[u8], output: &mut Buffer) -> Result<(), CallError> {
        write(&self.socket, input)
            .and_then(|()| self.reader.read(&mut self.socket, output))
            .map_err(lost)
    }
}

/// Sends a batch on the first of `idle` whose child is alive, or else on a new lane, and waits.
pub(super) fn exchange(
    supervisor: &Supervisor,
    mut idle: impl Iterator<Item = Lane>,
    input: &[u8],
    output: &mut Buffer,
) -> Result<Lane, CallError> {
    if let Some(mut lane) = idle.find(|lane| write(&lane.socket, input).is_ok()) {
        lane.reader.read(&mut lane.socket, output).map_err(lost)?;
        return Ok(lane);
    }
    let mut lane = Lane::open(supervisor, TIMEOUT)?;
    lane.exchange(input, output).map(|()| lane)
}

/// The error of a call whose lane failed.
pub(super) fn lost(error: io::Error) -> CallError {
    match error.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => CallError::Timeout,
        _ => CallError::Unavailable(format!("its process was lost: {error}")),
    }
}

/// Writes a batch, in one system call if the socket has room.
pub(super) fn write(socket: &UnixStream, batch: &[u8]) -> io::Result<()> {
    let mut sent = 0;
    while !write_more(socket, batch, &mut sent)? {}
    Ok(())
}

/// Writes on from the `sent` bytes of a batch and its length, and says whether that was all.
pub(super) fn write_more(socket: impl AsFd, batch: &[u8], sent: &mut usize) -> io::Result<bool> {
    let header = u32::try_from(batch.len()).unwrap_or(u32::MAX).to_be_bytes();
    let mut parts = &mut [IoSlice::new(&header), IoSlice::new(batch)][..];
    IoSlice::advance_slices(&mut parts, *sent);
    // Without the flag, a child's death would kill a program that does not ignore SIGPIPE.
    let send = || {
        rustix::net::sendmsg(
            &socket,
            parts,
            &mut SendAncillaryBuffer::default(),
            SendFlags::NOSIGNAL,
        )
    };
    *sent += rustix::io::retry_on_intr(send)?;
    Ok(*sent == header.len() + batch.len())
}

/// Reads batches, in one system call if they are of usual size, and wipes what it has passed on.
pub(super) struct Reader {
    chunk: Buffer,
    limit: usize,
}

impl Reader {
    pub(super) fn new(limit: usize) -> Self {
        let mut chunk = Buffer::default();
        chunk.grow(64 * 1024);
        Self { chunk, limit }
    }

    /// Reads one batch into `batch`, which must be empty.
    pub(super) fn read(&mut self, socket: &mut UnixStream, batch: &mut Buffer) -> io::Result<()> {
        loop {
            match socket.read(self.space()) {
                Ok(len) if self.filled(len, batch)? => return Ok(()),
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
    }

    /// Where to read to.
    pub(super) fn space(&mut self) -> &mut [u8] {
        &mut self.chunk
    }

    /// Moves `len` bytes from [`Self::space`] to `batch`, and says whether the batch is whole.
    pub(super) fn filled(&mut self, len: usize, batch: &mut Buffer) -> io::Result<bool> {
        if len == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        batch.extend(&self.chunk[..len]);
        self.chunk[..len].fill(0);
        let Some((header, body)) = batch.split_first_chunk() else {
            return Ok(false);
        };
        let expected = u32::from_be_bytes(*header) as usize;
        if expected > self.limit || body.len() > expected {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let whole = body.len() == expected;
        if whole {
            batch.discard(4);
        }
        Ok(whole)
    }
}

/// Hands the far end of a new lane to the child, which need not be running yet.
pub(super) fn send(control: &UnixStream) -> io::Result<UnixStream> {
    send_with(control, SendFlags::DONTWAIT)
}

/// As [`send`], but waits for room on the socket.
pub(super) fn send_waiting(setup: &UnixStream) -> io::Result<UnixStream> {
    send_with(setup, SendFlags::empty())
}

fn send_with(control: &UnixStream, flags: SendFlags) -> io::Result<UnixStream> {
    let (near, far) = UnixStream::pair()?;
    let descriptors = [far.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    ancillary.push(SendAncillaryMessage::ScmRights(&descriptors));
    let flags = flags | SendFlags::NOSIGNAL;
    rustix::net::sendmsg(control, &[IoSlice::new(&[0])], &mut ancillary, flags)?;
    Ok(near)
}

/// Waits for a lane: `None` once the parent is gone, `Some(None)` if a message brought none.
pub(super) fn receive(control: &impl AsFd) -> io::Result<Option<Option<UnixStream>>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let received = rustix::io::retry_on_intr(|| {
        rustix::net::recvmsg(
            control,
            &mut [IoSliceMut::new(&mut [0])],
            &mut ancillary,
            RecvFlags::empty(),
        )
    })?;
    let lane = ancillary.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok((received.bytes > 0).then(|| lane.map(UnixStream::from)))
}

/// The parent trusts the child, so this only has to hold any list of keys.
pub(super) const MAX_ANSWERS: usize = u32::MAX as usize;
