//! Links: who is on each, and one turn of its requests.

mod changes;
mod channel;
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

pub(crate) use self::channel::{Channel, appraise};
use self::{changes::Pending, tls::Tls};
use crate::{
    Caller, Context, Service,
    account::Account,
    memory::{Lease, Meter},
    require,
    shards::Shards,
    tenant::Tenant,
};

pub(crate) struct Links {
    config: ServerConfig,
    open: Shards<Mutex<Link>>,
    /// The change that the host is storing. It is locked while one is planned.
    pending: Mutex<Option<Pending>>,
    /// The links' part of the [heap](crate::memory).
    capacity: usize,
    bytes: Meter,
    /// The bytes of the links whose peers are not known yet.
    stranger_bytes: Meter,
}

impl Links {
    pub(crate) fn new(
        crypto: &Backend,
        identity: &PrivateKey,
        capacity: usize,
    ) -> Result<Self, Refusal> {
        Ok(Self {
            config: tls::config(crypto, identity)?,
            open: Shards::default(),
            pending: Mutex::new(None),
            capacity,
            bytes: Meter::default(),
            stranger_bytes: Meter::default(),
        })
    }

    pub(crate) fn forget(&self, id: u64) {
        self.open.remove(&id.to_string());
    }

    /// The link with this number, which is opened if it is new.
    fn get(&self, id: u64) -> Result<Arc<Mutex<Link>>, Refusal> {
        let name = id.to_string();
        if let Some(link) = self.open.find(&name) {
            return Ok(link);
        }
        require(self.open.count() < limits::LINKS, Refusal::Busy)?;
        let mut lease = Lease::new(self.capacity, &[&self.bytes, &self.stranger_bytes]);
        // rustls keeps a copy of the handshake's messages.
        lease.resize(2 * CONNECTION + 2 * limits::LINK_HANDSHAKE)?;
        let link = Arc::new(Mutex::new(Link {
            id,
            tls: Tls::new(&self.config)?,
            requests: Buffer::default(),
            received: 0,
            lease,
            seat: None,
        }));
        self.open.insert(&name, link.clone());
        Ok(link)
    }

    /// Runs `f` on an open link and sends the answers that it gives. An error closes the link.
    fn with(
        &self,
        link: Option<&Mutex<Link>>,
        turn: &mut Turn,
        f: impl FnOnce(&mut Link, &mut Turn, &mut Buffer) -> Result<(), Refusal>,
    ) {
        let Some(link) = link else {
            turn.close = true;
            return;
        };
        let mut link = link.lock();
        link.run(turn, f);
        if turn.close {
            turn.more = false;
            self.forget(link.id);
        }
    }
}

impl Service {
    pub(crate) fn status(&self, context: Context<'_>) -> Result<Status, Refusal> {
        let (account, channel) = context
            .account
            .zip(context.channel)
            .ok_or(Refusal::Forbidden)?;
        account.meets_terms(channel, context.time())?;
        let member = account.member();
        Ok(Status {
            tenant: member.tenant.clone(),
            name: member.name.clone(),
            admin: member.role == Role::Admin,
            generation: context.tenant.generation(account),
            protection: self.state()?.protection.get().cloned().unwrap_or_default(),
        })
    }

    /// `now` is the host's word.
    pub(crate) fn turn(&self, now: u64, id: u64, input: &[u8]) -> Result<Turn, Refusal> {
        let state = self.state()?;
        let links = &state.links;
        let (shared, mut turn) = (links.get(id)?, Turn::default());
        links.with(Some(&shared), &mut turn, |link, turn, answers| {
            link.receive(input, turn)?;
            let Some(seat) = &link.seat else {
                return link.authenticate(self, turn);
            };
            seat.check()?;
            if let Some(fleet) = state.fleet.as_ref().filter(|_| !seat.admin) {
                fleet.serves(now)?;
            }
            let time = state.clock.read(now);
            let context = Context {
                caller: Caller::Engine(seat.account.id),
                now: time.now,
                timely: time.trusted,
                tenant: &seat.tenant,
                account: Some(&seat.account),
                channel: Some(&seat.channel),
            };
            let most = if seat.admin {
                1
            } else {
                limits::BATCH_REQUESTS
            };
            let (count, len) = crate::measure(&link.requests, most)?;
            let requests = &link.requests[..len];
            match seat.admin {
                true => self.administer(
                    now,
                    context,
                    Arc::downgrade(&shared),
                    requests,
                    answers,
                    turn,
                ),
                false => self.answer(context, requests, count, answers, Some(turn)),
            }
            link.requests.discard(len);
            let served = turn.events.iter().filter(|event| event.refusal.is_none());
            state.clock.spend(served.count());
            turn.more = count == most;
            // A revocation on another thread may have overtaken this turn.
            seat.check()?;
            link.settle()
        });
        Ok(turn)
    }
}

struct Link {
    id: u64,
    tls: Tls,
    /// Decrypted frames that have not been answered.
    requests: Buffer,
    /// How many bytes the peer has sent.
    received: usize,
    lease: Lease,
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
            turn.close = true;
        }
        if !answers.is_empty() {
            turn.close |= self
                .tls
                .pump(&mut self.requests, &answers, &mut turn.output)
                != Ok(true);
        }
    }

    fn receive(&mut self, input: &[u8], turn: &mut Turn) -> Result<(), Refusal> {
        require(
            input.len() <= limits::LINK_INPUT && self.held() <= limits::FRAME + limits::LINK_INPUT,
            Refusal::TooLarge,
        )?;
        self.received = self.received.saturating_add(input.len());
        self.tls.incoming.extend(input);
        turn.close = !self.tls.pump(&mut self.requests, &[], &mut turn.output)?;
        Ok(())
    }

    fn held(&self) -> usize {
        self.tls.incoming.len() + self.requests.len()
    }

    /// Counts what a member's link keeps until its next turn.
    fn settle(&mut self) -> Result<(), Refusal> {
        self.tls.incoming.shrink();
        self.requests.shrink();
        let claims = self.seat.as_ref().map_or(0, |seat| seat.channel.cost());
        self.lease.resize(CONNECTION + claims + 2 * self.held())
    }

    /// Seats the peer, if its handshake is over. Its requests wait for the next turn, so that the
    /// host knows whose they are.
    fn authenticate(&mut self, service: &Service, turn: &mut Turn) -> Result<(), Refusal> {
        let Some(key) = self.tls.peer() else {
            return require(self.received <= limits::LINK_HANDSHAKE, Refusal::TooLarge);
        };
        let (state, channel) = (service.state()?, self.tls.channel()?);
        let (tenant, account) = state.seat(key).ok_or(Refusal::Unauthorised)?;
        let (id, member) = (account.id, account.member());
        let admin = member.role == Role::Admin;
        turn.peer = Some(Peer {
            id,
            tenant: member.tenant.clone(),
            name: member.name.clone(),
            admin,
        });
        let meters = [&state.links.bytes, &tenant.link_bytes, &account.link_bytes];
        self.lease = Lease::new(state.links.capacity, &meters);
        let others = account.links.fetch_add(1, SeqCst);
        self.seat
            .insert(Seat {
                tenant,
                account,
                channel,
                admin,
            })
            .check()?;
        require(others < limits::MEMBER_LINKS, Refusal::Quota)?;
        self.settle()?;
        turn.events.push(link_event(None));
        turn.more = true;
        Ok(())
    }
}

/// An authenticated member. It counts as one of the member's links until it is dropped.
struct Seat {
    tenant: Arc<Tenant>,
    account: Arc<Account>,
    channel: Channel,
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

/// The heap that an idle link takes.
const CONNECTION: usize = 6 * 1024;
