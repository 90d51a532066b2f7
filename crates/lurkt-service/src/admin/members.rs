//! Requests about members and tenants.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::SeqCst;

use lurkt_proto::{
    Refusal, Reply,
    admin::{Admin, Terms},
    change::Change,
    limits,
    link::{Grant, Member, OPERATOR_TENANT, Role},
};

use super::Plan;
use crate::{
    Service,
    account::Account,
    require,
    tenant::{Tenant, check_name},
};

impl Service {
    pub(super) fn plan_for_member(
        &self,
        own: &Tenant,
        caller: &Account,
        request: Admin<'_>,
    ) -> Result<Plan, Refusal> {
        let state = self.state()?;
        let operator = own.name == OPERATOR_TENANT;
        // An operator sees and revokes any tenant's members, but can never join a tenant.
        let overseen = |name: Option<&str>| {
            let name = name.unwrap_or(&own.name);
            require(name == own.name || operator, Refusal::Forbidden)?;
            state.tenant(name).ok_or(Refusal::UnknownTenant)
        };
        let new = |tenant: &str, name: &str, key, role| Member {
            tenant: tenant.into(),
            name: name.into(),
            key,
            role,
            revoked: false,
        };
        match request {
            Admin::AddMember { name, key, role } => {
                self.add_member(own, new(&own.name, name, key, role), Terms::default())
            }
            Admin::AddEngine {
                name,
                key,
                grant,
                terms,
            } => self.add_member(own, new(&own.name, name, key, Role::Engine(grant)), terms),
            Admin::SetGrant { name, grant } => {
                let (account, mut member) = engine(own, name)?;
                member.role = checked_role(Role::Engine(grant))?;
                Ok(store(account.id, member, account.terms()))
            }
            Admin::SetPolicy { name, policy } => amend(own, name, |terms| terms.policy = policy),
            Admin::SetExpiry { name, expires } => amend(own, name, |terms| terms.expires = expires),
            Admin::Terms { name } => Ok(Plan::only(Reply::Terms(own.account(name)?.terms()))),
            Admin::Revoke { tenant, name } => {
                let tenant = overseen(tenant)?;
                let account = tenant.account(name)?;
                tenant.closed.fetch_or(tenant.name != own.name, SeqCst);
                revoke(caller, &account)
            }
            Admin::Members { tenant, after } => {
                Ok(Plan::only(Reply::Members(overseen(tenant)?.members(after))))
            }
            Admin::AddTenant { tenant, admin, key } if operator => {
                check_name(tenant)?;
                require(state.tenant(tenant).is_none(), Refusal::NameTaken)?;
                require(state.tenant_count() < limits::TENANTS, Refusal::Quota)?;
                self.admit(new(tenant, admin, key, Role::Admin), Terms::default())
            }
            Admin::Tenants if operator => Ok(Plan::only(Reply::Names(state.tenant_names()))),
            _ => Err(Refusal::Forbidden),
        }
    }

    /// Adds a member to the caller's own tenant.
    pub(super) fn add_member(
        &self,
        own: &Tenant,
        member: Member,
        terms: Terms,
    ) -> Result<Plan, Refusal> {
        require(!own.closed.load(SeqCst), Refusal::Forbidden)?;
        let room = own.accounts.count() < limits::TENANT_MEMBERS;
        match own.account(&member.name) {
            Ok(account) => require(account.revoked(), Refusal::NameTaken)?,
            Err(_) => require(room, Refusal::Quota)?,
        }
        self.admit(member, terms)
    }

    fn admit(&self, mut member: Member, terms: Terms) -> Result<Plan, Refusal> {
        let state = self.state()?;
        check_name(&member.name)?;
        member.role = checked_role(member.role)?;
        let holder = state.seat(member.key).map(|(_, account)| account.member());
        require(
            holder.is_none_or(|it| (&it.tenant, &it.name) == (&member.tenant, &member.name)),
            Refusal::KeyTaken,
        )?;
        Ok(store(state.next_id(), member, terms))
    }
}

pub(super) fn revoke(caller: &Account, account: &Account) -> Result<Plan, Refusal> {
    require(caller.id != account.id, Refusal::RevokesSelf)?;
    let member = Member {
        revoked: true,
        ..Member::clone(&account.member())
    };
    Ok(store(account.id, member, account.terms()))
}

/// An Engine that has not been revoked.
fn engine(tenant: &Tenant, name: &str) -> Result<(Arc<Account>, Member), Refusal> {
    let account = tenant.account(name)?;
    let member = Member::clone(&account.member());
    require(
        member.role != Role::Admin && !member.revoked,
        Refusal::UnknownMember,
    )?;
    Ok((account, member))
}

fn amend(tenant: &Tenant, name: &str, change: impl FnOnce(&mut Terms)) -> Result<Plan, Refusal> {
    let (account, member) = engine(tenant, name)?;
    let mut terms = account.terms();
    change(&mut terms);
    Ok(store(account.id, member, terms))
}

fn store(id: u64, member: Member, terms: Terms) -> Plan {
    Plan::after(&Change::Member { id, member, terms }, Reply::Done)
}

/// A role with valid key names, sorted as [`Account`] needs them.
pub(crate) fn checked_role(mut role: Role) -> Result<Role, Refusal> {
    if let Role::Engine(Grant {
        keys: Some(keys), ..
    }) = &mut role
    {
        require(keys.len() <= limits::GRANT_KEYS, Refusal::TooLarge)?;
        keys.iter().try_for_each(|name| check_name(name))?;
        keys.sort_unstable();
        keys.dedup();
    }
    Ok(role)
}
