//! One task for each connection, which carries its bytes to and from the Service.

mod change;
mod gate;
mod roster;
#[cfg(test)]
mod tests;

use std::{convert::Infallible, sync::Arc, time::Duration};

use lurkt_evidence::receipt::Signed;
use lurkt_proto::{
    CallError, Refusal, limits,
    operate::{Action, Event, Operate, Peer, Turn},
};
use rustix::net::Shutdown;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

pub(crate) use self::{change::Administration, gate::Gate, roster::Roster};
use self::{
    change::into_turn,
    gate::Route,
    roster::{End, Entry},
};
use crate::{
    audit::{Line, Outcome},
    blocking,
    keeper::Instance,
    metrics::Tally,
    net::{Listener, Origin},
    shared::Shared,
};

/// Takes links until the server stops, and then closes them and waits for their tasks.
pub(crate) async fn serve(shared: Arc<Shared>, listener: Listener) {
    let mut tasks = JoinSet::new();
    while let Some((socket, origin)) = shared.unless_stopped(listener.accept()).await {
        while tasks.try_join_next().is_some() {}
        let link = Link {
            entry: shared.roster.admit(socket, origin),
            route: shared.gate.stranger(origin),
            auth_deadline: Some(Instant::now() + shared.auth_timeout),
            shared: shared.clone(),
            origin,
            peer: None,
            known_to: None,
            input: Vec::with_capacity(limits::LINK_INPUT),
            tally: Tally::default(),
        };
        tasks.spawn(link.run());
        // Lets a link that was pushed out give its descriptor back before the next is taken.
        tokio::task::yield_now().await;
    }
    drop(listener);
    shared.roster.close_all();
    while tasks.join_next().await.is_some() {}
}

struct Link {
    shared: Arc<Shared>,
    entry: Entry,
    origin: Origin,
    route: Route,
    /// Until the peer is known.
    auth_deadline: Option<Instant>,
    peer: Option<Peer>,
    /// The Service, once it has been given a turn of this link.
    known_to: Option<Arc<Instance>>,
    input: Vec<u8>,
    tally: Tally,
}

impl Link {
    async fn run(mut self) {
        let Err(end) = self.carry().await;
        let member = self.peer.as_ref().map(|peer| &peer.name);
        tracing::debug!(origin = %self.origin, member, ?end, "a link ended");
        match (end, &self.peer) {
            (End::Closed, _) => self.linger().await,
            (End::Timeout, None) => self.refuse(Outcome::Timeout),
            (End::Crowded, _) => self.refuse(Outcome::Crowded),
            _ => {}
        }
        let number = self.entry.number;
        self.shared.roster.leave(self.entry);
        if let Some(instance) = self.known_to {
            let forget = unlink(&instance, number, end == End::Unanswered);
            self.shared.unless_stopped(forget).await;
        }
    }

    /// Nothing is read while a turn or a write is outstanding, which holds a fast peer back.
    async fn carry(&mut self) -> Result<Infallible, End> {
        let instance = self.instance().await?;
        let mut more = false;
        loop {
            self.input.clear();
            if !more {
                let (wire, deadline) = (&self.entry.wire, self.deadline(self.shared.idle_timeout));
                let read = wire
                    .guard(deadline, wire.socket.read(&mut self.input))
                    .await?;
                if read.is_err() || self.input.is_empty() {
                    return Err(End::Peer);
                }
            }
            let started = Instant::now();
            let turn = self.turn(&instance).await?;
            if let Some(peer) = turn.peer {
                self.seat(peer, turn.close);
            }
            self.record(&instance, turn.receipts).await?;
            self.report(turn.events, started);
            let (wire, deadline) = (&self.entry.wire, self.deadline(self.shared.write_timeout));
            let written = wire
                .guard(deadline, wire.socket.write(&turn.output))
                .await?;
            written.map_err(|_| End::Peer)?;
            if turn.close {
                return Err(End::Closed);
            }
            more = turn.more;
        }
    }

    /// The Service. A link that comes while it is being replaced waits for the new one.
    async fn instance(&self) -> Result<Arc<Instance>, End> {
        let mut current = self.shared.current.subscribe();
        let ready = async { current.wait_for(Option::is_some).await.ok()?.clone() };
        let instance = self.entry.wire.guard(self.auth_deadline, ready).await?;
        instance.ok_or(End::Service)
    }

    /// Once begun, a turn is awaited whatever becomes of the link, so that `Unlink` comes after it.
    async fn turn(&mut self, instance: &Arc<Instance>) -> Result<Turn, End> {
        if self
            .auth_deadline
            .is_some_and(|deadline| deadline < Instant::now())
        {
            return Err(End::Timeout);
        }
        let _permits = self
            .entry
            .wire
            .guard(self.auth_deadline, self.route.enter())
            .await?;
        if instance.is_lost() {
            return Err(End::Service);
        }
        self.known_to.get_or_insert_with(|| instance.clone());
        let (link, input) = (self.entry.number, &self.input);
        let turn = match &self.peer {
            Some(peer) if peer.admin => {
                let (shared, instance) = (self.shared.clone(), instance.clone());
                let (peer, origin, input) = (peer.clone(), self.origin, input.clone());
                let turn = move || {
                    let administration = Administration {
                        shared: &shared,
                        instance: &instance,
                        peer: Some(&peer),
                        origin: Some(origin),
                    };
                    administration.turn(link, &input)
                };
                blocking(turn).await.flatten()
            }
            _ => into_turn(instance.call(Operate::Link { link, input }).await),
        };
        turn.map_err(|error| match error {
            CallError::Refused(Refusal::NoState) => End::Service,
            CallError::Refused(refusal) => {
                self.refuse(Outcome::Refused(refusal));
                End::Closed
            }
            _ => End::Unanswered,
        })
    }

    /// Returns once a turn's receipts are on the disk. It has no deadline, so that a link never
    /// has those of more than one turn waiting.
    async fn record(&self, instance: &Arc<Instance>, receipts: Vec<Signed>) -> Result<(), End> {
        if receipts.is_empty() {
            return Ok(());
        }
        let storing = self.shared.receipts.store(instance, receipts).await;
        let stored = storing.map_err(|_| End::Service)?.succeeded();
        if self.entry.wire.guard(None, stored).await? {
            return Ok(());
        }
        self.refuse(Outcome::Refused(Refusal::NotRecorded));
        Err(End::Service)
    }

    /// A peer that is known but turned away is named in the log, and otherwise stays a stranger.
    fn seat(&mut self, peer: Peer, closing: bool) {
        if !closing {
            self.shared.roster.seat(&mut self.entry, &peer);
            self.route = self.shared.gate.known(&peer, self.origin);
            self.auth_deadline = None;
            tracing::debug!(origin = %self.origin, tenant = peer.tenant, member = peer.name, "a link opened");
        }
        self.peer = Some(peer);
    }

    /// Counts handshakes and logs refusals. An administrator's acts have been logged already.
    fn report(&mut self, events: Vec<Event>, started: Instant) {
        let (shared, peer) = (&*self.shared, self.peer.as_ref());
        let elapsed = started.elapsed();
        for event in events {
            // Every Engine gets these each second, for as long as the replica's own state lasts.
            let sent_away = event.action == Action::Link
                && matches!(event.refusal, Some(Refusal::Drained | Refusal::Stale));
            if event.refusal.is_some() && !sent_away {
                shared
                    .audit
                    .note(Line::of(peer, self.origin, event.clone()));
            }
            if let (Action::Handshake | Action::Resume, Some(peer)) = (event.action, peer) {
                self.tally.count(&shared.metrics, peer, event, elapsed);
            }
        }
    }

    fn refuse(&self, outcome: Outcome) {
        let line = Line::new(
            self.peer.as_ref(),
            self.origin,
            Some(Action::Link),
            String::new(),
            outcome,
        );
        self.shared.audit.note(line);
    }

    /// Closing with bytes unread would reset the connection, and could lose the Service's last word.
    async fn linger(&mut self) {
        let (wire, input) = (&self.entry.wire, &mut self.input);
        wire.socket.shutdown(Shutdown::Write);
        let drain = async { while wire.socket.read(input).await.is_ok() && !input.is_empty() {} };
        let _ = tokio::time::timeout(LINGER, wire.guard(None, drain)).await;
    }

    fn deadline(&self, timeout: Duration) -> Option<Instant> {
        self.auth_deadline
            .or_else(|| Some(Instant::now() + timeout))
    }
}

/// Insists, because a link that the Service does not forget counts against its member for ever.
///
/// A turn that went unanswered may be taken after the first `Unlink`, so then there is a second.
async fn unlink(instance: &Instance, link: u64, mut twice: bool) {
    while !instance.is_lost() {
        if instance.call(Operate::Unlink(link)).await.is_ok() && !std::mem::take(&mut twice) {
            return;
        }
        sleep(UNLINK_PAUSE).await;
    }
}

const LINGER: Duration = Duration::from_secs(1);
const UNLINK_PAUSE: Duration = Duration::from_secs(1);
