//! An administrator's changes, which take effect and are acknowledged only once they are stored.

use alloc::{string::String, sync::Weak, vec::Vec};

use lurkt_proto::{
    Answer, Buffer, Refusal, Reply, Request,
    admin::{Admin, KeySource, NewKey},
    change::Change,
    frame,
    link::Role,
    operate::{Action, Event, Stored, Turn},
};
use spin::Mutex;

use super::Link;
use crate::{Context, Service, admin::Plan, require, state::Entry, tenant::check_name};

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
    /// Answers the one frame in `input`, if there is one, or starts to store its change. `now` is
    /// the host's word.
    pub(super) fn administer(
        &self,
        now: u64,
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
        let plan = || {
            // The store turns down the changes of a replica that is behind, but these make none.
            if let Admin::SignX509 { .. } | Admin::Recover { .. } | Admin::Backup(_) = request
                && let Some(fleet) = &self.state()?.fleet
            {
                fleet.is_current(now)?;
            }
            self.plan(context, request)
        };
        if let Some(answer) = self.start(link, frame.id, &event, plan, turn).transpose() {
            conclude(frame.id, &answer, event, answers, turn);
        }
    }

    /// Starts to store a change that no link waits for.
    pub(crate) fn change_unasked(
        &self,
        event: Event,
        plan: impl FnOnce() -> Result<Plan, Refusal>,
    ) -> Result<Turn, Refusal> {
        let mut turn = Turn::default();
        self.start(Weak::new(), 0, &event, plan, &mut turn)?;
        Ok(turn)
    }

    /// Gives the plan's reply, unless that must wait for the record that this puts in `turn`.
    fn start(
        &self,
        link: Weak<Mutex<Link>>,
        request: u32,
        event: &Event,
        plan: impl FnOnce() -> Result<Plan, Refusal>,
        turn: &mut Turn,
    ) -> Result<Option<Reply>, Refusal> {
        let state = self.state()?;
        let mut pending = state.links.pending.try_lock().ok_or(Refusal::Busy)?;
        require(pending.is_none(), Refusal::Busy)?;
        // Another replica's change may come at any time, and must not wait for a slow plan.
        let (planned, _) = state.head();
        let Plan { reply, change } = plan()?;
        let Some(change) = change else {
            let torn = matches!(reply, Reply::Backup(_)) && state.head().0 != planned;
            return require(!torn, Refusal::Busy).map(|()| Some(reply));
        };
        let (entry, record, cut) = state.record(self, planned, change)?;
        (turn.store, turn.cut) = (Some(record), cut);
        *pending = Some(Pending {
            link,
            request,
            entry,
            reply,
            event: event.clone(),
        });
        Ok(None)
    }

    /// Ends the pending change, whether or not its link is still open.
    pub(crate) fn stored(&self, stored: Stored) -> Result<Turn, Refusal> {
        let state = self.state()?;
        let mut slot = state.links.pending.lock();
        let pending = slot.take().ok_or(Refusal::Forbidden)?;
        let answer = match stored {
            Stored::Durably => state.commit(&pending.entry).map(|_| pending.reply),
            Stored::Unsynced => state.commit(&pending.entry).and(Err(Refusal::NotSynced)),
            Stored::No => Err(Refusal::NotStored),
            Stored::Overtaken => Err(Refusal::Busy),
            Stored::Unknown => Err(Refusal::NoStore),
        };
        drop(slot);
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
            source:
                KeySource::Generate(_)
                | KeySource::Token {
                    generate: Some(_), ..
                },
            ..
        }
        | Admin::AddKeyWith(
            NewKey {
                name,
                source:
                    KeySource::Generate(_)
                    | KeySource::Token {
                        generate: Some(_), ..
                    },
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
        Admin::AddMember { name, .. } | Admin::AddEngine { name, .. } => {
            (Action::AddEngine, None, name)
        }
        Admin::SetGrant { name, .. }
        | Admin::SetPolicy { name, .. }
        | Admin::SetExpiry { name, .. } => (Action::SetGrant, None, name),
        Admin::Recover { name, .. } => (Action::Recover, None, name),
        Admin::Revoke { tenant, name } => (Action::Revoke, tenant, name),
        Admin::AddTenant { tenant, admin, .. } => (Action::AddTenant, Some(tenant), admin),
        Admin::SetChallenges { name, .. } => (Action::Challenge, None, name),
        Admin::SetRecovery(..) => (Action::SetRecovery, None, ""),
        // Any page can be asked for alone, so each is an act.
        Admin::Backup(ref from) => (
            Action::Backup,
            None,
            from.as_ref().map_or("", |it| &it.tenant),
        ),
        Admin::Restore { change, .. } => match frame::decode::<Change<'_>>(change) {
            Ok(change) => {
                let [tenant, _, name] = change.subject();
                return event(Action::Restore, Some(tenant), name);
            }
            Err(_) => (Action::Restore, None, ""),
        },
        Admin::AllowReplicas => (Action::AllowReplicas, None, ""),
        Admin::Admit { id } => (Action::AdmitReplica, None, id),
        Admin::SetStanding { id, .. } => (Action::SetReplica, None, id),
        Admin::SetAdmission(_) => (Action::SetReplica, None, ""),
        Admin::SetTime(_) => (Action::SetTime, None, ""),
        _ => (Action::Request, None, ""),
    };
    event(action, tenant, name)
}

fn event(action: Action, tenant: Option<&str>, name: &str) -> Event {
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
