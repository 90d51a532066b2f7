//! The ticketer: the Service's tickets, or for a keyless key the user's own resumption.

use std::{cell::RefCell, sync::Arc};

use lurkt_proto::{KeyInfo, Mode, Tickets, ticket_nonce};
use rustls::server::ProducesTickets;

use crate::{
    engine::Shared,
    pass::{self, Role, Scout, Ticket},
};

#[derive(Debug)]
pub(crate) struct TicketHook(pub(crate) Arc<Shared>);

impl ProducesTickets for TicketHook {
    fn enabled(&self) -> bool {
        true
    }

    fn lifetime(&self) -> u32 {
        match issuing(|issuing| Some(issuing.as_ref()?.1.lifetime)) {
            Some(lifetime) => lifetime.unwrap_or(0),
            None if self.0.ticketer.enabled() => self.0.ticketer.lifetime(),
            None => STORED_LIFETIME,
        }
    }

    fn encrypt(&self, session: &[u8]) -> Option<Vec<u8>> {
        let held = issuing(|issuing| {
            let (key, tickets) = issuing.as_mut()?;
            self.0.sealer.seal(key, &tickets.issued.pop()?, session)
        });
        held.unwrap_or_else(|| self.keep_locally(session))
    }

    fn decrypt(&self, identity: &[u8]) -> Option<Vec<u8>> {
        let (index, looks_up, keyless) = pass::with(|pass| {
            let index = pass.notes.identities;
            pass.notes.identities = index.saturating_add(1);
            let looks_up = matches!(
                pass.role,
                Role::Scout(Scout::Resumed { .. }) | Role::Plain(_)
            );
            let looks_up = looks_up && pass.is_tls13;
            (index, looks_up, pass.notes.mode() == Some(Mode::Keyless))
        })?;
        if looks_up {
            let ticket = match keyless {
                true => self.find_locally(index, identity)?,
                false => pass::with(|pass| pass.open_ticket(&self.0, index, identity))??,
            };
            pass::with(|pass| pass.notes.ticket = Some(ticket));
        }
        pass::with(|pass| {
            let ticket = pass
                .notes
                .ticket
                .as_ref()
                .filter(|ticket| ticket.index == index)?;
            Some(ticket.session.to_vec())
        })?
    }
}

impl TicketHook {
    /// Does what rustls does with the user's ticketer or session store.
    fn keep_locally(&self, session: &[u8]) -> Option<Vec<u8>> {
        if self.0.ticketer.enabled() {
            return self.0.ticketer.encrypt(session);
        }
        let mut id = vec![0; 32];
        self.0.random.fill(&mut id).ok()?;
        self.0
            .sessions
            .put(id.clone(), session.to_vec())
            .then_some(id)
    }

    fn find_locally(&self, index: u16, identity: &[u8]) -> Option<Ticket> {
        let session = match self.0.ticketer.enabled() {
            true => self.0.ticketer.decrypt(identity)?,
            false => self.0.sessions.take(identity)?,
        };
        Some(Ticket {
            index,
            bytes: Vec::new(),
            session: session[..].into(),
        })
    }
}

/// The key and tickets of a handshake whose PSKs the Engine does not have; `None` if it failed.
type Issuing = Option<(Arc<KeyInfo>, Tickets)>;

thread_local! {
    /// Set from "res master" until rustls drops the transcript, later in the same call stack.
    static ISSUING: RefCell<Option<Issuing>> = const { RefCell::new(None) };
}

pub(super) fn begin(issuing: Issuing) {
    let _ = ISSUING.try_with(|slot| slot.replace(Some(issuing)));
}

pub(super) fn end() {
    let _ = ISSUING.try_with(RefCell::take);
}

/// The nonce of the ticket that rustls is about to issue.
pub(super) fn next_nonce() -> Option<[u8; 32]> {
    issuing(|issuing| Some(ticket_nonce(issuing.as_ref()?.1.issued.last()?)))?
}

fn issuing<R>(f: impl FnOnce(&mut Issuing) -> R) -> Option<R> {
    ISSUING
        .try_with(|slot| slot.borrow_mut().as_mut().map(f))
        .ok()?
}

/// What rustls tells clients of tickets that it keeps in a session store.
const STORED_LIFETIME: u32 = 24 * 60 * 60;
