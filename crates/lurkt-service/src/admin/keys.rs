//! Requests about a tenant's keys.

use alloc::vec::Vec;

use lurkt_proto::{
    Buffer, KeyInfo, Refusal, Reply,
    admin::{Admin, KeySource, NewKey, Receipts, Rule, Rules},
    change::{Change, Particulars, StoredKey},
    frame, limits,
    reader::Reader,
};

use super::Plan;
use crate::{
    Caller, Context, Service, fleet, keys, require,
    seal::Purpose,
    tenant::{Tenant, check_name},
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
                self.amend(tenant, name, |key| key.info.chain = chain)
            }
            Admin::AllowTls12 { name, tls12 } => {
                self.amend(tenant, name, |key| key.info.tls12 = tls12)
            }
            Admin::SetChallenges { name, challenges } => {
                self.amend(tenant, name, |key| key.particulars.challenges = challenges)
            }
            Admin::SetRule { name, rule } => {
                if let Rule::Receipts(receipts) = rule {
                    self.can_give(receipts)?;
                }
                self.amend(tenant, name, |key| {
                    match (rule, &mut key.particulars.rules) {
                        (Rule::Receipts(receipts), rules) => rules.receipts = receipts,
                        (Rule::Engines(policy), rules) => rules.engines = policy,
                        (Rule::NeverLeaves, rules) => rules.never_leaves = true,
                    }
                })
            }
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
                let key = tenant.keys.get(name)?;
                let rules = key.particulars.rules.clone();
                let head = self.state()?.ledgers.head(&tenant.name, name);
                Ok(Plan::only(Reply::Rules(rules, head, key.uri())))
            }
            Admin::NeverLeaving { after } => {
                let keys = tenant.keys.after(after);
                let names = (keys.filter(|key| key.particulars.rules.never_leaves))
                    .map(|key| key.info.name.clone());
                Ok(Plan::only(Reply::Names(crate::page(names, |_| {
                    limits::NAME
                }))))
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
        let tenant = context.tenant;
        let sealed = matches!(key.source, KeySource::Sealed(_));
        require(
            !sealed || context.caller == Caller::Local,
            Refusal::Forbidden,
        )?;
        // Before a token makes a key that the Service would then not take.
        self.has_place(tenant, key.name, &rules)?;
        self.can_give(rules.receipts)?;
        let load = |pkcs8: Buffer| Ok::<_, Refusal>((self.crypto.load(&pkcs8)?, pkcs8));
        let (private, secret) = match key.source {
            KeySource::Generate(kind) => load(self.crypto.generate(kind)?)?,
            KeySource::Pkcs8(pkcs8) => load(pkcs8.into())?,
            KeySource::Sealed(blob) => {
                let secret = self.unseal(Purpose::Key, blob)?;
                let (mode, tls12, pkcs8): (_, _, &[u8]) = frame::decode(&secret)?;
                require((key.mode, key.tls12) == (mode, tls12), Refusal::WrongMode)?;
                load(pkcs8.into())?
            }
            KeySource::Token { uri, generate } => {
                require(context.account.is_some(), Refusal::Forbidden)?;
                require(uri.len() <= limits::TOKEN_URI, Refusal::TooLarge)?;
                let private = self.crypto.load_from_token(&tenant.name, uri, generate)?;
                (private, uri.as_bytes().into())
            }
        };
        let particulars = Particulars {
            rules,
            in_token: matches!(key.source, KeySource::Token { .. }),
            epoch: tenant.settings.read().epoch,
            challenges: Vec::new(),
        };
        store(StoredKey {
            tenant: &tenant.name,
            info: KeyInfo {
                name: key.name.into(),
                kind: private.kind(),
                mode: key.mode,
                tls12: key.tls12,
                spki: private.spki().to_vec(),
                chain: key.chain,
            },
            secret: &secret,
            particulars,
        })
    }

    /// Adds a key from a backup of this tenant's. It comes back even while its token, or the
    /// evidence for its receipts, is missing. Its handshakes are refused until then.
    pub(super) fn restore_key(
        &self,
        tenant: &Tenant,
        mut key: StoredKey<'_>,
    ) -> Result<Plan, Refusal> {
        self.has_place(tenant, &key.info.name, &key.particulars.rules)?;
        match key.particulars.in_token {
            true => require(key.secret.len() <= limits::TOKEN_URI, Refusal::TooLarge)?,
            false => drop(keys::load(&self.crypto, &key)?),
        }
        key.particulars.epoch = tenant.settings.read().epoch;
        key.particulars.challenges.clear();
        store(key)
    }

    /// Refuses a new key for all but its own content.
    fn has_place(&self, tenant: &Tenant, name: &str, rules: &Rules) -> Result<(), Refusal> {
        check_name(name)?;
        require(tenant.keys.get(name).is_err(), Refusal::NameTaken)?;
        require(tenant.keys.count() < limits::TENANT_KEYS, Refusal::Quota)?;
        self.may_hold(tenant, rules)
    }

    fn may_hold(&self, tenant: &Tenant, rules: &Rules) -> Result<(), Refusal> {
        let shared = self.state().is_ok_and(|state| state.fleet.is_some());
        match shared && !tenant.name.is_empty() {
            true => fleet::may_share(tenant, rules),
            false => Ok(()),
        }
    }

    fn amend(
        &self,
        tenant: &Tenant,
        name: &str,
        change: impl FnOnce(&mut StoredKey<'_>),
    ) -> Result<Plan, Refusal> {
        let key = tenant.keys.get(name)?;
        let mut stored = key.stored();
        change(&mut stored);
        self.may_hold(tenant, &stored.particulars.rules)?;
        store(stored)
    }

    /// Receipts without an attestation key would stop every handshake.
    fn can_give(&self, receipts: Receipts) -> Result<(), Refusal> {
        require(
            receipts == Receipts::Off || self.endorsed().is_some(),
            Refusal::NoEvidence,
        )
    }
}

fn store(key: StoredKey<'_>) -> Result<Plan, Refusal> {
    keys::check(&key)?;
    let reply = Reply::Key(key.info.clone());
    Ok(Plan::after(&Change::Key(key), reply))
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
