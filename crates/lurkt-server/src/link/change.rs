//! An administrator's turn, from the request to the stored record and the audit log.

use std::time::Duration;

use lurkt_proto::{
    CallError, Reply, Request,
    operate::{Operate, Peer, Record, Stored, Turn},
};

use crate::{
    audit::{Line, Outcome},
    keeper::Instance,
    net::Origin,
    shared::Shared,
};

/// It runs on a thread of its own, so neither a cut link nor a shutdown can leave it half done.
pub(crate) struct Administration<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) instance: &'a Instance,
    /// Who asks and from where, unless the Service makes the change unasked.
    pub(crate) peer: Option<&'a Peer>,
    pub(crate) origin: Option<Origin>,
}

impl Administration<'_> {
    /// Takes a turn and obeys it up to its `output`. The caller must be the only administrator here.
    pub(super) fn turn(&self, link: u64, input: &[u8]) -> Result<Turn, CallError> {
        let mut turn = self.call(Operate::Link { link, input })?;
        if let Some(record) = turn.store.take() {
            let after = self.store(&record)?;
            turn.output.extend(after.output);
            turn.more = after.more;
            turn.close |= after.close;
        }
        Ok(turn)
    }

    /// Stores a turn's record, and tells the Service and the audit log.
    pub(crate) fn store(&self, record: &Record) -> Result<Turn, CallError> {
        let stored = self.shared.state.store(record);
        let outcome = self.call(Operate::Stored(stored.unwrap_or(Stored::Unsynced)));
        self.shared.metrics.expiry.invalidate();
        if stored.is_none() {
            self.instance.lose();
        }
        if outcome.is_err() && stored != Some(Stored::No) {
            // Only the lost Service knew what the change was, but it is about to take effect.
            let id = hex::encode(record.id);
            let line = Line::new(self.peer, self.origin, None, id, Outcome::Unconfirmed);
            self.shared.audit.note(line);
            self.shared.audit.flush();
        }
        outcome
    }

    fn call(&self, request: Operate<'_>) -> Result<Turn, CallError> {
        let reply = self
            .instance
            .host
            .call_within(&Request::Operate(request), TIMEOUT);
        // After any failure, the Service may be waiting for a record that will never be stored.
        let mut turn = into_turn(reply).inspect_err(|error| {
            tracing::error!(%error, "an administrator's request brought no answer");
            self.instance.lose();
        })?;
        let eventful = !turn.events.is_empty();
        for event in turn.events.drain(..) {
            self.shared
                .audit
                .note(Line::of(self.peer, self.origin, event));
        }
        if let Some(member) = turn.cut {
            self.shared.roster.cut(member);
        }
        if eventful {
            self.shared.audit.flush();
        }
        Ok(turn)
    }
}

pub(super) fn into_turn(reply: Result<Reply, CallError>) -> Result<Turn, CallError> {
    match reply? {
        Reply::Turn(turn) => Ok(turn),
        _ => Err(CallError::BadReply),
    }
}

/// Making an RSA key can take many seconds. An administrator's session waits longer than this.
const TIMEOUT: Duration = Duration::from_secs(120);
