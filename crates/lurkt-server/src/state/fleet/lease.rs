//! For how long a replica may serve Engines without hearing from its store.

use std::{sync::Mutex, time::Duration};

use lurkt_proto::fleet::{Replicate, Standing};
use tokio::time::{Instant, sleep};

use super::replicate;
use crate::{keeper::Instance, lock};

/// The Service counts by the wall clock, which can be set back, and the monotonic clock stands
/// still while the machine sleeps. So the lease ends when either says so.
pub(super) struct Lease {
    max_stale: Duration,
    terms: Mutex<Terms>,
}

struct Terms {
    confirmed: Instant,
    /// In milliseconds since the Unix epoch.
    until: u64,
    standing: Standing,
}

impl Lease {
    pub(super) fn new(max_stale: Duration) -> Self {
        let terms = Terms {
            confirmed: Instant::now(),
            until: 0,
            standing: Standing::Serving,
        };
        Self {
            max_stale,
            terms: Mutex::new(terms),
        }
    }

    /// How often the store is asked to confirm.
    pub(super) fn interval(&self) -> Duration {
        (self.max_stale / 4).min(Duration::from_secs(1))
    }

    /// When the lease of a Service ends that knew every change at `confirmed`.
    pub(super) fn end(&self, confirmed: Instant) -> u64 {
        let left = self.max_stale.saturating_sub(confirmed.elapsed());
        lurkt_host::now().saturating_add(left.as_millis() as u64)
    }

    /// Notes that the Service has been given such a lease.
    pub(super) fn granted(&self, confirmed: Instant, until: u64) {
        let mut terms = lock(&self.terms);
        (terms.confirmed, terms.until) = (confirmed, until);
    }

    pub(super) fn standing(&self) -> Standing {
        lock(&self.terms).standing
    }

    pub(super) fn set_standing(&self, standing: Standing) {
        if std::mem::replace(&mut lock(&self.terms).standing, standing) != standing {
            tracing::warn!("this replica is now {standing}");
        }
    }

    pub(super) fn age(&self) -> Duration {
        lock(&self.terms).confirmed.elapsed()
    }

    pub(super) fn serves(&self) -> bool {
        self.standing() == Standing::Serving && self.holds()
    }

    /// Ends the Service's lease when the monotonic clock says so. It never returns.
    pub(super) async fn enforce(&self, instance: &Instance) {
        let mut held = true;
        loop {
            let left = self.max_stale.saturating_sub(self.age());
            sleep(if left.is_zero() {
                self.interval()
            } else {
                left
            })
            .await;
            let holds = self.holds();
            if !holds {
                let _ = replicate(instance, Replicate::Lease(0)).await;
            }
            if std::mem::replace(&mut held, holds) && !holds {
                tracing::error!(
                    "this replica may have missed a revocation, and refuses Engines until its store is back"
                );
            }
        }
    }

    fn holds(&self) -> bool {
        let terms = lock(&self.terms);
        terms.confirmed.elapsed() < self.max_stale && lurkt_host::now() < terms.until
    }
}
