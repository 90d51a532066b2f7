//! Checks receipt files offline: their evidence, their signatures and their chains.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::String,
    vec::Vec,
};

use super::{Chain, Entry, Position, Receipt, Signed, Unreadable, entries};
use crate::{AttestationKey, Claim, Claims, Evidence, Policy, Refused};

/// Where a live Service has said that a key's chain has come to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    /// The Service's public key.
    pub service: [u8; 32],
    /// `TENANT/KEY`.
    pub key: String,
    /// The position of the next receipt, unless the key has given none in this run.
    pub next: Option<Position>,
}

/// What is wrong with a receipt.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The file does not read here.
    #[error("{0}")]
    Unreadable(Unreadable),
    /// The evidence for its signer fails. It is reported once for each signer in a file.
    #[error("its evidence is refused: {0}")]
    Evidence(Refused),
    /// Its signature fails.
    #[error("altered: its signature does not verify")]
    Altered,
    /// It is not of the Service of the heads, or else of the first receipt.
    #[error("foreign: it is another Service's")]
    Foreign,
    /// The hash of the receipt before it is not the one that it or a head names.
    #[error("unlinked: the receipt before it is not the one that the Service chained")]
    Unlinked,
    /// It comes after a later one.
    #[error("reordered: it comes after a later receipt")]
    Reordered,
    /// Its place is taken.
    #[error("repeated: the chain already has a receipt with this number")]
    Repeated,
    /// Later receipts are there, but not those from it through this one.
    #[error("missing, through receipt {0}")]
    Missing(u64),
    /// A head says that the chain goes on from it through this one.
    #[error("cut off: the head says that the chain goes on through receipt {0}")]
    CutOff(u64),
}

/// A fault and where it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// The file and the offset in it.
    pub place: Option<(String, usize)>,
    /// The receipt's `TENANT/KEY`, chain and number. An altered one may not be what it says.
    pub receipt: Option<(String, [u8; 16], u64)>,
    /// What is wrong.
    pub fault: Fault,
}

/// What an audit found.
#[derive(Debug, Default)]
pub struct Report {
    /// The Service's public key.
    pub service: Option<[u8; 32]>,
    /// The chains, by name.
    pub chains: BTreeMap<[u8; 16], Chain>,
    /// The first [`Self::MAX_FINDINGS`] faults.
    pub findings: Vec<Finding>,
    /// How many faults there are in all. The audit has passed if there are none.
    pub faults: u64,
    /// The files that end in an unfinished write. That is no fault: its handshake got no answer.
    pub torn: Vec<String>,
}

impl Report {
    /// The most faults that are described.
    pub const MAX_FINDINGS: usize = 100;

    fn note(&mut self, finding: Finding) {
        self.faults += 1;
        if self.findings.len() < Self::MAX_FINDINGS {
            self.findings.push(finding);
        }
    }
}

/// An audit of one Service's files. Give it the heads first, then the files, oldest first.
#[derive(Debug)]
pub struct Audit<'a> {
    policy: &'a Policy,
    only: Option<&'a str>,
    /// The heads that have not been met, by chain and number, each with the hash before it.
    heads: BTreeMap<([u8; 16], u64), [u8; 32]>,
    report: Report,
}

impl<'a> Audit<'a> {
    /// With `only`, a `KEY` or `TENANT/KEY`, no other key's chain is followed.
    pub fn new(policy: &'a Policy, only: Option<&'a str>) -> Self {
        Self {
            policy,
            only,
            heads: BTreeMap::new(),
            report: Report::default(),
        }
    }

    /// Whether the chains of this `TENANT/KEY` are followed.
    pub fn follows(&self, key: &str) -> bool {
        let name = key.split_once('/').map(|(_, name)| name);
        (self.only).is_none_or(|only| only == key || Some(only) == name)
    }

    /// Starts a chain at a head, up to which an earlier audit went. Call it before [`Self::reach`].
    pub fn start_at(&mut self, head: &Head) -> Result<(), Fault> {
        self.same_service(head.service)?;
        if let Some(next) = head.next {
            let chain = Chain::new(head.key.clone(), next);
            self.report.chains.insert(next.chain, chain);
        }
        Ok(())
    }

    /// Demands that a chain reaches a head.
    pub fn reach(&mut self, head: &Head) -> Result<(), Fault> {
        self.same_service(head.service)?;
        if let Some(next) = head.next {
            let chain = self.chain(&head.key, next.chain);
            chain.has_head = true;
            if next.sequence >= chain.next.sequence && next != chain.next {
                (self.heads).insert((next.chain, next.sequence), next.previous);
            }
        }
        Ok(())
    }

    /// Checks a file, and passes each receipt without a fault to `each`.
    pub fn file(&mut self, name: &str, bytes: &[u8], mut each: impl FnMut(&Receipt)) {
        let mut signers = Signers::default();
        for (offset, entry) in entries(bytes) {
            let read = entry.and_then(|entry| match entry {
                Entry::Evidence(evidence) => {
                    signers.add(evidence);
                    Ok(None)
                }
                Entry::Receipt(signed) => match signed.unverified() {
                    Ok(receipt) => Ok(Some((signed, receipt))),
                    Err(_) => Err(Unreadable::Damaged),
                },
            });
            let (receipt, fault) = match read {
                Ok(None) => continue,
                Err(Unreadable::Torn) => return self.report.torn.push(name.into()),
                Err(unreadable) => (None, Fault::Unreadable(unreadable)),
                Ok(Some((signed, receipt))) => match self.check(&mut signers, &signed, &receipt) {
                    Ok(()) if self.follows(&receipt.full_key()) => {
                        each(&receipt);
                        continue;
                    }
                    Ok(()) => continue,
                    Err(Fault::Evidence(_)) if !signers.refused.insert(signed.proof.signer) => {
                        continue;
                    }
                    Err(fault) => (Some(receipt), fault),
                },
            };
            self.report.note(Finding {
                place: Some((name.into(), offset)),
                receipt: receipt.map(|it| (it.full_key(), it.position.chain, it.position.sequence)),
                fault,
            });
        }
    }

    /// Adds what is missing.
    pub fn finish(mut self) -> Report {
        let chains = core::mem::take(&mut self.report.chains);
        for (name, chain) in &chains {
            let end = chain.next.sequence;
            let gaps = (chain.gaps()).map(|(first, last)| (first, Fault::Missing(last)));
            let heads = self.heads.range((*name, 0)..=(*name, u64::MAX));
            let heads = heads.map(|(&(_, sequence), _)| match sequence > end {
                true => (end, Fault::CutOff(sequence - 1)),
                false => (sequence, Fault::Unlinked),
            });
            for (sequence, fault) in gaps.chain(heads) {
                self.report.note(Finding {
                    place: None,
                    receipt: Some((chain.key.clone(), *name, sequence)),
                    fault,
                });
            }
        }
        Report {
            chains,
            ..self.report
        }
    }

    /// A receipt whose evidence is refused still takes its place, so as not to be missing too.
    fn check(
        &mut self,
        signers: &mut Signers,
        signed: &Signed,
        receipt: &Receipt,
    ) -> Result<(), Fault> {
        let time = receipt.time / 1000;
        let claims = signers.claims(signed.proof.signer, time);
        if claims.is_ok_and(|claims| signed.verify(claims).is_err()) {
            return Err(Fault::Altered);
        }
        let accepted = (claims.map_err(Refused::clone))
            .and_then(|claims| self.policy.check(claims, time))
            .map_err(Fault::Evidence);
        if !self.follows(&receipt.full_key()) {
            return accepted;
        }
        let placed = self.same_service(receipt.service).and_then(|()| {
            let after = receipt.position.after(&signed.body);
            if self.heads.get(&(after.chain, after.sequence)) == Some(&after.previous) {
                self.heads.remove(&(after.chain, after.sequence));
            }
            (self.chain(&receipt.full_key(), after.chain)).add(receipt, after)
        });
        accepted.and(placed)
    }

    fn same_service(&mut self, service: [u8; 32]) -> Result<(), Fault> {
        let known = *self.report.service.get_or_insert(service);
        (known == service).then_some(()).ok_or(Fault::Foreign)
    }

    fn chain(&mut self, key: &str, name: [u8; 16]) -> &mut Chain {
        let chain = self.report.chains.entry(name);
        chain.or_insert_with(|| Chain::new(key.into(), Position::first(name)))
    }
}

/// The attestation keys of one file.
#[derive(Default)]
struct Signers {
    evidence: BTreeMap<AttestationKey, Evidence>,
    claims: BTreeMap<AttestationKey, Result<Claims, Refused>>,
    /// Those whose refusal has been reported.
    refused: BTreeSet<AttestationKey>,
}

impl Signers {
    fn add(&mut self, evidence: Evidence) {
        self.evidence.insert(evidence.subject.key, evidence);
    }

    /// A quote is verified once, as of the first receipt that needs it.
    fn claims(&mut self, key: AttestationKey, time: u64) -> Result<&Claims, &Refused> {
        let verify = || match self.evidence.remove(&key) {
            Some(evidence) => evidence.verify(time),
            None => Err(Claim::Missing.because(format!(
                "the file has none for the signer {}",
                hex::encode(key.0)
            ))),
        };
        self.claims.entry(key).or_insert_with(verify).as_ref()
    }
}
