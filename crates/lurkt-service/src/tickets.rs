//! Resumption PSKs: stored here, named by random tickets, and spent once.

use alloc::vec::Vec;

use lurkt_proto::{
    Block, Refusal, Reply, Suite, Ticket, TicketId, Tickets, admin::Settings, hello::ClientHello,
    limits, ticket_nonce,
};
use ring::digest;
use serde::{Deserialize, Serialize};

use crate::{
    Caller, Context, Service,
    keys::Key,
    require,
    schedule::{Master, Secret},
    stateless::TicketKeys,
    store::Store,
};

pub(crate) struct TicketStore {
    psks: Store<Psk>,
    /// Present if tickets are stateless. Incomplete tickets never are.
    keys: Option<TicketKeys>,
    /// In seconds.
    lifetime: u32,
}

/// What a ticket stands for.
#[derive(Clone)]
pub(crate) struct Psk {
    /// The PSK, or the master secret while the ticket is incomplete.
    pub(crate) secret: Block,
    pub(crate) scope: Scope,
    /// The suite, while the ticket waits for the hash of the client's flight.
    incomplete: Option<Suite>,
}

impl Psk {
    pub(crate) fn complete(secret: Block, scope: Scope) -> Self {
        Self {
            secret,
            scope,
            incomplete: None,
        }
    }

    /// Whether its handshake asked for a client certificate, which ties it to one Engine.
    pub(crate) fn personal(&self) -> bool {
        self.scope.personal
    }
}

/// Where a PSK may be used: one key, suite and server name, and perhaps one Engine.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Scope {
    hash: [u8; 20],
    personal: bool,
}

impl Scope {
    pub(crate) fn new(
        key: &Key,
        suite: Suite,
        client: &ClientHello<'_>,
        holder: Option<Caller>,
    ) -> Self {
        let (tag, engine) = match holder {
            None => (0, 0),
            Some(Caller::Local) => (1, 0),
            Some(Caller::Engine(id)) => (2, id),
        };
        let mut input = digest::Context::new(&digest::SHA256);
        input.update(&key.fingerprint);
        input.update(&[suite as u8, tag]);
        input.update(&engine.to_be_bytes());
        input.update(&client.server_name.to_ascii_lowercase());
        let mut hash = [0; 20];
        hash.copy_from_slice(&input.finish().as_ref()[..20]);
        let personal = holder.is_some();
        Self { hash, personal }
    }
}

/// The tickets that a handshake is to issue.
pub(crate) struct Issue {
    pub(crate) count: u8,
    pub(crate) suite: Suite,
    pub(crate) scope: Scope,
    /// Whether the client's flight may hold a certificate, which the Service cannot foresee.
    pub(crate) incomplete: bool,
}

impl TicketStore {
    pub(crate) fn new(settings: Settings) -> Self {
        Self {
            psks: Store::new(settings.ticket_capacity as usize),
            keys: settings.stateless_tickets.then(TicketKeys::default),
            lifetime: settings.ticket_lifetime.min(limits::TICKET_LIFETIME),
        }
    }

    /// The PSK behind a ticket that is known, complete, unspent and unexpired.
    pub(crate) fn find(&self, service: &Service, context: Context, ticket: &[u8]) -> Option<Psk> {
        let psk = match ticket.try_into() {
            _ if !context.timely => None,
            Ok(id) => self.psks.with(TicketId(id), context.now, |psk| psk.clone()),
            Err(_) => self.keys.as_ref()?.open(service, context, ticket),
        };
        psk.filter(|psk| psk.incomplete.is_none())
    }

    /// Spends a ticket that has been found. Of two callers with a stored one, one gets `true`.
    pub(crate) fn spend(&self, ticket: &[u8], now: u64) -> bool {
        let stored = ticket.try_into().ok();
        stored.is_none_or(|id| self.psks.take(TicketId(id), now, |_| ()).is_some())
    }
}

impl Service {
    pub(crate) fn issue(
        &self,
        context: Context,
        issue: Issue,
        mut master: Master,
    ) -> Result<Tickets, Refusal> {
        let TicketStore {
            psks,
            keys,
            lifetime,
        } = &self.tickets;
        let keys = keys.as_ref().filter(|_| !issue.incomplete);
        if issue.count == 0 || !context.timely || !(keys.is_some() || psks.has_room()) {
            return Ok(Tickets::default());
        }
        let mut ids = [[0; 16]; limits::TICKETS as usize];
        let ids = ids.get_mut(..issue.count.into()).ok_or(Refusal::TooLarge)?;
        self.crypto.random(ids.as_flattened_mut())?;
        let resumption = (!issue.incomplete).then(|| master.resumption());
        let millis = u64::from(*lifetime) * 1000;
        let issued = ids
            .iter()
            .map(|id| {
                let psk = Psk {
                    secret: match &resumption {
                        Some(resumption) => resumption.psk(&ticket_nonce(id)),
                        None => master.bytes.clone(),
                    },
                    scope: issue.scope,
                    incomplete: issue.incomplete.then_some(issue.suite),
                };
                if let Some(keys) = keys {
                    return keys
                        .seal(self, context, *id, &psk, millis)
                        .map(Ticket::from);
                }
                psks.insert(TicketId(*id), psk, context.now, millis);
                Ok(Ticket::from(id.to_vec()))
            })
            .collect::<Result<Vec<_>, _>>()?;
        Ok(Tickets {
            issued,
            lifetime: *lifetime,
            incomplete: issue.incomplete,
        })
    }

    /// Turns the master secret behind each incomplete ticket into its PSK.
    ///
    /// Only the issuing Engine knows these ids until it has sent this request. A false `hash`
    /// gives it a PSK that nobody shares.
    pub(crate) fn complete(
        &self,
        context: Context,
        tickets: &[TicketId],
        hash: &[u8],
    ) -> Result<Reply, Refusal> {
        require(tickets.len() <= limits::TICKETS.into(), Refusal::TooLarge)?;
        for id in tickets {
            self.tickets.psks.with(*id, context.now, |psk| {
                if let Some(suite) = psk.incomplete.take() {
                    let resumption = Secret::new(suite, &psk.secret).resumption(hash);
                    psk.secret = resumption.psk(&ticket_nonce(&id.0));
                }
            });
        }
        Ok(Reply::Done)
    }

    pub(crate) fn random_id(&self) -> Result<TicketId, Refusal> {
        let mut id = TicketId([0; 16]);
        self.crypto.random(&mut id.0).map(|()| id)
    }
}
