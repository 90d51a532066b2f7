//! When to renew, and when to try again. Times are seconds since the Unix epoch.

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub(super) fn now() -> u64 {
    lurkt_host::now() / 1000
}

/// When a certificate that is valid during `life` is due.
///
/// In a window that its CA suggests (RFC 9773, 4.2), `seed` picks the moment, so that every run
/// picks the same. No window takes the last tenth of its life, which is kept for failures.
pub(super) fn due(life: &Range<u64>, window: Option<Range<u64>>, seed: u64) -> u64 {
    let length = life.end.saturating_sub(life.start);
    match window.filter(|window| !window.is_empty()) {
        Some(window) => (fastrand::Rng::with_seed(seed).u64(window)).min(life.end - length / 10),
        None => life.end - length / 3,
    }
}

/// The failed attempts at one certificate.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Backoff {
    failures: u32,
    /// The end of our own pause.
    paused_until: u64,
    /// The end of the CA's Retry-After.
    refused_until: u64,
}

impl Backoff {
    /// Counts a failure. The pause doubles, and is drawn from the upper half of its range.
    pub(super) fn fail(&mut self, now: u64) {
        let most = MAX_PAUSE.min(MIN_PAUSE << self.failures.min(16));
        self.failures = self.failures.saturating_add(1);
        self.paused_until = now + fastrand::u64(most / 2..=most);
    }

    pub(super) fn refuse_until(&mut self, time: u64) {
        self.refused_until = self.refused_until.max(time);
    }

    /// When the next attempt may be made, unless that is now. `force` overrides only our own pause.
    ///
    /// A time further off than any that is ever noted came from a wrong clock, and is passed over.
    pub(super) fn until(&self, now: u64, force: bool) -> Option<u64> {
        let ahead = |time: u64, most| (now < time && time <= now + most).then_some(time);
        let own = ahead(self.paused_until, 2 * MAX_PAUSE).filter(|_| !force);
        own.max(ahead(self.refused_until, 2 * MAX_RETRY_AFTER))
    }

    /// Whether nobody has tried for so long that it can be forgotten.
    pub(super) fn is_stale(&self, now: u64) -> bool {
        now.saturating_sub(self.paused_until.max(self.refused_until)) > 30 * DAY
    }
}

const DAY: u64 = 24 * 60 * 60;
const MIN_PAUSE: u64 = 2 * 60;
const MAX_PAUSE: u64 = 6 * 60 * 60;
/// Let's Encrypt's longest limits last a week.
pub(super) const MAX_RETRY_AFTER: u64 = 8 * DAY;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_due_in_its_window_or_after_two_thirds() {
        let life = 1000..1900;
        assert_eq!(due(&life, None, 0), 1600);
        assert_eq!(due(&life, Some(1200..1200), 0), 1600);
        assert_eq!(due(&life, Some(5000..6000), 0), 1810);
        for seed in 0..100 {
            let time = due(&life, Some(1200..1300), seed);
            assert!((1200..1300).contains(&time));
            assert_eq!(due(&life, Some(1200..1300), seed), time);
        }
    }

    #[test]
    fn the_pause_doubles_up_to_its_limit_and_force_does_not_override_the_ca() {
        let mut backoff = Backoff::default();
        assert_eq!(backoff.until(0, false), None);
        for failures in 0..40 {
            backoff.fail(0);
            let most = MAX_PAUSE.min(120 << failures);
            assert!((most / 2..=most).contains(&backoff.until(0, false).unwrap()));
        }
        assert_eq!(backoff.until(0, true), None);
        backoff.refuse_until(DAY);
        assert_eq!(backoff.until(0, true), Some(DAY));
        assert_eq!(backoff.until(DAY, false), None);
    }

    #[test]
    fn a_clock_that_was_years_ahead_does_not_stop_renewals() {
        let mut backoff = Backoff::default();
        backoff.fail(1000 * DAY);
        backoff.refuse_until(1001 * DAY);
        assert_eq!(backoff.until(DAY, false), None);
    }
}
