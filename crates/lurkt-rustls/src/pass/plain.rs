//! The calls of a plain config: two for a full handshake, and two more to resume.

use std::sync::{Arc, Weak};

use lurkt_proto::{Block, CallError, Mode, Nonce, Reply, Request, Suite, TicketId};

use super::{Answers, Notes};
use crate::{AcceptError, engine::Shared};

pub(crate) struct Plain {
    /// Weak, because a failed pass may stay on its thread and must not keep the Service running.
    shared: Weak<Shared>,
    pub(super) answers: Answers,
    pub(super) nonce: Option<Nonce>,
    claim: Option<TicketId>,
    /// The identity whose binder rustls has checked, and the claim on it.
    resume: Option<(u16, TicketId)>,
    handle: Option<TicketId>,
}

impl Plain {
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        Self {
            shared: Arc::downgrade(shared),
            answers: Answers::default(),
            nonce: None,
            claim: None,
            resume: None,
            handle: None,
        }
    }

    pub(super) fn shared(&self) -> Result<Arc<Shared>, CallError> {
        let gone = || CallError::Unavailable("its config was dropped".into());
        self.shared.upgrade().ok_or_else(gone)
    }

    /// Whether the Service has set the ticket's PSK aside for this handshake.
    pub(super) fn claim(&mut self, ticket: &[u8]) -> bool {
        self.claim = match self.call(&Request::Claim(ticket)) {
            Ok(Reply::Claimed(claim)) => claim,
            _ => None,
        };
        self.claim.is_some()
    }

    pub(super) fn binder(&mut self, index: u16, suite: Suite, hash: &[u8]) -> Option<Block> {
        let (claim, hash) = (self.claim.take()?, Block::new(hash)?);
        self.resume = Some((index, claim));
        match self.call(&Request::Binder { claim, suite, hash }) {
            Ok(Reply::Binder(binder)) => Some(binder),
            _ => None,
        }
    }

    /// Gets the key share and the handshake secrets. A keyless key needs neither.
    pub(super) fn open(&mut self, notes: &Notes) -> Result<(), AcceptError> {
        if notes.mode() == Some(Mode::Keyless) {
            return Ok(());
        }
        let request = Request::Open {
            hello: notes.hello(self.take_nonce()?)?,
            exchange: notes.exchange(),
            resume: self.resume.filter(|_| notes.offers_psk_dhe()),
        };
        let Reply::Opened(opening, handle) = self.call(&request)? else {
            return Err(CallError::BadReply.into());
        };
        (self.answers.opening, self.handle) = (Some(opening), Some(handle));
        Ok(())
    }

    pub(super) fn is_open(&self) -> bool {
        self.handle.is_some()
    }

    /// Gets the signature and the application secrets, now that the flight is known.
    pub(super) fn close(&mut self, notes: &Notes) -> Result<(), AcceptError> {
        let request = match self.handle.take() {
            Some(handle) => Request::Close {
                handle,
                hello: &notes.hello,
                flight: notes.flight(),
                tickets: self.shared()?.tickets,
            },
            None => notes.request(self.take_nonce()?, None, 0)?,
        };
        match self.call(&request)? {
            Reply::Closed(closing) => self.answers.close(closing),
            Reply::Signed(signature) => self.answers = Answers::signed(signature),
            _ => return Err(CallError::BadReply.into()),
        }
        Ok(())
    }

    /// Wipes the nonce where it lies, which moving it out of the thread's state would not.
    fn take_nonce(&mut self) -> Result<Nonce, AcceptError> {
        let nonce = self.nonce.clone();
        self.nonce = None;
        nonce.ok_or(AcceptError::Mismatch)
    }

    fn call(&self, request: &Request<'_>) -> Result<Reply, CallError> {
        self.shared()?.channel.call(request)
    }
}
