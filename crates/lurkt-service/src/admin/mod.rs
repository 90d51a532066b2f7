//! What a tenant's administrator may ask, and the [`Change`] that each request comes to.

mod keys;
mod members;

use lurkt_proto::{Buffer, Refusal, Reply, admin::Admin, frame};

pub(crate) use self::keys::x509_body;
use crate::{Context, Service, require, seal::Purpose, tenant::Change};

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

    fn after(change: &Change<'_>, reply: Reply) -> Self {
        let mut encoded = Buffer::default();
        frame::encode(&mut encoded, change);
        Self {
            reply,
            change: Some(encoded),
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
                frame::encode(&mut secret, &(key.info.mode, key.info.tls12, &*key.pkcs8));
                Plan::only(Reply::Bytes(self.seal(Purpose::Key, &secret)?.into()))
            }
            Admin::AddKey { .. }
            | Admin::InstallChain { .. }
            | Admin::SignX509 { .. }
            | Admin::Key { .. } => self.plan_for_key(context, request)?,
            _ => return Err(Refusal::Forbidden),
        };
        if let Some(change) = plan.change {
            self.local.apply(frame::decode(&change)?);
        }
        Ok(plan.reply)
    }

    /// The request of an administrator on a link.
    pub(crate) fn plan(&self, context: Context<'_>, request: Admin<'_>) -> Result<Plan, Refusal> {
        // No revocation can come between this check and the change, as both hold one lock.
        let caller = context.account.filter(|account| !account.revoked());
        let caller = caller.ok_or(Refusal::Unauthorised)?;
        match request {
            Admin::AddMember { .. }
            | Admin::AddAttestedEngine { .. }
            | Admin::SetGrant { .. }
            | Admin::SetPolicy { .. }
            | Admin::Policy { .. }
            | Admin::Revoke { .. }
            | Admin::Members { .. }
            | Admin::AddTenant { .. }
            | Admin::Tenants => self.plan_for_member(context.tenant, caller, request),
            request => self.plan_for_key(context, request),
        }
    }
}
