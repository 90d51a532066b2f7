//! The vector path: sorts a batch by kind, and gives crypto_mb the kinds that have enough lanes.
//!
//! Whatever it leaves unanswered goes to the scalar library. That includes every invalid share, so
//! each refusal is the scalar library's own.

mod agree;
mod key;
mod sign;

use alloc::vec::Vec;

use lurkt_mb::{Cpu, LANES};
use lurkt_proto::Refusal;
use rustls::crypto::SecureRandom;

pub(crate) use key::Key;

#[derive(Clone, Copy)]
pub(crate) struct Vector {
    cpu: Cpu,
    random: &'static dyn SecureRandom,
    least: BreakEven,
}

impl Vector {
    pub(crate) fn detect(random: &'static dyn SecureRandom) -> Option<Self> {
        Some(Self {
            cpu: Cpu::detect()?,
            random,
            least: BREAK_EVEN,
        })
    }

    fn random(&self) -> impl Fn(&mut [u8]) -> Option<()> {
        |bytes| self.random.fill(bytes).ok()
    }
}

/// A batch, and the results that it has so far.
pub(crate) struct Partial<'a, J, T> {
    jobs: &'a [J],
    results: Vec<Option<Result<T, Refusal>>>,
}

impl<'a, J, T> Partial<'a, J, T> {
    fn new(jobs: &'a [J]) -> Self {
        Self {
            jobs,
            results: jobs.iter().map(|_| None).collect(),
        }
    }

    /// Runs the jobs for which `lane` gives a lane, but for a remainder of fewer than `least`.
    /// `answer` turns the outcome of a lane into its job's result, if it has one.
    fn run<L, O>(
        &mut self,
        least: usize,
        lane: impl Fn(&'a J) -> Option<L>,
        call: impl FnOnce(&[L]) -> Vec<O>,
        answer: impl Fn(&J, O) -> Option<Result<T, Refusal>>,
    ) {
        if self.jobs.len() < least {
            return;
        }
        let (mut places, mut lanes) = (Vec::new(), Vec::new());
        for (place, job) in self.jobs.iter().enumerate() {
            if let Some(lane) = lane(job) {
                places.reserve(self.jobs.len() - place);
                lanes.reserve(self.jobs.len() - place);
                places.push(place);
                lanes.push(lane);
            }
        }
        let remainder = lanes.len() % LANES;
        if remainder < least {
            lanes.truncate(lanes.len() - remainder);
        }
        if lanes.is_empty() {
            return;
        }
        for (place, outcome) in places.into_iter().zip(call(&lanes)) {
            self.results[place] = answer(&self.jobs[place], outcome);
        }
    }

    /// Gives the jobs that are left to `scalar`.
    pub(crate) fn finish(
        self,
        scalar: impl Fn(&J) -> Result<T, Refusal>,
    ) -> Vec<Result<T, Refusal>> {
        let pairs = self.results.into_iter().zip(self.jobs);
        pairs
            .map(|(result, job)| result.unwrap_or_else(|| scalar(job)))
            .collect()
    }
}

/// For each kind, the fewest lanes for which one call is faster than the scalar library.
#[derive(Clone, Copy)]
struct BreakEven {
    x25519: usize,
    ecdh_p256: usize,
    ecdh_p384: usize,
    ecdsa_p256: usize,
    ecdsa_p384: usize,
    ed25519: usize,
    rsa2048: usize,
    rsa4096: usize,
}

/// Measured by the test `multi_buffer_speed`.
const BREAK_EVEN: BreakEven = BreakEven {
    x25519: 2,
    ecdh_p256: 3,
    ecdh_p384: 3,
    ecdsa_p256: 3,
    ecdsa_p384: 2,
    ed25519: 4,
    rsa2048: 3,
    rsa4096: 5,
};

#[cfg(test)]
mod tests;
