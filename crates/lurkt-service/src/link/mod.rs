//! Links: who is on each, and one turn of its requests.

mod changes;
mod tls;

use alloc::{
    string::{String, ToString},
    sync::Arc,
};
use core::sync::atomic::Ordering::SeqCst;

use lurkt_crypto::{Backend, PrivateKey};
use lurkt_proto::{
    Answer, Buffer, Refusal, frame, limits,
    link::{Role, Status},
    operate::{Action, Event, Peer, Turn},
};
use rustls::ServerConfig;
use spin::Mutex;

use self::{changes::Pending, tls::Tls};
use crate::{
    Caller, Context, Service, require,
    shards::Shards,
    tenant::{Account, Tenant},
};

pub(crate) struct Links {
    config: Arc<ServerConfig>,
    open: Shards<Mutex<Link>>,
    /// The change that the host is storing. It is locked while one is planned.
    pending: Mutex<Option<Pending>>,
}

impl Links {
    pub(crate) fn new(crypto: &Backend, identity: &PrivateKey) -> Result<Self, Refusal> {
        Ok(Self {
            config: tls::config(crypto, identity)?,
            open: Shards::default(),
            pending: Mutex::new(None),
        })
    }

    pub(crate) fn forget(&self, id: u64) {
        self.open.remove(&id.to_string());
    }

    /// Runs `f` on an open link and sends the answers that it gives. An error closes the link.
    fn with(
        &self,
        id: u64,
        turn: &mut Turn,
        f: impl FnOnce(&mut Link, &mut Turn, &mut Buffer) -> Result<(), Refusal>,
    ) {
        let link = self.open.find(&id.to_string());
        match link.as_ref().and_then(|link| link.try_lock()) {
            Some(mut link) => link.run(turn, f),
            None => turn.close = true,
        }
        if turn.close {
            self.forget(id);
        }
    }
}

impl Service {
    pub(crate) fn status(&self, context: Context<'_>) -> Result<Status, Refusal> {
        let member = context.account.ok_or(Refusal::Forbidden)?.member();
        Ok(Status {
            tenant: member.tenant,
            name: member.name,
            admin: member.role == Role::Admin,
            generation: context.tenant.generation(),
            protection: self.state()?.protection.get().cloned().unwrap_or_default(),
        })
    }

    pub(crate) fn turn(&self, now: u64, id: u64, input: &[u8]) -> Result<Turn, Refusal> {
        let links = &self.state()?.links;
        if links.open.find(&id.to_string()).is_none() {
            require(links.open.count() < limits::LINKS, Refusal::Busy)?;
            let link = Link {
                tls: Tls::new(links.config.clone())?,
                requests: Buffer::default(),
                seat: None,
            };
            links
                .open
                .insert(&id.to_string(), Arc::new(Mutex::new(link)));
        }
        let mut turn = Turn::default();
        links.with(id, &mut turn, |link, turn, answers| {
            link.receive(input, turn)?;
            let Some(seat) = &link.seat else {
                return link.authenticate(self, turn);
            };
            seat.check()?;
            let context = Context {
                caller: Caller::Engine(seat.account.id),
                now,
                tenant: &seat.tenant,
                account: Some(&seat.account),
            };
            let most = if seat.admin {
                1
            } else {
                limits::BATCH_REQUESTS
            };
            let (count, len) = crate::measure(&link.requests, most)?;
            let requests = &link.requests[..len];
            match seat.admin {
                true => self.administer(context, id, requests, answers, turn),
                false => self.answer(context, requests, count, answers, Some(&mut turn.events)),
            }
            link.requests.discard(len);
            turn.more = count == most;
            // A revocation on another thread may have overtaken this turn.
            seat.check()
        });
        Ok(turn)
    }
}

struct Link {
    tls: Tls,
    /// Decrypted frames that have not been answered.
    requests: Buffer,
    seat: Option<Seat>,
}

impl Link {
    fn run(
        &mut self,
        turn: &mut Turn,
        f: impl FnOnce(&mut Self, &mut Turn, &mut Buffer) -> Result<(), Refusal>,
    ) {
        let mut answers = Buffer::default();
        if let Err(refusal) = f(self, turn, &mut answers) {
            answers.clear();
            frame::write(&mut answers, 0, &Answer::Err(refusal));
            turn.events.push(link_event(Some(refusal)));
            (turn.close, turn.more) = (true, false);
        }
        if !answers.is_empty() {
            turn.close |= self
                .tls
                .pump(&mut self.requests, &answers, &mut turn.output)
                != Ok(true);
        }
    }

    fn receive(&mut self, input: &[u8], turn: &mut Turn) -> Result<(), Refusal> {
        let room = limits::LINK_INPUT
            + if self.seat.is_some() {
                limits::FRAME + limits::LINK_INPUT
            } else {
                0
            };
        require(
            self.tls.incoming.len() + self.requests.len() + input.len() <= room,
            Refusal::TooLarge,
        )?;
        self.tls.incoming.extend(input);
        turn.close = !self.tls.pump(&mut self.requests, &[], &mut turn.output)?;
        Ok(())
    }

    /// Seats the peer, if its handshake is over. Its requests wait for the next turn, so that the
    /// host knows whose they are.
    fn authenticate(&mut self, service: &Service, turn: &mut Turn) -> Result<(), Refusal> {
        let Some(key) = self.tls.peer() else {
            return Ok(());
        };
        let (tenant, account) = service.state()?.seat(key).ok_or(Refusal::Unauthorised)?;
        let (id, member) = (account.id, account.member());
        let admin = member.role == Role::Admin;
        turn.peer = Some(Peer {
            id,
            tenant: member.tenant,
            name: member.name,
            admin,
        });
        let others = account.links.fetch_add(1, SeqCst);
        self.seat
            .insert(Seat {
                tenant,
                account,
                admin,
            })
            .check()?;
        require(others < limits::MEMBER_LINKS, Refusal::Quota)?;
        turn.events.push(link_event(None));
        turn.more = true;
        Ok(())
    }
}

/// An authenticated member. It counts as one of the member's links until it is dropped.
struct Seat {
    tenant: Arc<Tenant>,
    account: Arc<Account>,
    admin: bool,
}

impl Seat {
    fn check(&self) -> Result<(), Refusal> {
        require(!self.account.revoked(), Refusal::Unauthorised)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.account.links.fetch_sub(1, SeqCst);
    }
}

fn link_event(refusal: Option<Refusal>) -> Event {
    Event {
        action: Action::Link,
        subject: String::new(),
        refusal,
    }
}
