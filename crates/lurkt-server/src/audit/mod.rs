//! The audit log: every administrative act and every refusal.

mod file;
mod line;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    mem,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use prometheus_client::metrics::counter::Counter;
use time::OffsetDateTime;
use tokio::{sync::Notify, time::Instant};

use self::file::Files;
pub(crate) use self::line::{Line, Outcome};
use crate::{blocking, lock, net::Origin, shared::Shared};

/// Lines wait in memory, so that a handshake never waits for the disk.
pub(crate) struct Audit {
    waiting: Mutex<Waiting>,
    wake: Notify,
    /// Locked from taking lines until they are written, which keeps them in order.
    files: Mutex<Files>,
    lost: Counter,
}

#[derive(Default)]
struct Waiting {
    due: Vec<Entry>,
    /// The refusals of this second without their ports, and the repeats of each.
    seen: HashMap<Line, Option<Entry>>,
}

struct Entry {
    line: Line,
    time: OffsetDateTime,
    count: u64,
}

impl Audit {
    pub(crate) fn new(dir: &Path, file_size: u64, lost: Counter) -> Self {
        Self {
            waiting: Mutex::default(),
            wake: Notify::new(),
            files: Mutex::new(Files::new(dir, file_size)),
            lost,
        }
    }

    /// Queues a line, or counts it if it repeats a refusal of this second.
    pub(crate) fn note(&self, mut line: Line) {
        let entry = |line| Entry {
            line,
            time: OffsetDateTime::now_utc(),
            count: 1,
        };
        let mut waiting = lock(&self.waiting);
        if Outcome::ACTS.contains(&line.outcome) {
            waiting.due.push(entry(line));
            return self.wake.notify_one();
        }
        let mut key = Line {
            origin: line.origin.map(Origin::machine),
            ..line.clone()
        };
        // A flood from many addresses, and then one from many members, loses its details.
        if waiting.seen.len() >= DETAILED && !waiting.seen.contains_key(&key) {
            (key.origin, key.subject) = (None, String::new());
            if waiting.seen.len() >= 2 * DETAILED && !waiting.seen.contains_key(&key) {
                (key.tenant, key.member) = (None, None);
            }
            line = key.clone();
        }
        match waiting.seen.get_mut(&key) {
            Some(Some(repeats)) => repeats.count += 1,
            Some(repeats) => *repeats = Some(entry(line)),
            None => {
                waiting.seen.insert(key, None);
                waiting.due.push(entry(line));
                self.wake.notify_one();
            }
        }
    }

    /// Writes the lines that are due. If that fails they are only traced: nothing stops for it.
    pub(crate) fn flush(&self) {
        let files = lock(&self.files);
        let due = mem::take(&mut lock(&self.waiting).due);
        if due.is_empty() {
            return;
        }
        let mut lines = Vec::new();
        for entry in &due {
            entry.line.trace(entry.count);
            entry.line.write(entry.time, entry.count, &mut lines);
        }
        let has_act = due
            .iter()
            .any(|entry| Outcome::ACTS.contains(&entry.line.outcome));
        if let Err(error) = files.append(&lines, has_act) {
            self.lost.inc_by(due.len() as u64);
            tracing::error!(%error, lines = due.len(), "cannot write the audit log");
        }
    }

    /// Makes the counts of this second's repeats due, and starts the next second.
    pub(crate) fn end_second(&self) {
        let Waiting { due, seen } = &mut *lock(&self.waiting);
        due.extend(seen.drain().filter_map(|(_, repeats)| repeats));
    }
}

/// Writes refusals as they come, until the server stops.
pub(crate) async fn write(shared: Arc<Shared>) {
    let audit = &shared.audit;
    let mut second_ends = Instant::now() + SECOND;
    loop {
        let next = tokio::time::timeout_at(second_ends, audit.wake.notified());
        if shared.unless_stopped(next).await.is_none() {
            return;
        }
        if Instant::now() >= second_ends {
            audit.end_second();
            second_ends = Instant::now() + SECOND;
        }
        if !lock(&audit.waiting).due.is_empty() {
            let shared = shared.clone();
            let _ = blocking(move || shared.audit.flush()).await;
        }
    }
}

/// How many different refusals in one second keep their address and subject.
const DETAILED: usize = 64;
const SECOND: Duration = Duration::from_secs(1);
