//! Requests about a tenant's keys.

use lurkt_proto::{
    Buffer, KeyInfo, Refusal, Reply,
    admin::{Admin, KeySource, NewKey, Receipts, Rule, Rules},
    frame, limits,
    reader::Reader,
};

use super::Plan;
use crate::{
    Caller, Context, Service, keys, require,
    seal::Purpose,
    tenant::{Change, Tenant, check_name},
};

impl Service {
    pub(super) fn plan_for_key(
        &self,
        context: Context<'_>,
        request: Admin<'_>,
    ) -> Result<Plan, Refusal> {
        let tenant = context.tenant;
        match request {
            Admin::AddKey {
                name,
                mode,
                tls12,
                source,
                chain,
            } => self.add_key(
                context,
                NewKey {
                    name,
                    mode,
                    tls12,
                    source,
                    chain,
                },
                Rules::default(),
            ),
            Admin::AddKeyWith(key, rules) => self.add_key(context, key, rules),
            Admin::InstallChain { name, chain } => {
                amend(tenant, name, |info, _| info.chain = chain)
            }
            Admin::AllowTls12 { name, tls12 } => amend(tenant, name, |info, _| info.tls12 = tls12),
            Admin::SetRule {
                name,
                rule: Rule::Receipts(receipts),
            } => {
                self.can_give(receipts)?;
                amend(tenant, name, |_, rules| rules.receipts = receipts)
            }
            Admin::SetRule {
                name,
                rule: Rule::Engines(policy),
            } => amend(tenant, name, |_, rules| rules.engines = policy),
            Admin::RemoveKey { name } => {
                tenant.keys.get(name)?;
                let tenant = &tenant.name;
                Ok(Plan::after(&Change::NoKey { tenant, name }, Reply::Done))
            }
            Admin::SignX509 { name, body } => {
                x509_body(body)?;
                let key = tenant.keys.get(name)?;
                let signature = key
                    .private(&self.crypto)?
                    .sign(key.info.kind.x509_scheme(), body)?;
                Ok(Plan::only(Reply::Bytes(signature.into())))
            }
            Admin::Key { name } => Ok(Plan::only(Reply::Key(tenant.keys.get(name)?.info.clone()))),
            Admin::Rules { name } => {
                let rules = tenant.keys.get(name)?.rules.clone();
                let head = self.state()?.ledgers.head(&tenant.name, name);
                Ok(Plan::only(Reply::Rules(rules, head)))
            }
            Admin::Recover { name, escrow } => {
                tenant.keys.get(name)?;
                let secrets = self.state()?.ledgers.recover(context, name, escrow);
                Ok(Plan::only(Reply::Secrets(
                    secrets.ok_or(Refusal::NotRecoverable)?.into(),
                )))
            }
            _ => Err(Refusal::Forbidden),
        }
    }

    fn add_key(
        &self,
        context: Context<'_>,
        key: NewKey<'_>,
        rules: Rules,
    ) -> Result<Plan, Refusal> {
        let (
            tenant,
            NewKey {
                name, mode, tls12, ..
            },
        ) = (context.tenant, &key);
        let sealed = matches!(key.source, KeySource::Sealed(_));
        require(
            !sealed || context.caller == Caller::Local,
            Refusal::Forbidden,
        )?;
        check_name(name)?;
        require(tenant.keys.get(name).is_err(), Refusal::NameTaken)?;
        require(tenant.keys.count() < limits::TENANT_KEYS, Refusal::Quota)?;
        self.can_give(rules.receipts)?;
        let pkcs8: Buffer = match key.source {
            KeySource::Generate(kind) => self.crypto.generate(kind)?,
            KeySource::Pkcs8(pkcs8) => pkcs8.into(),
            KeySource::Sealed(blob) => {
                let secret = self.unseal(Purpose::Key, blob)?;
                let (sealed_mode, sealed_tls12, pkcs8): (_, _, &[u8]) = frame::decode(&secret)?;
                require(
                    (*mode, *tls12) == (sealed_mode, sealed_tls12),
                    Refusal::WrongMode,
                )?;
                pkcs8.into()
            }
        };
        let private = self.crypto.load(&pkcs8)?;
        let info = KeyInfo {
            name: key.name.into(),
            kind: private.kind(),
            mode: key.mode,
            tls12: key.tls12,
            spki: private.spki().to_vec(),
            chain: key.chain,
        };
        store(tenant, info, &pkcs8, rules)
    }

    /// Receipts without an attestation key would stop every handshake.
    fn can_give(&self, receipts: Receipts) -> Result<(), Refusal> {
        require(
            receipts == Receipts::Off || self.endorsed().is_some(),
            Refusal::NoEvidence,
        )
    }
}

fn amend(
    tenant: &Tenant,
    name: &str,
    change: impl FnOnce(&mut KeyInfo, &mut Rules),
) -> Result<Plan, Refusal> {
    let key = tenant.keys.get(name)?;
    let (mut info, mut rules) = (key.info.clone(), key.rules.clone());
    change(&mut info, &mut rules);
    store(tenant, info, &key.pkcs8, rules)
}

fn store(tenant: &Tenant, info: KeyInfo, pkcs8: &[u8], rules: Rules) -> Result<Plan, Refusal> {
    keys::check(&info, &rules)?;
    let (tenant, reply) = (&tenant.name, Reply::Key(info.clone()));
    Ok(Plan::after(
        &Change::Key {
            tenant,
            info,
            pkcs8,
            rules,
        },
        reply,
    ))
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
