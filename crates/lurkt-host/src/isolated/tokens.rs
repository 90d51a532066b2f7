//! Sockets on which the child asks the parent for its tokens' signatures.
//!
//! A module needs files and sockets, which the child has given up. The child cannot make sockets
//! either, so the parent sends each new child one for every call that it can be working on.

use std::{
    io::{self, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    sync::{Condvar, Mutex, PoisonError},
    thread,
};

use lurkt_proto::{Buffer, Refusal, frame, limits};
use serde::{Serialize, de::DeserializeOwned};

use super::lane;
use crate::{
    lock,
    tokens::{
        Tokens,
        signer::{Ask, Outcome, Question},
    },
};

/// Sends `count` sockets and a byte without one. Each socket's thread ends when the child does.
pub(super) fn offer(mut setup: &UnixStream, tokens: &Tokens, count: usize) -> io::Result<()> {
    for _ in 0..count {
        let (line, tokens) = (Line::new(lane::send_waiting(setup)?), tokens.clone());
        let thread = thread::Builder::new().name("lurkt-tokens".into());
        thread.spawn(move || answer(line, &tokens))?;
    }
    setup.write_all(&[0])
}

fn answer(mut line: Line, tokens: &Tokens) -> io::Result<()> {
    loop {
        let outcome = tokens.ask(line.receive()?);
        line.send(&outcome)?;
    }
}

/// The child's way to the tokens.
pub(super) struct Parent {
    idle: Mutex<Vec<Line>>,
    returned: Condvar,
}

impl Parent {
    /// Takes what [`offer`] has sent. A parent without tokens sends no socket.
    pub(super) fn accept(setup: impl AsFd) -> io::Result<Option<Self>> {
        let mut lines = Vec::new();
        while let Some(socket) = lane::receive(&setup)?.flatten() {
            lines.push(Line::new(socket));
        }
        Ok((!lines.is_empty()).then(|| Self {
            idle: Mutex::new(lines),
            returned: Condvar::new(),
        }))
    }
}

impl Ask for Parent {
    /// The parent bounds each wait for a token, so this needs no limit of its own.
    fn ask(&self, question: Question) -> Outcome {
        let idle = (self.returned).wait_while(lock(&self.idle), |idle| idle.is_empty());
        let line = idle.unwrap_or_else(PoisonError::into_inner).pop();
        let mut line = line.ok_or(Refusal::Internal)?;
        let outcome = line.send(&question).and_then(|()| line.receive());
        lock(&self.idle).push(line);
        self.returned.notify_one();
        outcome.unwrap_or(Err(Refusal::Token))
    }
}

/// A socket that carries one value at a time.
struct Line {
    socket: UnixStream,
    reader: lane::Reader,
}

impl Line {
    fn new(socket: UnixStream) -> Self {
        // A question holds little more than part of one request.
        let reader = lane::Reader::new(2 * limits::BATCH_BYTES);
        Self { socket, reader }
    }

    fn send(&self, value: &impl Serialize) -> io::Result<()> {
        let mut bytes = Buffer::default();
        frame::encode(&mut bytes, value);
        lane::write(&self.socket, &bytes)
    }

    fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut bytes = Buffer::default();
        self.reader.read(&mut self.socket, &mut bytes)?;
        frame::decode(&bytes).map_err(io::Error::other)
    }
}
