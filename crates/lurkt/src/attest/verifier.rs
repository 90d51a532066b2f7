//! Checks a peer's proof and evidence against a policy.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, Mutex, PoisonError},
};

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use lurkt_evidence::{
    AttestationKey, Binding, Claim, Claims, Evidence, Policy, Presentation, Refused, Role,
};

use super::now;

/// A policy, and the quotes that have met it, so that each is verified only once.
#[derive(Clone)]
pub struct Verifier(Arc<Inner>);

struct Inner {
    policy: Policy,
    seen: Mutex<HashMap<AttestationKey, (Evidence, Arc<Claims>)>>,
}

/// What a peer has proved on one connection. Only a [`Verifier`] makes these.
#[derive(Clone, Debug)]
pub struct Verified {
    claims: Arc<Claims>,
    accountable: bool,
}

impl Verified {
    /// What its root of trust says of it.
    pub fn claims(&self) -> &Claims {
        &self.claims
    }

    /// Whether the Service lets the key's owner get this connection's secrets, for up to a day.
    pub fn is_accountable(&self) -> bool {
        self.accountable
    }
}

impl Verifier {
    /// Accepts what `policy` does.
    pub fn new(policy: Policy) -> Self {
        let seen = Mutex::default();
        Self(Arc::new(Inner { policy, seen }))
    }

    /// `known` are the peer's earlier proofs, whose evidence it was told that it may leave out.
    pub(crate) fn verify(
        &self,
        presentation: Option<Presentation>,
        known: &[Verified],
        role: Role,
        binding: &Binding,
    ) -> Result<Verified, Refused> {
        let Presentation { proof, evidence } = presentation.ok_or_else(|| {
            Claim::Missing.because(match role {
                Role::Server => {
                    "the server's Service does not attest, or the key is not in active mode"
                }
                Role::Service => "the Service does not attest; serve it with --attest",
                _ => "the client does not attest",
            })
        })?;
        let (claims, unseen) = match evidence {
            Some(evidence) => match self.recall(&evidence) {
                Some(claims) => (claims, None),
                None => (evidence.verify(now())?.into(), Some(evidence)),
            },
            None => {
                let known = known
                    .iter()
                    .find(|it| it.claims.subject().key == proof.signer);
                let known =
                    known.ok_or_else(|| Claim::Missing.because("a proof came without it"))?;
                (known.claims.clone(), None)
            }
        };
        proof.check_with(&claims, role, binding, verifies)?;
        let accountable = proof.accountable;
        let verified = Verified {
            claims,
            accountable,
        };
        self.still_holds(&verified)?;
        if let Some(evidence) = unseen {
            let mut seen = self.0.seen.lock().unwrap_or_else(PoisonError::into_inner);
            if seen.len() >= MAX_SEEN {
                seen.clear();
            }
            seen.insert(proof.signer, (evidence, verified.claims.clone()));
        }
        Ok(verified)
    }

    /// Checks the claims against the policy, as they are now.
    pub(crate) fn still_holds(&self, verified: &Verified) -> Result<(), Refused> {
        self.0.policy.check(&verified.claims, now())
    }

    fn recall(&self, evidence: &Evidence) -> Option<Arc<Claims>> {
        let seen = self.0.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let (same, claims) = seen.get(&evidence.subject.key)?;
        (same == evidence).then(|| claims.clone())
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Verifier").field(&self.0.policy).finish()
    }
}

/// This is most of what attestation costs a client, and aws-lc-rs does it faster than ring.
fn verifies(key: &[u8], message: &[u8], signature: &[u8]) -> bool {
    let key = UnparsedPublicKey::new(&ED25519, key);
    key.verify(message, signature).is_ok()
}

/// At most 56 MiB of quotes, all of which the policy has accepted.
const MAX_SEEN: usize = 1024;
