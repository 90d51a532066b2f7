//! An administrator's changes, which take effect and are acknowledged only once they are stored.

use alloc::{string::String, sync::Weak, vec::Vec};

use lurkt_proto::{
    Answer, Buffer, Refusal, Reply, Request,
    admin::{Admin, KeySource, NewKey},
    frame,
    link::Role,
    operate::{Action, Event, Stored, Turn},
};
use spin::Mutex;

use super::Link;
use crate::{
    Context, Service, require,
    state::Entry,
    tenant::{Change, check_name},
};

/// A change that the host is storing, and the answer that waits for that.
pub(super) struct Pending {
    /// The link itself, not its number: the host could give that to another link, whose peer
    /// would take this answer for its own.
    link: Weak<Mutex<Link>>,
    request: u32,
    entry: Entry,
    reply: Reply,
    event: Event,
}

impl Service {
    /// Answers the one frame in `input`, if there is one, or starts to store its change.
    pub(super) fn administer(
        &self,
        context: Context<'_>,
        link: Weak<Mutex<Link>>,
        input: &[u8],
        answers: &mut Buffer,
        turn: &mut Turn,
    ) {
        let Some(Ok(frame)) = frame::split(input, usize::MAX).next() else {
            return;
        };
        let Ok(Request::Admin(request)) = frame.decode() else {
            return self.answer(context, input, 1, answers, Some(turn));
        };
        let event = describe(&request);
        let start = || {
            let state = self.state()?;
            let mut pending = state.links.pending.try_lock().ok_or(Refusal::Busy)?;
            require(pending.is_none(), Refusal::Busy)?;
            let plan = self.plan(context, request)?;
            let Some(change) = plan.change else {
                return Ok(Some(plan.reply));
            };
            let (entry, record) = state.record(self, change)?;
            // A revocation does not wait for the disk, which may be full.
            if let Change::Member { id, member, .. } = frame::decode(&entry.change)?
                && member.revoked
            {
                state.apply(&entry)?;
                turn.cut = Some(id);
            }
            turn.store = Some(record);
            *pending = Some(Pending {
                link,
                request: frame.id,
                entry,
                reply: plan.reply,
                event: event.clone(),
            });
            Ok(None)
        };
        if let Some(answer) = start().transpose() {
            conclude(frame.id, &answer, event, answers, turn);
        }
    }

    /// Ends the pending change, whether or not its link is still open.
    pub(crate) fn stored(&self, stored: Stored) -> Result<Turn, Refusal> {
        let state = self.state()?;
        let mut slot = state.links.pending.lock();
        let pending = slot.take().ok_or(Refusal::Forbidden)?;
        if stored != Stored::No {
            state.commit(&pending.entry)?;
        }
        drop(slot);
        let answer = match stored {
            Stored::Durably => Ok(pending.reply),
            Stored::Unsynced => Err(Refusal::NotSynced),
            Stored::No => Err(Refusal::NotStored),
        };
        let (mut turn, mut answer_frame) = (Turn::default(), Buffer::default());
        conclude(
            pending.request,
            &answer,
            pending.event,
            &mut answer_frame,
            &mut turn,
        );
        state.links.with(
            pending.link.upgrade().as_deref(),
            &mut turn,
            |_, turn, answers| {
                (*answers, turn.more) = (answer_frame, true);
                Ok(())
            },
        );
        Ok(turn)
    }
}

fn conclude(request: u32, answer: &Answer, event: Event, answers: &mut Buffer, turn: &mut Turn) {
    frame::write(answers, request, answer);
    let refusal = answer.as_ref().err().copied();
    if refusal.is_some() || event.action != Action::Request {
        turn.events.push(Event { refusal, ..event });
    }
}

/// The event of a request that succeeds. Only valid names reach the host's log.
fn describe(request: &Admin<'_>) -> Event {
    let (action, tenant, name) = match *request {
        Admin::AddKey {
            name,
            source: KeySource::Generate(_),
            ..
        }
        | Admin::AddKeyWith(
            NewKey {
                name,
                source: KeySource::Generate(_),
                ..
            },
            _,
        ) => (Action::GenerateKey, None, name),
        Admin::AddKey { name, .. } | Admin::AddKeyWith(NewKey { name, .. }, _) => {
            (Action::ImportKey, None, name)
        }
        Admin::InstallChain { name, .. } => (Action::InstallChain, None, name),
        Admin::SignX509 { name, .. } => (Action::SignX509, None, name),
        Admin::AllowTls12 { name, .. } | Admin::SetRule { name, .. } => {
            (Action::SetKey, None, name)
        }
        Admin::RemoveKey { name } => (Action::RemoveKey, None, name),
        Admin::AddMember {
            name,
            role: Role::Admin,
            ..
        } => (Action::AddAdmin, None, name),
        Admin::AddMember { name, .. } | Admin::AddAttestedEngine { name, .. } => {
            (Action::AddEngine, None, name)
        }
        Admin::SetGrant { name, .. } | Admin::SetPolicy { name, .. } => {
            (Action::SetGrant, None, name)
        }
        Admin::Recover { name, .. } => (Action::Recover, None, name),
        Admin::Revoke { tenant, name } => (Action::Revoke, tenant, name),
        Admin::AddTenant { tenant, admin, .. } => (Action::AddTenant, Some(tenant), admin),
        _ => (Action::Request, None, ""),
    };
    let names = tenant
        .into_iter()
        .chain([name])
        .filter(|name| check_name(name).is_ok());
    let subject: String = names.collect::<Vec<_>>().join("/");
    Event {
        action,
        subject,
        refusal: None,
    }
}
