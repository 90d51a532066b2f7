//! The transcript hash, through which the Engine sees each handshake message.

use lurkt_proto::Suite;
use rustls::{
    HandshakeType,
    crypto::hash::{Context, Hash, HashAlgorithm, Output},
};

use super::{PLACEHOLDER, tickets};
use crate::pass;

pub(super) struct HashHook {
    pub(super) base: &'static dyn Hash,
    /// `None` in TLS 1.2.
    pub(super) suite: Option<Suite>,
}

impl Hash for HashHook {
    fn start(&self) -> Box<dyn Context> {
        let hash = match pass::with(|pass| pass.is_scout()) {
            Some(true) => Box::new(NoHash(self.output_len())),
            _ => self.base.start(),
        };
        Box::new(Transcript {
            hash,
            suite: self.suite,
            retried: None,
            recording: true,
            replaced: false,
        })
    }

    fn hash(&self, data: &[u8]) -> Output {
        self.base.hash(data)
    }

    fn output_len(&self) -> usize {
        self.base.output_len()
    }

    fn algorithm(&self) -> HashAlgorithm {
        self.base.algorithm()
    }
}

/// Lives as long as rustls's handshake does, and clears the thread's state when that ends.
struct Transcript {
    hash: Box<dyn Context>,
    suite: Option<Suite>,
    /// The first ClientHello, between a HelloRetryRequest and the second.
    retried: Option<pass::Retry>,
    /// Until the end of the server's first flight.
    recording: bool,
    /// Whether another transcript has taken over, at a HelloRetryRequest.
    replaced: bool,
}

impl Context for Transcript {
    fn update(&mut self, message: &[u8]) {
        self.hash.update(message);
        if self.recording {
            pass::with(|pass| pass.record(self.suite, message, &mut self.retried));
        }
        match message.first().copied().map(HandshakeType::from) {
            Some(HandshakeType::MessageHash) => pass::end_plain(),
            Some(HandshakeType::ServerHelloDone) if self.recording => {
                self.recording = false;
                pass::end_plain();
            }
            // Tickets follow the client's Finished, and TLS 1.2 gets none.
            Some(HandshakeType::Finished) if self.suite.is_none() => tickets::begin(None),
            Some(HandshakeType::Finished) => self.recording = false,
            _ => {}
        }
    }

    fn fork_finish(&self) -> Output {
        self.hash.fork_finish()
    }

    fn fork(&self) -> Box<dyn Context> {
        self.hash.fork()
    }

    fn finish(mut self: Box<Self>) -> Output {
        self.replaced = true;
        self.hash.fork_finish()
    }
}

impl Drop for Transcript {
    fn drop(&mut self) {
        if !self.replaced {
            pass::end_plain();
            tickets::end();
        }
    }
}

/// A scout's hash, which nobody reads.
struct NoHash(usize);

impl Context for NoHash {
    fn update(&mut self, _: &[u8]) {}

    fn fork_finish(&self) -> Output {
        Output::new(&PLACEHOLDER[..self.0])
    }

    fn fork(&self) -> Box<dyn Context> {
        Box::new(Self(self.0))
    }

    fn finish(self: Box<Self>) -> Output {
        self.fork_finish()
    }
}
