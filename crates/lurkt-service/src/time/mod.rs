//! The time of a state: the host's word, or signed time if the operators ask for that.
//!
//! Signed time is that of the last answer, plus what the host says has passed since. A host that
//! stops its clock and withholds answers gains at most two answers' worth of handshakes: one for the
//! answer in use, and one for the answer to the last query, which it may have put aside.

mod roughtime;

use alloc::vec::Vec;
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};

use lurkt_crypto::Backend;
use lurkt_proto::{
    Refusal, limits,
    time::{Queries, Reading, TimePolicy},
};
use spin::RwLock;

use crate::require;

#[derive(Default)]
pub(crate) struct Clock {
    signed: RwLock<Option<Signed>>,
    /// The handshakes since the last answer.
    handshakes: AtomicU64,
}

/// Times are in milliseconds.
struct Signed {
    policy: TimePolicy,
    /// The last answer, and the host's time when it came.
    anchor: Option<(u64, u64)>,
    /// For each server, the open query and the answer to it.
    asked: Vec<(Vec<u8>, Option<u64>)>,
}

impl Clock {
    pub(crate) fn set(&self, policy: Option<&TimePolicy>) {
        let mut signed = self.signed.write();
        if signed.as_ref().map(|signed| &signed.policy) != policy {
            *signed = policy.map(|policy| Signed {
                policy: policy.clone(),
                anchor: None,
                asked: Vec::new(),
            });
        }
    }

    pub(crate) fn read(&self, host: u64) -> Reading {
        let signed = self.signed.read();
        let now = (signed.as_ref()).map_or(Some(host), |it| it.now(host, self.spent(), 1));
        Reading {
            now: now.unwrap_or(host),
            trusted: now.is_some(),
        }
    }

    pub(crate) fn spend(&self, handshakes: usize) {
        self.handshakes.fetch_add(handshakes as u64, SeqCst);
    }

    /// New queries, once a quarter of the last answer's life is over.
    pub(crate) fn ask(&self, crypto: &Backend, host: u64) -> Result<Option<Queries>, Refusal> {
        let mut signed = self.signed.write();
        let due = |it: &&mut Signed| it.now(host, self.spent(), 4).is_none();
        let Some(signed) = signed.as_mut().filter(due) else {
            return Ok(None);
        };
        let mut nonce = [0; 32];
        crypto.random(&mut nonce)?;
        let servers = signed.policy.servers.iter();
        signed.asked = (servers.map(|it| (roughtime::request(&it.key, &nonce), None))).collect();
        Ok(Some(Queries {
            policy: signed.policy.clone(),
            packets: signed.asked.iter().map(|it| it.0.clone().into()).collect(),
        }))
    }

    /// Takes one server's answer, and gives the time if a quorum now agrees with it.
    pub(crate) fn tell(
        &self,
        server: usize,
        packet: &[u8],
        host: u64,
    ) -> Result<Option<Reading>, Refusal> {
        let mut signed = self.signed.write();
        let signed = signed.as_mut().ok_or(Refusal::BadHandle)?;
        let key = (signed.policy.servers.get(server)).map(|server| &server.key);
        let (key, (request, answer)) =
            (key.zip(signed.asked.get_mut(server))).ok_or(Refusal::BadHandle)?;
        let now = roughtime::verify(key, request, packet).ok_or(Refusal::BadTime)?;
        *answer = Some(now);
        let answers = signed.asked.iter().filter_map(|(_, answer)| *answer);
        let agreeing = answers.filter(|other| other.abs_diff(now) <= TOLERANCE);
        if agreeing.count() < signed.policy.quorum.get().into() {
            return Ok(None);
        }
        signed.asked.clear();
        signed.anchor = Some((now, host));
        self.handshakes.store(0, SeqCst);
        Ok(Some(Reading { now, trusted: true }))
    }

    fn spent(&self) -> u64 {
        self.handshakes.load(SeqCst)
    }
}

impl Signed {
    /// The time, while less than one `part`th of the last answer's life is over.
    fn now(&self, host: u64, handshakes: u64, part: u64) -> Option<u64> {
        let (signed, then) = self.anchor?;
        let (policy, passed) = (&self.policy, host.saturating_sub(then));
        // Threads see the host's clock a little apart. More than that, and it was turned back.
        let fresh = then.saturating_sub(host) < 1000
            && passed.saturating_mul(part) < u64::from(policy.max_age.get()) * 1000
            && handshakes.saturating_mul(part) < policy.handshakes.get().into();
        fresh.then(|| signed.saturating_add(passed))
    }
}

/// Refuses a policy that cannot be met, or that one server could meet twice.
pub(crate) fn check(policy: &TimePolicy) -> Result<(), Refusal> {
    let servers = &policy.servers;
    require(servers.len() <= limits::TIME_SERVERS, Refusal::TooLarge)?;
    let valid = servers.iter().enumerate().all(|(index, server)| {
        (1..=260).contains(&server.address.len())
            && server.address.bytes().all(|byte| byte.is_ascii_graphic())
            && servers[..index].iter().all(|it| it.key != server.key)
    });
    require(
        valid && usize::from(policy.quorum.get()) <= servers.len(),
        Refusal::BadTime,
    )
}

/// How far apart, in milliseconds, the answers of servers that agree may be.
const TOLERANCE: u64 = 30_000;
