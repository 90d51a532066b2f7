//! Turns a state into a fleet of one. The host may do that unasked: it takes an operator to admit
//! a second replica.

use alloc::{string::String, vec, vec::Vec};

use lurkt_proto::{
    Refusal, Reply,
    backup::Cursor,
    change::Change,
    fleet::{Replica, Standing},
    frame,
    operate::Tag,
};

use super::may_share;
use crate::{Service, require, state::Draft, tenant::check_name};

/// A copy in the making.
pub(crate) struct Founding {
    draft: Draft,
    /// The moment that is being copied.
    source: Tag,
    step: Step,
}

enum Step {
    Copy(Cursor),
    /// The last record, and the only one that vouches for the rest. So the host cannot make a
    /// state of part of the copy.
    Vouch,
    /// The root, for the replica with this id.
    Seal(String),
}

impl Service {
    pub(super) fn found(&self, name: &str) -> Result<Reply, Refusal> {
        check_name(name)?;
        let state = self.state()?;
        require(state.fleet.is_none(), Refusal::Forbidden)?;
        let mut slot = self.founding.lock();
        let mut founding = match slot.take() {
            Some(founding) => founding,
            None => Founding {
                draft: Draft::new(self)?,
                source: state.head().0,
                step: state.tenant_after("").map_or(Step::Vouch, Step::Copy),
            },
        };
        let draft = &mut founding.draft;
        let (records, step) = match &founding.step {
            Step::Copy(from) => {
                let tenant = state.tenant(&from.tenant).ok_or(Refusal::UnknownTenant)?;
                let (parts, next) = state.parts(from)?;
                let mut records = Vec::new();
                for part in parts {
                    if let Change::Key(key) = frame::decode(&part.change)? {
                        may_share(&tenant, &key.particulars.rules)?;
                    }
                    records.push(draft.add(self, 0, part.change)?);
                }
                let next = next.or_else(|| state.tenant_after(&from.tenant));
                (records, next.map_or(Step::Vouch, Step::Copy))
            }
            Step::Vouch => {
                let id = hex::encode(self.random_id()?.0);
                let change = Change::Replica(Replica {
                    id: id.clone(),
                    name: name.into(),
                    standing: Standing::Serving,
                });
                // Members keep their ids, so the sequence goes on from the source's.
                let record = draft.add(self, state.next_id(), change.encode())?;
                (vec![record], Step::Seal(id))
            }
            Step::Seal(id) => return (founding.draft).seal(self, state.root()?.identity, Some(id)),
        };
        require(state.head().0 == founding.source, Refusal::Busy)?;
        *slot = Some(Founding { step, ..founding });
        Ok(Reply::Records(records))
    }
}
