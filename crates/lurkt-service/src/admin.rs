//! What a tenant's administrator may ask, and the [`Change`] that each request comes to.

use core::sync::atomic::Ordering::SeqCst;

use lurkt_proto::{
    Buffer, KeyInfo, Refusal, Reply,
    admin::{Admin, KeySource},
    frame, limits,
    link::{Grant, Member, OPERATOR_TENANT, Role},
    reader::Reader,
};

use crate::{
    Context, Service,
    keys::{self, Key},
    require,
    seal::Purpose,
    tenant::{Change, Tenant, check_name},
};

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

    fn key(tenant: &Tenant, info: KeyInfo, pkcs8: &[u8]) -> Result<Self, Refusal> {
        keys::check(&info)?;
        let reply = Reply::Key(info.clone());
        Ok(Self::after(
            &Change::Key {
                tenant: &tenant.name,
                info,
                pkcs8,
            },
            reply,
        ))
    }

    fn member(id: u64, member: Member) -> Self {
        Self::after(&Change::Member { id, member }, Reply::Done)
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
            request => self.plan_for_key(context, request)?,
        };
        if let Some(change) = plan.change {
            self.local.apply(frame::decode(&change)?);
        }
        Ok(plan.reply)
    }

    /// The request of an administrator on a link.
    pub(crate) fn plan(&self, context: Context<'_>, request: Admin<'_>) -> Result<Plan, Refusal> {
        let (own, state) = (context.tenant, self.state()?);
        // No revocation can come between this check and the change, as both hold one lock.
        let caller = context.account.filter(|account| !account.revoked());
        let caller = caller.ok_or(Refusal::Unauthorised)?;
        let operator = own.name == OPERATOR_TENANT;
        // An operator sees and revokes any tenant's members, but can never join a tenant.
        let overseen = |name: Option<&str>| {
            let name = name.unwrap_or(&own.name);
            require(name == own.name || operator, Refusal::Forbidden)?;
            state.tenant(name).ok_or(Refusal::UnknownTenant)
        };
        let admit = |tenant: &str, name: &str, key, role| {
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
            Ok(Plan::member(state.next_id(), member))
        };
        match request {
            Admin::AddKey {
                source: KeySource::Sealed(_),
                ..
            } => Err(Refusal::Forbidden),
            Admin::AllowTls12 { name, tls12 } => {
                let key = own.keys.get(name)?;
                Plan::key(
                    own,
                    KeyInfo {
                        tls12,
                        ..key.info.clone()
                    },
                    &key.pkcs8,
                )
            }
            Admin::RemoveKey { name } => {
                own.keys.get(name)?;
                Ok(Plan::after(
                    &Change::NoKey {
                        tenant: &own.name,
                        name,
                    },
                    Reply::Done,
                ))
            }
            Admin::AddMember { name, key, role } => {
                require(!own.closed.load(SeqCst), Refusal::Forbidden)?;
                match own.account(name) {
                    Ok(account) => require(account.revoked(), Refusal::NameTaken)?,
                    Err(_) => require(own.member_count() < limits::TENANT_MEMBERS, Refusal::Quota)?,
                }
                admit(&own.name, name, key, role)
            }
            Admin::SetGrant { name, grant } => {
                let account = own.account(name)?;
                let member = account.member();
                require(
                    member.role != Role::Admin && !member.revoked,
                    Refusal::UnknownMember,
                )?;
                let role = checked(Role::Engine(grant))?;
                Ok(Plan::member(
                    account.id,
                    Member {
                        role,
                        ..Member::clone(&member)
                    },
                ))
            }
            Admin::Revoke { tenant, name } => {
                let tenant = overseen(tenant)?;
                let account = tenant.account(name)?;
                tenant.closed.fetch_or(tenant.name != own.name, SeqCst);
                require(caller.id != account.id, Refusal::RevokesSelf)?;
                Ok(Plan::member(
                    account.id,
                    Member {
                        revoked: true,
                        ..Member::clone(&account.member())
                    },
                ))
            }
            Admin::Members { tenant, after } => {
                Ok(Plan::only(Reply::Members(overseen(tenant)?.members(after))))
            }
            Admin::AddTenant { tenant, admin, key } if operator => {
                check_name(tenant)?;
                require(state.tenant(tenant).is_none(), Refusal::NameTaken)?;
                require(state.tenant_count() < limits::TENANTS, Refusal::Quota)?;
                admit(tenant, admin, key, Role::Admin)
            }
            Admin::Tenants if operator => Ok(Plan::only(Reply::Names(state.tenant_names()))),
            request => self.plan_for_key(context, request),
        }
    }

    /// What the host and an administrator may both ask.
    fn plan_for_key(&self, context: Context<'_>, request: Admin<'_>) -> Result<Plan, Refusal> {
        let tenant = context.tenant;
        match request {
            Admin::AddKey {
                name,
                mode,
                tls12,
                source,
                chain,
            } => {
                check_name(name)?;
                require(tenant.keys.get(name).is_err(), Refusal::NameTaken)?;
                require(tenant.keys.count() < limits::TENANT_KEYS, Refusal::Quota)?;
                let pkcs8 = match source {
                    KeySource::Generate(kind) => self.crypto.generate(kind)?,
                    KeySource::Pkcs8(pkcs8) => pkcs8.into(),
                    KeySource::Sealed(blob) => {
                        let secret = self.unseal(Purpose::Key, blob)?;
                        let (sealed_mode, sealed_tls12, pkcs8): (_, _, &[u8]) =
                            frame::decode(&secret)?;
                        require(
                            (mode, tls12) == (sealed_mode, sealed_tls12),
                            Refusal::WrongMode,
                        )?;
                        pkcs8.into()
                    }
                };
                let private = self.crypto.load(&pkcs8)?;
                let (kind, spki) = (private.kind(), private.spki().to_vec());
                Plan::key(
                    tenant,
                    KeyInfo {
                        name: name.into(),
                        kind,
                        mode,
                        tls12,
                        spki,
                        chain,
                    },
                    &pkcs8,
                )
            }
            Admin::InstallChain { name, chain } => {
                let key = tenant.keys.get(name)?;
                Plan::key(
                    tenant,
                    KeyInfo {
                        chain,
                        ..key.info.clone()
                    },
                    &key.pkcs8,
                )
            }
            Admin::SignX509 { name, body } => {
                x509_body(body)?;
                let key: &Key = &*tenant.keys.get(name)?;
                let signature = key
                    .private(&self.crypto)?
                    .sign(key.info.kind.x509_scheme(), body)?;
                Ok(Plan::only(Reply::Bytes(signature.into())))
            }
            Admin::Key { name } => Ok(Plan::only(Reply::Key(tenant.keys.get(name)?.info.clone()))),
            _ => Err(Refusal::Forbidden),
        }
    }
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

/// Takes one DER sequence that starts with the version of a certificate or of a request for one.
///
/// What TLS 1.3 signs starts with spaces. What TLS 1.2 signs starts with the client's random,
/// which passes for this less than once in 2^39 times, and is then refused.
pub(crate) fn x509_body(body: &[u8]) -> Result<(), Refusal> {
    let malformed = Refusal::MalformedRequest;
    let (width, rest) = match body {
        [0x30, 0..=0x7f, ..] => (1, &body[1..]),
        [0x30, form @ (0x81 | 0x82), rest @ ..] => (form - 0x80, rest),
        _ => return Err(malformed),
    };
    let fields = Reader::new(rest, malformed).last_vector(width.into())?;
    let versioned = matches!(fields.rest(), [0xa0, 3, 2, 1, 2, ..] | [2, 1, 0, ..]);
    require(versioned, malformed)
}
