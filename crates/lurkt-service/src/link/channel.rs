//! What ties evidence to one link, and what its member has shown on it.

use lurkt_evidence::{Binding, Claim, Claims, Policy, Presentation, Refused, Role};
use lurkt_proto::{Refusal, Suite, time::Reading};
use spin::Mutex;

use crate::{require, schedule::Secret};

pub(crate) struct Channel {
    /// What the Service's proof is about.
    pub(crate) service: Binding,
    member: Binding,
    shown: Mutex<Shown>,
}

#[derive(Default)]
struct Shown {
    claims: Option<Claims>,
    /// A second, and how many presentations came in it.
    tally: (u64, u8),
}

impl Channel {
    /// `exporter` is the link's exporter master secret.
    pub(super) fn new(suite: Suite, exporter: &[u8]) -> Self {
        let exporter = Secret::new(suite, exporter);
        Self {
            service: exporter.export(Role::Service.label()),
            member: exporter.export(Role::Member.label()),
            shown: Mutex::default(),
        }
    }

    /// Verifies the member's evidence. Policies are applied at each use, so that a change to one
    /// reaches open links.
    pub(crate) fn appraise(&self, presentation: &Presentation, now: u64) -> Result<(), Refusal> {
        let (mut shown, now) = (self.shown.lock(), now / 1000);
        let before = if shown.tally.0 == now {
            shown.tally.1
        } else {
            0
        };
        require(before < PER_SECOND, Refusal::RateLimited)?;
        *shown = Shown {
            claims: None,
            tally: (now, before + 1),
        };
        shown.claims = Some(appraise(presentation, Role::Member, &self.member, now)?);
        Ok(())
    }

    /// Refuses a member whose evidence does not meet `policy` now.
    pub(crate) fn meets(&self, policy: Option<&Policy>, time: Reading) -> Result<(), Refusal> {
        let Some(policy) = policy else { return Ok(()) };
        require(time.trusted, Refusal::NoTime)?;
        let shown = self.shown.lock();
        (policy.check(shown.claims.as_ref().ok_or(MISSING)?, time.now / 1000)).map_err(refusal)
    }

    /// No less than the heap that its claims take.
    pub(super) fn cost(&self) -> usize {
        self.shown.lock().claims.as_ref().map_or(0, |_| 4 * 1024)
    }
}

/// The claims of evidence that is genuine, and whose key has signed `binding` in `role`.
pub(crate) fn appraise(
    presentation: &Presentation,
    role: Role,
    binding: &Binding,
    now: u64,
) -> Result<Claims, Refusal> {
    let evidence = presentation.evidence.as_ref().ok_or(MISSING)?;
    let claims = evidence.verify(now).map_err(refusal)?;
    let checked = presentation.proof.check(&claims, role, binding);
    checked.map(|()| claims).map_err(refusal)
}

fn refusal(refused: Refused) -> Refusal {
    Refusal::Evidence(refused.claim())
}

const MISSING: Refusal = Refusal::Evidence(Claim::Missing);

/// Verifying a quote takes as long as a few handshakes, and no grant's rate counts it.
const PER_SECOND: u8 = 8;
