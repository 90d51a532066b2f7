//! Whose turn is next. Every queue here is first in, first out.

use std::{
    collections::HashMap,
    num::NonZeroUsize,
    sync::{Arc, Mutex},
};

use lurkt_proto::{limits, operate::Peer};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{lock, net::Origin};

/// Nested queues, so that a member has few turns in its tenant's and a tenant few in the last.
pub(crate) struct Gate {
    workers: usize,
    all: Arc<Semaphore>,
    strangers: Arc<Semaphore>,
    /// Apart from the others, so that no flood from outside delays a local revocation.
    local_strangers: Arc<Semaphore>,
    /// Likewise, so that no remote administrator's queue does.
    local_admins: Arc<Semaphore>,
    /// Held from an administrator's turn until its record is stored and the Service told.
    changes: Arc<Semaphore>,
    /// It grows with the members, whom the Service limits and never forgets.
    tenants: Mutex<HashMap<String, Tenant>>,
}

struct Tenant {
    engines: Arc<Semaphore>,
    admins: Arc<Semaphore>,
    /// By name and by whether it is an administrator's, since a revoked name can change its role.
    members: HashMap<(String, bool), Arc<Semaphore>>,
}

impl Gate {
    pub(crate) fn new(workers: NonZeroUsize) -> Self {
        let workers = workers.get().min(limits::LINKS);
        Self {
            workers,
            all: queue(2 * workers),
            strangers: queue(workers.div_ceil(2)),
            local_strangers: queue(1),
            local_admins: queue(1),
            changes: queue(1),
            tenants: Mutex::default(),
        }
    }

    /// The way of a link whose peer is not known yet.
    pub(super) fn stranger(&self, origin: Origin) -> Route {
        let group = match origin {
            Origin::Admin => &self.local_strangers,
            _ => &self.strangers,
        };
        Route([None, Some(group.clone()), Some(self.all.clone())])
    }

    /// The way of a link whose peer is known.
    pub(super) fn known(&self, peer: &Peer, origin: Origin) -> Route {
        let mut route = self.member(peer);
        if peer.admin && origin == Origin::Admin {
            route.0[..2].clone_from_slice(&[None, Some(self.local_admins.clone())]);
        }
        route
    }

    fn member(&self, peer: &Peer) -> Route {
        let mut tenants = lock(&self.tenants);
        let tenant = tenants
            .entry(peer.tenant.clone())
            .or_insert_with(|| Tenant {
                // One place is always left for the other tenants.
                engines: queue(2 * self.workers - 1),
                admins: queue(1),
                members: HashMap::new(),
            });
        let (places, group, last) = match peer.admin {
            true => (1, &tenant.admins, &self.changes),
            false => (self.workers, &tenant.engines, &self.all),
        };
        let own = tenant.members.entry((peer.name.clone(), peer.admin));
        let own = own.or_insert_with(|| queue(places));
        Route([&*own, group, last].map(|queue| Some(queue.clone())))
    }

    /// Waits for the change in progress, and lets no other start while the result lives.
    pub(crate) async fn exclude_changes(&self) -> Option<SemaphorePermit<'_>> {
        self.changes.acquire().await.ok()
    }
}

/// The queues that each of a link's turns goes through, narrowest first.
pub(super) struct Route([Option<Arc<Semaphore>>; 3]);

impl Route {
    /// The link may take one turn while the result lives.
    pub(super) async fn enter(&self) -> [Option<SemaphorePermit<'_>>; 3] {
        let mut permits = [None, None, None];
        for (permit, queue) in permits.iter_mut().zip(&self.0) {
            if let Some(queue) = queue {
                // No queue is ever closed.
                *permit = queue.acquire().await.ok();
            }
        }
        permits
    }
}

fn queue(places: usize) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(places))
}

#[cfg(test)]
mod tests {
    use std::{
        pin::pin,
        task::{Context, Poll, Waker},
    };

    use super::*;

    #[test]
    fn each_group_has_only_so_many_turns_in_progress() {
        let gate = Gate::new(NonZeroUsize::new(4).unwrap());
        let member = |tenant: &str, name: &str, admin| {
            gate.member(&Peer {
                id: 0,
                tenant: tenant.into(),
                name: name.into(),
                admin,
            })
        };
        let engine = |tenant, name| member(tenant, name, false);
        for (routes, most) in [
            (vec![engine("a", "x")], 4),
            (vec![engine("a", "x"), engine("a", "y")], 7),
            (
                vec![engine("a", "x"), engine("b", "x"), engine("c", "x")],
                8,
            ),
            (vec![gate.stranger(Origin::Unix)], 2),
            (vec![gate.stranger(Origin::Admin)], 1),
            (vec![member("a", "z", true), member("b", "z", true)], 1),
        ] {
            let cx = &mut Context::from_waker(Waker::noop());
            let mut routes = routes.iter().cycle();
            let mut enter = || routes.next().unwrap().enter();
            let mut turns: Vec<_> = (0..most).map(|_| pin!(enter()).poll(cx)).collect();
            assert!(turns.iter().all(Poll::is_ready), "{most}");
            let mut next = pin!(enter());
            assert!(next.as_mut().poll(cx).is_pending(), "{most}");
            turns.clear();
            assert!(next.poll(cx).is_ready(), "{most}");
        }
    }
}
