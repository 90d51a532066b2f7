//! The host's requests. None gives it a member's rights.

use lurkt_proto::{Refusal, Reply, operate::Operate};

use super::State;
use crate::{Service, memory, require, seal::Purpose};

impl Service {
    /// `now` is the host's word.
    pub(crate) fn operate(&self, now: u64, request: Operate<'_>) -> Result<Reply, Refusal> {
        require(self.sealing.is_some(), Refusal::Forbidden)?;
        let loading = || {
            self.state
                .get()
                .filter(|state| !state.protection.is_completed())
                .ok_or(Refusal::Forbidden)
        };
        match request {
            Operate::Init(operator) => return self.create(operator).map(Reply::Created),
            Operate::Restore(change) => return self.restore(change).map(Reply::Records),
            Operate::Restored(identity) => return self.restored(identity),
            Operate::Unseal(root) => {
                let (root, mut first) = (self.unseal(Purpose::Root, root)?, false);
                self.state.try_call_once(|| {
                    first = true;
                    State::new(self, root, memory::free_heap())
                })?;
                require(first, Refusal::Forbidden)?;
            }
            Operate::Load(records) => {
                let state = loading()?;
                let mut journal = state.journal.lock();
                for record in &records {
                    state.apply(&journal.load(record)?)?;
                }
            }
            Operate::Serve { protection } => {
                let state = loading()?;
                state.journal.lock().finish_loading()?;
                // It is shown on members' terminals.
                let printable = protection.chars().filter(|letter| !letter.is_control());
                state.protection.call_once(|| printable.take(200).collect());
                return Ok(Reply::Serving(state.identity));
            }
            Operate::Link { link, input } => return self.turn(now, link, input).map(Reply::Turn),
            Operate::Stored(stored) => return self.stored(stored).map(Reply::Turn),
            Operate::Unlink(link) => self.state()?.links.forget(link),
            Operate::Tick => {
                let state = self.state()?;
                state.ledgers.expire(state.clock.read(now).now);
            }
            Operate::HoldReceipts(hold) => self.state()?.ledgers.hold(hold),
            Operate::Tenants => return Ok(Reply::Names(self.state()?.tenant_names())),
            Operate::Keys { tenant, after } => {
                let tenant = self.state()?.tenant(tenant).ok_or(Refusal::UnknownTenant)?;
                return Ok(Reply::Keys(tenant.key_page(None, after)));
            }
            Operate::Replicate(request) => return self.replicate(now, request),
            Operate::AskTime => {
                let queries = self.state()?.clock.ask(&self.crypto, now)?;
                return Ok(Reply::Queries(queries));
            }
            Operate::TellTime { server, packet } => {
                let reading = self.state()?.clock.tell(server.into(), packet, now)?;
                return Ok(reading.map_or(Reply::Done, Reply::Time));
            }
        }
        Ok(Reply::Done)
    }
}
