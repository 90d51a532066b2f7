//! Handshakes in two halves, for an Engine behind a plain `ServerConfig`.
//!
//! Such an Engine must have the key share before it learns its flight, and must know whether a
//! ticket is good before it sees the ClientHello. The checks are those of a one-call handshake.

use alloc::boxed::Box;

use lurkt_proto::{
    Block, Exchange, Flight, Hello, Opening, Refusal, Reply, Suite, TicketId, hello::ClientHello,
    limits,
};
use ring::digest;

use crate::{
    Context, Service,
    batch::Progress,
    flight::CheckedFlight,
    handshake::{ExpectAgreement, ExpectFlight},
    require,
    schedule::{Early, block},
    store::Store,
    tickets::Psk,
};

/// What waits between the calls of one handshake.
pub(crate) struct Staged {
    claims: Store<Psk>,
    /// With the hash of the ClientHello.
    opened: Store<Option<Box<(ExpectFlight, Block)>>>,
}

impl Staged {
    pub(crate) fn new() -> Self {
        Self {
            claims: Store::new(CAPACITY),
            opened: Store::new(CAPACITY),
        }
    }
}

impl Service {
    /// Spends a ticket and keeps its PSK under a new name, so that no other handshake can take it.
    pub(crate) fn claim(&self, context: Context, ticket: &[u8]) -> Result<Reply, Refusal> {
        // The tickets of a Service with links are its tenants', not its host's.
        require(!self.state.is_completed(), Refusal::Forbidden)?;
        let claim = self.random_id()?;
        let psk = self.tickets.find(self, context, ticket);
        // A stateless ticket cannot be spent, so its binder would be good for others too.
        let psk = psk.filter(|_| {
            ticket.len() == size_of::<TicketId>() && self.tickets.spend(ticket, context.now)
        });
        Ok(Reply::Claimed(psk.map(|psk| {
            self.staged.claims.insert(claim, psk, context.now, LIFETIME);
            claim
        })))
    }

    /// The binder is of use only with the claim, as its ticket is spent.
    pub(crate) fn binder(
        &self,
        context: Context,
        claim: TicketId,
        suite: Suite,
        hash: &[u8],
    ) -> Result<Reply, Refusal> {
        let psk = self
            .staged
            .claims
            .with(claim, context.now, |psk| psk.clone());
        let early = Early::new(suite, &psk.ok_or(Refusal::BadHandle)?.secret);
        Ok(Reply::Binder(early.binder(hash)))
    }

    pub(crate) fn open<'a>(
        &self,
        context: Context,
        hello: Hello<'a>,
        exchange: Exchange<'_>,
        resume: Option<(u16, TicketId)>,
    ) -> Result<Progress<'a>, Refusal> {
        let mut state = ExpectAgreement::new(context, hello, exchange)?;
        if let Some((index, claim)) = resume {
            state.check_psk_offer(index)?;
            let psk = self
                .staged
                .claims
                .take(claim, context.now, |psk| psk.clone());
            let psk = psk.ok_or(Refusal::BadHandle)?;
            state.resumption = Some(
                state
                    .verify_psk(context, index, &psk)?
                    .ok_or(Refusal::BadHandle)?,
            );
        }
        state.exchange(self, context, exchange)
    }

    /// Keeps an opened handshake for [`Self::close`].
    pub(crate) fn stage<'a>(
        &self,
        context: Context,
        client: &ClientHello<'_>,
        state: ExpectFlight,
        opening: Opening,
    ) -> Result<Progress<'a>, Refusal> {
        let handle = self.random_id()?;
        let entry = Some(Box::new((state, fingerprint(client.bytes))));
        self.staged
            .opened
            .insert(handle, entry, context.now, LIFETIME);
        Ok(Progress::Done(Reply::Opened(opening, handle)))
    }

    pub(crate) fn close<'a>(
        &self,
        context: Context,
        handle: TicketId,
        hello: &[u8],
        flight: Flight<'_>,
        tickets: u8,
    ) -> Result<Progress<'a>, Refusal> {
        let entry = self
            .staged
            .opened
            .take(handle, context.now, Option::take)
            .flatten();
        // A copy, so that the original is wiped where it lies.
        let (state, opened_for) = entry.as_deref().cloned().ok_or(Refusal::BadHandle)?;
        require(*opened_for == *fingerprint(hello), Refusal::BadHandle)?;
        require(tickets <= limits::TICKETS, Refusal::TooLarge)?;
        let client = ClientHello::parse(hello)?;
        let flight = match state.resumed {
            true => CheckedFlight::resumed(flight, &client)?,
            false => CheckedFlight::full(flight, &client, &state.key)?,
        };
        state.flight(self, context, &client, flight, tickets, None)
    }
}

fn fingerprint(hello: &[u8]) -> Block {
    block(digest::digest(&digest::SHA256, hello))
}

/// An entry waits only while one of the Engine's threads is between two calls.
const CAPACITY: usize = 2048;
const LIFETIME: u64 = 10_000;

#[cfg(test)]
mod tests {
    use super::*;

    /// Consecutive handles fill every set evenly, which random ones do not.
    #[test]
    fn a_handshake_past_the_capacity_evicts_the_oldest_of_its_set() {
        let opened = Staged::new().opened;
        let handle = |number: u128| TicketId(number.to_le_bytes());
        let is_kept = |number| opened.with(handle(number), 0, |_| ()).is_some();
        (0..2048).for_each(|number| opened.insert(handle(number), None, 0, LIFETIME));
        assert!((0..2048).all(is_kept));
        opened.insert(handle(2048), None, 0, LIFETIME);
        assert!(!is_kept(0) && (1..=2048).all(is_kept));
    }
}
