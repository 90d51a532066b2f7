//! The open links, so that one task can close another's.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    num::NonZeroUsize,
    sync::{Arc, Mutex},
};

use lurkt_proto::operate::Peer;
use rustix::net::Shutdown;
use tokio::{sync::SetOnce, time::Instant};

use crate::{
    lock,
    net::{Origin, Socket},
};

pub(crate) struct Roster {
    max_strangers: usize,
    links: Mutex<Links>,
}

#[derive(Default)]
struct Links {
    last: u64,
    /// Each group's links by number, so oldest first.
    groups: BTreeMap<Group, BTreeMap<u64, Arc<Wire>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Strangers,
    /// Those on the folder's socket, whom no flood from outside may push out.
    LocalStrangers,
    Engine(u64),
    Admin(u64),
}

/// A link's place in the roster.
pub(super) struct Entry {
    pub(super) number: u64,
    pub(super) wire: Arc<Wire>,
    group: Group,
}

impl Roster {
    pub(crate) fn new(max_strangers: NonZeroUsize) -> Self {
        Self {
            max_strangers: max_strangers.get(),
            links: Mutex::default(),
        }
    }

    /// Numbers a new link, and closes a stranger if there are then too many.
    pub(super) fn admit(&self, socket: Socket, origin: Origin) -> Entry {
        let group = match origin {
            Origin::Admin => Group::LocalStrangers,
            _ => Group::Strangers,
        };
        let wire = Arc::new(Wire {
            socket,
            machine: origin.machine(),
            closed: SetOnce::new(),
        });
        let mut links = lock(&self.links);
        links.last += 1;
        let number = links.last;
        let strangers = links.groups.entry(group).or_default();
        strangers.insert(number, wire.clone());
        if strangers.len() > self.max_strangers
            && let Some(wire) = surplus(strangers).and_then(|number| strangers.remove(&number))
        {
            wire.close(End::Crowded);
        }
        Entry {
            number,
            wire,
            group,
        }
    }

    /// Counts a link as `peer`'s.
    pub(super) fn seat(&self, entry: &mut Entry, peer: &Peer) {
        let mut links = lock(&self.links);
        links.remove(entry);
        entry.group = match peer.admin {
            true => Group::Admin(peer.id),
            false => Group::Engine(peer.id),
        };
        let group = links.groups.entry(entry.group).or_default();
        group.insert(entry.number, entry.wire.clone());
    }

    pub(super) fn leave(&self, entry: Entry) {
        lock(&self.links).remove(&entry);
    }

    /// Closes a member's sockets. Nothing more is sent on them once this returns.
    pub(crate) fn cut(&self, member: u64) {
        let links = lock(&self.links);
        let groups = [Group::Engine(member), Group::Admin(member)];
        for group in groups.iter().filter_map(|group| links.groups.get(group)) {
            group.values().for_each(|wire| wire.close(End::Cut));
        }
    }

    pub(crate) fn close_all(&self) {
        for group in lock(&self.links).groups.values() {
            group.values().for_each(|wire| wire.close(End::Service));
        }
    }

    /// How many links are open for each role.
    pub(crate) fn census(&self) -> [(&'static str, usize); 3] {
        let (mut strangers, mut engines, mut admins) = (0, 0, 0);
        for (group, links) in &lock(&self.links).groups {
            *match group {
                Group::Strangers | Group::LocalStrangers => &mut strangers,
                Group::Engine(_) => &mut engines,
                Group::Admin(_) => &mut admins,
            } += links.len();
        }
        [
            ("unauthenticated", strangers),
            ("engine", engines),
            ("admin", admins),
        ]
    }
}

impl Links {
    fn remove(&mut self, entry: &Entry) {
        if let Some(group) = self.groups.get_mut(&entry.group) {
            group.remove(&entry.number);
            if group.is_empty() {
                self.groups.remove(&entry.group);
            }
        }
    }
}

/// The oldest link of the machine that has most, so that a flood pushes out only its own links.
fn surplus(strangers: &BTreeMap<u64, Arc<Wire>>) -> Option<u64> {
    let mut machines = HashMap::new();
    for (&number, wire) in strangers {
        machines
            .entry(wire.machine)
            .or_insert((0, Reverse(number)))
            .0 += 1;
    }
    let (_, Reverse(oldest)) = machines.into_values().max()?;
    Some(oldest)
}

/// A link's socket, and why it was closed from outside.
pub(super) struct Wire {
    pub(super) socket: Socket,
    machine: Origin,
    closed: SetOnce<End>,
}

impl Wire {
    /// The result of `work`, unless the link is closed or the deadline passes first.
    pub(super) async fn guard<T>(
        &self,
        deadline: Option<Instant>,
        work: impl Future<Output = T>,
    ) -> Result<T, End> {
        self.check()?;
        let timeout = async {
            match deadline {
                Some(deadline) => tokio::time::sleep_until(deadline).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            // Work that is ready at once costs neither a timer nor a place in a waiting list.
            biased;
            result = work => self.check().map(|()| result),
            end = self.closed.wait() => Err(*end),
            () = timeout => Err(End::Timeout),
        }
    }

    fn check(&self) -> Result<(), End> {
        self.closed.get().map_or(Ok(()), |end| Err(*end))
    }

    fn close(&self, end: End) {
        let _ = self.closed.set(end);
        self.socket.shutdown(Shutdown::Both);
    }
}

/// Why a link ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    /// The peer closed it, or the network did.
    Peer,
    /// The Service closed it.
    Closed,
    /// The peer was too slow to authenticate, to speak or to read.
    Timeout,
    /// Too many had not authenticated, and it was the oldest of the machine that had most.
    Crowded,
    /// Its member was revoked.
    Cut,
    /// The Service is being replaced or stopped.
    Service,
    /// A turn brought no answer, so it may yet be taken.
    Unanswered,
}
