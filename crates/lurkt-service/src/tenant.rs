//! A tenant's keys and members.

use alloc::{boxed::Box, string::String, sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use lurkt_proto::{
    KeyInfo, Refusal,
    admin::{KeyChallenges, Terms},
    change::{StoredKey, TenantSettings},
    limits,
    link::Member,
};
use spin::RwLock;

use crate::{
    account::{Account, granted},
    keys::{self, Key, Keys},
    memory::Meter,
    require,
    shards::Shards,
};

#[derive(Default)]
pub(crate) struct Tenant {
    /// Empty for the host's own keys.
    pub(crate) name: String,
    pub(crate) keys: Keys,
    /// The names of the keys that it has removed, which a restore does not bring back unasked.
    pub(crate) removed: Shards<String>,
    pub(crate) accounts: Shards<Account>,
    pub(crate) settings: RwLock<TenantSettings>,
    pub(crate) link_bytes: Meter,
    /// Whether an operator has begun to revoke its members, who could otherwise add more as fast.
    pub(crate) closed: AtomicBool,
    /// How often its keys have changed.
    generation: AtomicU64,
}

impl Tenant {
    pub(crate) fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    pub(crate) fn set_key(&self, key: StoredKey<'_>) {
        let key = Arc::new(Key::new(key));
        self.keys.insert(&key.info.name, key.clone());
        self.removed.remove(&key.info.name);
        self.generation.fetch_add(1, SeqCst);
    }

    pub(crate) fn remove_key(&self, name: &str) {
        self.keys.remove(name);
        self.removed.insert(name, Arc::new(name.into()));
        self.generation.fetch_add(1, SeqCst);
    }

    pub(crate) fn set_member(&self, id: u64, member: Member, terms: Terms) -> Arc<Account> {
        if let Some(account) = self.accounts.find(&member.name).filter(|it| it.id == id) {
            account.set(member, terms);
            return account;
        }
        let account = Arc::new(Account::new(id, member, terms));
        (self.accounts).insert(&account.member().name, account.clone());
        account
    }

    /// Changes whenever the keys that `account` sees may have.
    pub(crate) fn generation(&self, account: &Account) -> u64 {
        self.generation.load(SeqCst) + account.generation.load(SeqCst)
    }

    pub(crate) fn account(&self, name: &str) -> Result<Arc<Account>, Refusal> {
        self.accounts.find(name).ok_or(Refusal::UnknownMember)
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
        self.visible(account, after, |keys| keys::page(keys))
    }

    /// A page of their challenges.
    pub(crate) fn challenges(&self, account: Option<&Account>, after: &str) -> Vec<KeyChallenges> {
        self.visible(account, after, |keys| {
            let challenged = keys.filter(|key| !key.particulars.challenges.is_empty());
            let items = challenged.map(|key| KeyChallenges {
                key: key.info.name.clone(),
                challenges: key.particulars.challenges.clone(),
            });
            crate::page(items, |it| {
                limits::NAME + keys::challenges_len(&it.challenges)
            })
        })
    }

    fn visible<T>(
        &self,
        account: Option<&Account>,
        after: &str,
        take: impl FnOnce(Box<dyn Iterator<Item = Arc<Key>> + '_>) -> T,
    ) -> T {
        let member = account.map(Account::member);
        take(match member.as_ref().and_then(|it| granted(&it.role)) {
            Some(names) => {
                let later = names.iter().filter(|name| name.as_str() > after);
                Box::new(later.filter_map(|name| self.keys.find(name)))
            }
            None => Box::new(self.keys.after(after)),
        })
    }
}

pub(crate) fn check_name(name: &str) -> Result<(), Refusal> {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    require(
        (1..=limits::NAME).contains(&name.len()) && name.bytes().all(plain),
        Refusal::BadName,
    )
}
