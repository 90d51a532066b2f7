//! A tenant's keys and members, and what each member may do with them.

use alloc::{string::String, sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};

use lurkt_evidence::Policy;
use lurkt_proto::{
    Buffer, KeyInfo, Refusal,
    admin::{Receipts, Rules},
    frame, limits,
    link::{Grant, Member, Role},
};
use serde::{Deserialize, Serialize};
use spin::RwLock;

use crate::{
    keys::{self, Key, Keys},
    link::Channel,
    memory::Meter,
    require,
    shards::Shards,
};

#[derive(Default)]
pub(crate) struct Tenant {
    /// Empty for the host's own keys.
    pub(crate) name: String,
    pub(crate) keys: Keys,
    pub(crate) link_bytes: Meter,
    /// Whether an operator has begun to revoke its members, who could otherwise add more as fast.
    pub(crate) closed: AtomicBool,
    accounts: Shards<Account>,
    /// How often its keys have changed.
    generation: AtomicU64,
}

/// The new content of one part of a tenant. This is what a stored record holds.
#[derive(Serialize, Deserialize)]
pub(crate) enum Change<'a> {
    Key {
        tenant: &'a str,
        info: KeyInfo,
        pkcs8: &'a [u8],
        rules: Rules,
    },
    NoKey {
        tenant: &'a str,
        name: &'a str,
    },
    Member {
        id: u64,
        member: Member,
        policy: Option<Policy>,
    },
}

impl Change<'_> {
    /// Brings a change from a record of version 1, which lacks each variant's last field, up to date.
    pub(crate) fn upgrade(encoded: &mut Buffer) {
        match encoded.first() {
            Some(0) => frame::encode(encoded, &Rules::default()),
            Some(2) => frame::encode(encoded, &None::<Policy>),
            _ => {}
        }
    }

    /// The tenant, kind and name of the part.
    pub(crate) fn subject(&self) -> [&str; 3] {
        match self {
            Self::Key { tenant, info, .. } => [tenant, "key", &info.name],
            Self::NoKey { tenant, name } => [tenant, "key", name],
            Self::Member { member, .. } => [&member.tenant, "member", &member.name],
        }
    }

    /// No less than the heap that the part takes, with its key loaded and its record counted.
    pub(crate) fn cost(&self) -> usize {
        match self {
            Self::Key {
                info, pkcs8, rules, ..
            } => {
                let ledger = if rules.receipts == Receipts::Off {
                    0
                } else {
                    1024
                };
                let chain: usize = info.chain.iter().map(|der| der.len() + 96).sum();
                1024 + 3 * pkcs8.len() + chain + ledger + policy_cost(&rules.engines)
            }
            Self::NoKey { .. } => 128,
            Self::Member { member, policy, .. } => {
                let names = granted(&member.role).unwrap_or_default().iter();
                1024 + names.map(|name| name.len() + 96).sum::<usize>() + policy_cost(policy)
            }
        }
    }
}

impl Tenant {
    pub(crate) fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    pub(crate) fn apply(&self, change: Change<'_>) {
        match change {
            Change::Key {
                info, pkcs8, rules, ..
            } => {
                let key = Arc::new(Key::new(&self.name, info, pkcs8, rules));
                self.keys.insert(&key.info.name, key.clone());
            }
            Change::NoKey { name, .. } => self.keys.remove(name),
            Change::Member { id, member, policy } => {
                return self.set_member(id, member.into(), policy);
            }
        }
        self.generation.fetch_add(1, SeqCst);
    }

    /// Changes whenever the keys that `account` sees may have.
    pub(crate) fn generation(&self, account: &Account) -> u64 {
        self.generation.load(SeqCst) + account.generation.load(SeqCst)
    }

    pub(crate) fn account(&self, name: &str) -> Result<Arc<Account>, Refusal> {
        self.accounts.find(name).ok_or(Refusal::UnknownMember)
    }

    pub(crate) fn member_count(&self) -> usize {
        self.accounts.count()
    }

    /// A page of members.
    pub(crate) fn members(&self, after: &str) -> Vec<Member> {
        let members = self
            .accounts
            .after(after)
            .map(|account| Member::clone(&account.member()));
        crate::page(members, |member| {
            (3 + granted(&member.role).map_or(0, <[_]>::len)) * limits::NAME
        })
    }

    /// A page of the keys that `account` may see.
    pub(crate) fn key_page(&self, account: Option<&Account>, after: &str) -> Vec<KeyInfo> {
        let member = account.map(Account::member);
        match member.as_ref().and_then(|member| granted(&member.role)) {
            Some(names) => keys::page(
                names
                    .iter()
                    .filter(|name| name.as_str() > after)
                    .filter_map(|name| self.keys.find(name)),
            ),
            None => keys::page(self.keys.after(after)),
        }
    }

    /// Open links share the account, so they see a change to it at once.
    fn set_member(&self, id: u64, member: Arc<Member>, policy: Option<Policy>) {
        match self.account(&member.name) {
            Ok(account) if account.id == id => {
                *account.policy.write() = policy;
                *account.member.write() = member;
                account.generation.fetch_add(1, SeqCst);
            }
            _ => self.accounts.insert(
                &member.name,
                Arc::new(Account::new(id, member.clone(), policy)),
            ),
        }
    }
}

/// A member, and what it is using now.
pub(crate) struct Account {
    pub(crate) id: u64,
    pub(crate) links: AtomicUsize,
    pub(crate) link_bytes: Meter,
    member: RwLock<Arc<Member>>,
    /// What it must prove.
    policy: RwLock<Option<Policy>>,
    /// How often `member` has changed.
    generation: AtomicU64,
    /// When its handshakes so far will have been paid for, in nanoseconds since the Unix epoch.
    paid_at: AtomicU64,
}

impl Account {
    fn new(id: u64, member: Arc<Member>, policy: Option<Policy>) -> Self {
        Self {
            id,
            links: AtomicUsize::new(0),
            link_bytes: Meter::default(),
            member: RwLock::new(member),
            policy: RwLock::new(policy),
            generation: AtomicU64::new(0),
            paid_at: AtomicU64::new(0),
        }
    }

    pub(crate) fn member(&self) -> Arc<Member> {
        self.member.read().clone()
    }

    pub(crate) fn policy(&self) -> Option<Policy> {
        self.policy.read().clone()
    }

    /// Refuses a member that has not shown on `channel` what it must prove.
    pub(crate) fn meets_policy(&self, channel: &Channel, now: u64) -> Result<(), Refusal> {
        channel.meets(self.policy.read().as_ref(), now)
    }

    pub(crate) fn revoked(&self) -> bool {
        self.member.read().revoked
    }

    /// Counts one handshake with the named key, if the grant allows both.
    ///
    /// A key outside the grant is refused as one that does not exist.
    pub(crate) fn charge(&self, key: &str, now: u64) -> Result<(), Refusal> {
        let Role::Engine(Grant { keys, rate }) = &self.member.read().role else {
            return Err(Refusal::Forbidden);
        };
        let listed =
            |keys: &Vec<String>| keys.binary_search_by(|name| name.as_str().cmp(key)).is_ok();
        require(keys.as_ref().is_none_or(listed), Refusal::UnknownKey)?;
        let Some(rate) = rate else { return Ok(()) };
        let (now, cost) = (
            now.saturating_mul(1_000_000),
            SECOND / u64::from(rate.get()),
        );
        let pay = |paid_at: u64| {
            // A debt of more than two seconds means that the clock was turned back.
            let debt = Some(paid_at.saturating_sub(now)).filter(|debt| *debt <= 2 * SECOND);
            let debt = debt.unwrap_or(0) + cost;
            (debt <= SECOND).then(|| now.saturating_add(debt))
        };
        require(
            self.paid_at.fetch_update(SeqCst, SeqCst, pay).is_ok(),
            Refusal::RateLimited,
        )
    }
}

fn policy_cost(policy: &Option<Policy>) -> usize {
    let expectations = policy.iter().flat_map(Policy::expectations);
    let cost = |it: &lurkt_evidence::Expectation| {
        let digests = it.measurements.len() + it.signers.len() + it.registers.len();
        1024 + 160 * digests + 2 * it.allow_tcb.len()
    };
    expectations.map(cost).sum()
}

/// The names in a role's grant, unless it reaches all keys.
fn granted(role: &Role) -> Option<&[String]> {
    match role {
        Role::Engine(grant) => grant.keys.as_deref(),
        Role::Admin => None,
    }
}

pub(crate) fn check_name(name: &str) -> Result<(), Refusal> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    require(
        (1..=limits::NAME).contains(&name.len()) && name.bytes().all(plain),
        Refusal::BadName,
    )
}

const SECOND: u64 = 1_000_000_000;
