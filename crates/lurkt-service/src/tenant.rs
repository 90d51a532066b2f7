//! A tenant's keys and members, and what each member may do with them.

use alloc::{string::String, sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use lurkt_proto::{
    KeyInfo, Refusal, limits,
    link::{Grant, Member, Role},
};
use serde::{Deserialize, Serialize};
use spin::RwLock;

use crate::{
    keys::{self, Key, Keys},
    require,
    shards::Shards,
};

#[derive(Default)]
pub(crate) struct Tenant {
    /// Empty for the host's own keys.
    pub(crate) name: String,
    pub(crate) keys: Keys,
    accounts: Shards<Account>,
    generation: AtomicU64,
}

/// The new content of one part of a tenant. This is what a stored record holds.
#[derive(Serialize, Deserialize)]
pub(crate) enum Change<'a> {
    Key {
        tenant: &'a str,
        info: KeyInfo,
        pkcs8: &'a [u8],
    },
    NoKey {
        tenant: &'a str,
        name: &'a str,
    },
    Member {
        id: u64,
        member: Member,
    },
}

impl Change<'_> {
    /// The tenant, kind and name of the part.
    pub(crate) fn subject(&self) -> [&str; 3] {
        match self {
            Self::Key { tenant, info, .. } => [tenant, "key", &info.name],
            Self::NoKey { tenant, name } => [tenant, "key", name],
            Self::Member { member, .. } => [&member.tenant, "member", &member.name],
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
            Change::Key { info, pkcs8, .. } => {
                let key = Arc::new(Key::new(&self.name, info, pkcs8));
                self.keys.insert(&key.info.name, key.clone());
            }
            Change::NoKey { name, .. } => self.keys.remove(name),
            // Open links share the account, so they see a change to it at once.
            Change::Member { id, member } => match self.account(&member.name) {
                Ok(account) if account.id == id => *account.member.write() = member,
                _ => self
                    .accounts
                    .insert(&member.name.clone(), Arc::new(Account::new(id, member))),
            },
        }
        self.generation.fetch_add(1, SeqCst);
    }

    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(SeqCst)
    }

    pub(crate) fn account(&self, name: &str) -> Result<Arc<Account>, Refusal> {
        self.accounts.find(name).ok_or(Refusal::UnknownMember)
    }

    pub(crate) fn member_count(&self) -> usize {
        self.accounts.count()
    }

    /// A page of members.
    pub(crate) fn members(&self, after: &str) -> Vec<Member> {
        let members = self.accounts.after(after).map(|account| account.member());
        crate::page(members, |member| {
            (3 + granted(&member.role).map_or(0, <[_]>::len)) * limits::NAME
        })
    }

    /// A page of the keys that `account` may see.
    pub(crate) fn key_page(&self, account: Option<&Account>, after: &str) -> Vec<KeyInfo> {
        let role = account.map(|account| account.member().role);
        match role.as_ref().and_then(granted) {
            Some(names) => keys::page(
                names
                    .iter()
                    .filter(|name| name.as_str() > after)
                    .filter_map(|name| self.keys.find(name)),
            ),
            None => keys::page(self.keys.after(after)),
        }
    }
}

/// A member, and what it is using now.
pub(crate) struct Account {
    pub(crate) id: u64,
    pub(crate) links: AtomicUsize,
    member: RwLock<Member>,
    /// When its handshakes so far will have been paid for, in nanoseconds since the Unix epoch.
    paid_at: AtomicU64,
}

impl Account {
    fn new(id: u64, member: Member) -> Self {
        Self {
            id,
            links: AtomicUsize::new(0),
            member: RwLock::new(member),
            paid_at: AtomicU64::new(0),
        }
    }

    pub(crate) fn member(&self) -> Member {
        self.member.read().clone()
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
