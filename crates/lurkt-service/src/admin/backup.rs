//! Backups, which are encrypted before they reach even the administrator's link.

use alloc::vec::Vec;

use lurkt_crypto::parcel;
use lurkt_evidence::sha256;
use lurkt_proto::{
    Buffer, Refusal, Reply,
    backup::{Contents, Cursor, Omission, Page, Previous, Reason, Recovery, Restored, Section},
    change::{Change, StoredKey, TenantSettings},
    frame,
    link::OPERATOR_TENANT,
};
use subtle::ConstantTimeEq;

use super::Plan;
use crate::{Context, Service, account::Account, require, tenant::Tenant};

impl Service {
    pub(super) fn set_recovery(
        &self,
        tenant: &Tenant,
        recovery: Recovery,
        previous: Previous<'_>,
    ) -> Result<Plan, Refusal> {
        // A share that is not valid must not wait for the first backup to show it.
        parcel::seal(&self.crypto, &recovery.share, &[], Buffer::default())?;
        let mut settings = tenant.settings.read().clone();
        match (&settings.recovery, previous) {
            (None, _) => {}
            (Some(old), Previous::Unlocked(secret)) if sha256(secret).ct_eq(&old.lock).into() => {}
            (Some(_), Previous::Lost) => {
                settings.epoch = settings.epoch.checked_add(1).ok_or(Refusal::Quota)?;
            }
            (Some(_), _) => return Err(Refusal::OtherRecoveryKey),
        }
        settings.recovery = Some(recovery);
        let tenant = &tenant.name;
        Ok(Plan::after(
            &Change::Tenant { tenant, settings },
            Reply::Done,
        ))
    }

    pub(super) fn back_up(
        &self,
        context: Context<'_>,
        from: Option<Cursor>,
    ) -> Result<Page, Refusal> {
        let (state, own) = (self.state()?, context.tenant);
        let (operator, first) = (own.name == OPERATOR_TENANT, from.is_none());
        let recovery = own.settings.read().recovery.clone();
        let recovery = recovery.ok_or(Refusal::NoRecoveryKey)?;
        let from = from.or_else(|| state.tenant_after("").filter(|_| operator));
        let from = from.unwrap_or_else(|| Cursor {
            tenant: own.name.clone(),
            after: None,
        });
        let foreign = from.tenant != own.name;
        require(operator || !foreign, Refusal::Forbidden)?;
        let tenant = state.tenant(&from.tenant).ok_or(Refusal::UnknownTenant)?;
        let settings = tenant.settings.read().clone();

        let (mut parts, mut omitted) = (Vec::new(), Vec::new());
        let (all, next) = state.parts(&from)?;
        for part in all {
            match frame::decode(&part.change)? {
                Change::Key(key) if let Some(reason) = stays(&key, &settings) => {
                    omitted.push(Omission {
                        tenant: tenant.name.clone(),
                        key: Some(key.info.name),
                        reason,
                    });
                }
                _ => parts.push(part),
            }
        }
        let mut contents = Contents {
            version: Change::VERSION,
            service: state.identity,
            identity: None,
            owner: &tenant.name,
            state: state.head().0,
            time: context.now,
            first: from.after.is_none(),
            from: from.clone(),
            next,
            enclosed: None,
            omitted,
            changes: parts.iter().map(|part| &*part.change).collect(),
        };
        let mut tenants = None;
        if foreign {
            let sealed = (settings.recovery.as_ref()).map(|to| self.parcel(to, &contents));
            tenants = sealed.transpose()?;
            // An operator may list another tenant's members, and no more.
            let members = parts.iter().filter(|part| part.section == Section::Members);
            contents.changes = members.map(|part| &*part.change).collect();
            contents.omitted.iter_mut().for_each(|it| it.key = None);
            contents.omitted.dedup();
            contents.enclosed = tenants.as_deref().map(sha256);
        }
        (contents.owner, contents.first) = (&own.name, first);
        if operator {
            contents.identity = first.then_some(state.root()?.identity);
            contents.next = contents.next.or_else(|| state.tenant_after(&tenant.name));
        }
        Ok(Page {
            own: self.parcel(&recovery, &contents)?.into(),
            tenants: tenants.map(Into::into),
            state: contents.state,
            next: contents.next,
            omitted: contents.omitted,
        })
    }

    /// It does nothing that the administrator could not do with other requests.
    pub(super) fn restore_part(
        &self,
        own: &Tenant,
        caller: &Account,
        change: &[u8],
        removed: bool,
    ) -> Result<Plan, Refusal> {
        let change: Change<'_> = frame::decode(change)?;
        let foreign = change.subject()[0] != own.name;
        let revoked = match &change {
            Change::Member { member, .. } if member.revoked => Some(member),
            _ => None,
        };
        let overseen = own.name == OPERATOR_TENANT && revoked.is_some();
        require(!foreign || overseen, Refusal::Forbidden)?;
        // A revocation is of a public key, whatever name that has here.
        let state = self.state()?;
        let active = revoked.and_then(|member| {
            let (tenant, account) = state.seat(member.key)?;
            (tenant.name == member.tenant && !account.revoked()).then_some(account)
        });
        let (outcome, plan) = match change {
            _ if let Some(account) = active => (
                Restored::Revoked,
                Some(super::members::revoke(caller, &account)?),
            ),
            _ if foreign => (Restored::Gone, None),
            Change::Key(key) => match own.keys.find(&key.info.name) {
                Some(present) if present.info.spki == key.info.spki => (Restored::Present, None),
                Some(_) => (Restored::Differs, None),
                None if !removed && own.removed.find(&key.info.name).is_some() => {
                    (Restored::Gone, None)
                }
                None => (Restored::Added, Some(self.restore_key(own, key)?)),
            },
            Change::Member { member, terms, .. } => match own.accounts.find(&member.name) {
                Some(account) if account.member().key != member.key => (Restored::Differs, None),
                Some(account) if account.revoked() && !member.revoked => (Restored::Gone, None),
                Some(_) => (Restored::Present, None),
                None if state.seat(member.key).is_some() => (Restored::Differs, None),
                None => (Restored::Added, Some(self.add_member(own, member, terms)?)),
            },
            _ => return Err(Refusal::Forbidden),
        };
        Ok(Plan {
            reply: Reply::Restored(outcome),
            change: plan.and_then(|plan| plan.change),
        })
    }

    fn parcel(&self, to: &Recovery, contents: &Contents<'_>) -> Result<Vec<u8>, Refusal> {
        let mut encoded = Buffer::default();
        frame::encode(&mut encoded, contents);
        parcel::seal(&self.crypto, &to.share, &to.context(), encoded)
    }
}

/// Why a key stays out of its tenant's backups, if it does.
fn stays(key: &StoredKey<'_>, settings: &TenantSettings) -> Option<Reason> {
    if key.particulars.rules.never_leaves {
        Some(Reason::NeverLeaves)
    } else if settings.recovery.is_none() {
        Some(Reason::NoRecoveryKey)
    } else {
        (key.particulars.epoch != settings.epoch).then_some(Reason::LostRecoveryKey)
    }
}
