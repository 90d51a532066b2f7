//! What a tenant's administrator may ask, and the [`Change`] that each request comes to.

mod backup;
mod keys;
mod members;
mod settings;

use lurkt_proto::{Buffer, Refusal, Reply, admin::Admin, change::Change, frame};

pub(crate) use self::{keys::x509_body, members::checked_role};
use crate::{Context, Service, require, seal::Purpose};

/// A request's reply, and the change that must take effect before it is sent.
pub(crate) struct Plan {
    pub(crate) reply: Reply,
    /// An encoded [`Change`].
    pub(crate) change: Option<Buffer>,
}

impl Plan {
    fn only(reply: Reply) -> Self {
        Self {
            reply,
            change: None,
        }
    }

    pub(crate) fn after(change: &Change<'_>, reply: Reply) -> Self {
        Self {
            reply,
            change: Some(change.encode()),
        }
    }
}

impl Service {
    /// The host's own requests, which it may make until it locks the Service. Nothing is stored.
    pub(crate) fn administer_locally(
        &self,
        context: Context<'_>,
        request: Admin<'_>,
    ) -> Result<Reply, Refusal> {
        let mut locked = self.locked.lock();
        require(!*locked, Refusal::Forbidden)?;
        let plan = match request {
            Admin::Lock => {
                *locked = true;
                Plan::only(Reply::Done)
            }
            Admin::Seal { name } => {
                let (key, mut secret) = (self.local.keys.get(name)?, Buffer::default());
                let key = key.stored();
                frame::encode(&mut secret, &(key.info.mode, key.info.tls12, key.secret));
                Plan::only(Reply::Bytes(self.seal(Purpose::Key, &secret)?.into()))
            }
            Admin::AddKey { .. }
            | Admin::InstallChain { .. }
            | Admin::SignX509 { .. }
            | Admin::Key { .. } => self.plan_for_key(context, request)?,
            _ => return Err(Refusal::Forbidden),
        };
        if let Some(change) = plan.change
            && let Change::Key(key) = frame::decode(&change)?
        {
            self.local.set_key(key);
        }
        Ok(plan.reply)
    }

    /// The request of an administrator on a link.
    pub(crate) fn plan(&self, context: Context<'_>, request: Admin<'_>) -> Result<Plan, Refusal> {
        // No revocation can come between this check and the change, which is recorded only if
        // the state has not moved since before it.
        let caller = context.account.filter(|account| !account.revoked());
        let caller = caller.ok_or(Refusal::Unauthorised)?;
        match request {
            Admin::AddMember { .. }
            | Admin::AddEngine { .. }
            | Admin::SetGrant { .. }
            | Admin::SetPolicy { .. }
            | Admin::SetExpiry { .. }
            | Admin::Terms { .. }
            | Admin::Revoke { .. }
            | Admin::Members { .. }
            | Admin::AddTenant { .. }
            | Admin::Tenants => self.plan_for_member(context.tenant, caller, request),
            Admin::Overview
            | Admin::Fleet
            | Admin::AllowReplicas
            | Admin::Applicant { .. }
            | Admin::Admit { .. }
            | Admin::SetStanding { .. }
            | Admin::SetAdmission(_)
            | Admin::SetTime(_) => self.plan_for_settings(context, request),
            Admin::SetRecovery(key, previous) => self.set_recovery(context.tenant, key, previous),
            Admin::Backup(from) => Ok(Plan::only(Reply::Backup(
                self.back_up(context, from)?.into(),
            ))),
            Admin::Restore { change, removed } => {
                self.restore_part(context.tenant, caller, change, removed)
            }
            request => self.plan_for_key(context, request),
        }
    }
}
