//! Requests about members and tenants.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::SeqCst;

use lurkt_evidence::Policy;
use lurkt_proto::{
    Refusal, Reply,
    admin::Admin,
    limits,
    link::{Grant, Member, OPERATOR_TENANT, Role},
};

use super::Plan;
use crate::{
    Service, require,
    tenant::{Account, Change, Tenant, check_name},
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
        let admit = |tenant: &str, name: &str, key, role, policy| {
            check_name(name)?;
            let role = checked(role)?;
            let holder = state.seat(key).map(|(_, account)| account.member());
            require(
                holder.is_none_or(|holder| (&*holder.tenant, &*holder.name) == (tenant, name)),
                Refusal::KeyTaken,
            )?;
            let member = Member {
                tenant: tenant.into(),
                name: name.into(),
                key,
                role,
                revoked: false,
            };
            Ok(store(state.next_id(), member, policy))
        };
        let add = |name, key, role, policy| {
            require(!own.closed.load(SeqCst), Refusal::Forbidden)?;
            match own.account(name) {
                Ok(account) => require(account.revoked(), Refusal::NameTaken)?,
                Err(_) => require(own.member_count() < limits::TENANT_MEMBERS, Refusal::Quota)?,
            }
            admit(&own.name, name, key, role, policy)
        };
        match request {
            Admin::AddMember { name, key, role } => add(name, key, role, None),
            Admin::AddAttestedEngine {
                name,
                key,
                grant,
                policy,
            } => add(name, key, Role::Engine(grant), Some(policy)),
            Admin::SetGrant { name, grant } => {
                let (account, mut member) = engine(own, name)?;
                member.role = checked(Role::Engine(grant))?;
                Ok(store(account.id, member, account.policy()))
            }
            Admin::SetPolicy { name, policy } => {
                let (account, member) = engine(own, name)?;
                Ok(store(account.id, member, policy))
            }
            Admin::Policy { name } => Ok(Plan::only(Reply::Policy(own.account(name)?.policy()))),
            Admin::Revoke { tenant, name } => {
                let tenant = overseen(tenant)?;
                let account = tenant.account(name)?;
                tenant.closed.fetch_or(tenant.name != own.name, SeqCst);
                require(caller.id != account.id, Refusal::RevokesSelf)?;
                let member = Member {
                    revoked: true,
                    ..Member::clone(&account.member())
                };
                Ok(store(account.id, member, account.policy()))
            }
            Admin::Members { tenant, after } => {
                Ok(Plan::only(Reply::Members(overseen(tenant)?.members(after))))
            }
            Admin::AddTenant { tenant, admin, key } if operator => {
                check_name(tenant)?;
                require(state.tenant(tenant).is_none(), Refusal::NameTaken)?;
                require(state.tenant_count() < limits::TENANTS, Refusal::Quota)?;
                admit(tenant, admin, key, Role::Admin, None)
            }
            Admin::Tenants if operator => Ok(Plan::only(Reply::Names(state.tenant_names()))),
            _ => Err(Refusal::Forbidden),
        }
    }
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

fn store(id: u64, member: Member, policy: Option<Policy>) -> Plan {
    Plan::after(&Change::Member { id, member, policy }, Reply::Done)
}

/// A role with valid key names, sorted as [`crate::tenant::Account`] needs them.
fn checked(mut role: Role) -> Result<Role, Refusal> {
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
