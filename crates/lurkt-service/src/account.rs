//! A member, and what it may do.

use alloc::{string::String, sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use lurkt_proto::{
    Refusal,
    admin::Terms,
    link::{Grant, Member, Role},
    time::Reading,
};
use spin::RwLock;

use crate::{link::Channel, memory::Meter, require};

/// A member, and what it is using now.
pub(crate) struct Account {
    pub(crate) id: u64,
    pub(crate) links: AtomicUsize,
    pub(crate) link_bytes: Meter,
    member: RwLock<Arc<Member>>,
    terms: RwLock<Terms>,
    /// How often `member` has changed.
    pub(crate) generation: AtomicU64,
    /// When its handshakes so far will have been paid for, in nanoseconds since the Unix epoch.
    paid_at: AtomicU64,
}

impl Account {
    pub(crate) fn new(id: u64, member: Member, terms: Terms) -> Self {
        Self {
            id,
            links: AtomicUsize::new(0),
            link_bytes: Meter::default(),
            member: RwLock::new(member.into()),
            terms: RwLock::new(terms),
            generation: AtomicU64::new(0),
            paid_at: AtomicU64::new(0),
        }
    }

    pub(crate) fn member(&self) -> Arc<Member> {
        self.member.read().clone()
    }

    pub(crate) fn terms(&self) -> Terms {
        self.terms.read().clone()
    }

    /// Open links share the account, so they see the change at once. A revocation stays, though a
    /// replica that has not heard of it may still change the grant.
    pub(crate) fn set(&self, mut member: Member, terms: Terms) {
        member.revoked |= self.revoked();
        *self.terms.write() = terms;
        *self.member.write() = member.into();
        self.generation.fetch_add(1, SeqCst);
    }

    pub(crate) fn revoke(&self) {
        Arc::make_mut(&mut self.member.write()).revoked = true;
    }

    /// Refuses a member whose grant has ended, or that has not shown on `channel` what it must prove.
    pub(crate) fn meets_terms(&self, channel: &Channel, time: Reading) -> Result<(), Refusal> {
        let terms = self.terms.read();
        if let Some(expires) = terms.expires {
            require(time.trusted, Refusal::NoTime)?;
            require(time.now / 1000 < expires, Refusal::Expired)?;
        }
        channel.meets(terms.policy.as_ref(), time)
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
pub(crate) fn granted(role: &Role) -> Option<&[String]> {
    match role {
        Role::Engine(grant) => grant.keys.as_deref(),
        Role::Admin => None,
    }
}

const SECOND: u64 = 1_000_000_000;
