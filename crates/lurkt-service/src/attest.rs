//! The attestation key, which a root of trust quotes and which signs for each connection.

use alloc::sync::Arc;

use lurkt_crypto::PrivateKey;
use lurkt_evidence::{
    AttestationKey, Binding, Evidence, Presentation, Proof, Quote, Role, Subject,
};
use lurkt_proto::{KeyKind, Refusal, Reply, Scheme, attest::Attest, link::PublicKey};
use spin::{Mutex, RwLock};

use crate::{Caller, Context, Service, require};

#[derive(Default)]
pub(crate) struct Attestation {
    /// The key that the root of trust is quoting.
    next: Mutex<Option<(Subject, PrivateKey)>>,
    current: RwLock<Option<Arc<Endorsed>>>,
}

/// An attestation key in use.
pub(crate) struct Endorsed {
    key: PrivateKey,
    pub(crate) evidence: Evidence,
    /// For proofs that are still on their way.
    previous: Option<Evidence>,
}

impl Endorsed {
    pub(crate) fn prove(
        &self,
        role: Role,
        binding: &Binding,
        accountable: bool,
    ) -> Result<Proof, Refusal> {
        let signature = self
            .key
            .sign(Scheme::Ed25519, &Proof::message(role, binding, accountable))?;
        Ok(Proof {
            signer: self.evidence.subject.key,
            accountable,
            signature: signature.try_into().map_err(|_| Refusal::Internal)?,
        })
    }
}

impl Service {
    pub(crate) fn endorsed(&self) -> Option<Arc<Endorsed>> {
        self.attestation.current.read().clone()
    }

    pub(crate) fn attest(
        &self,
        context: Context<'_>,
        request: Attest<'_>,
    ) -> Result<Reply, Refusal> {
        let endorsed = self.endorsed();
        Ok(match (request, context.caller, context.channel) {
            (Attest::Evidence(key), ..) => {
                let known = endorsed
                    .iter()
                    .flat_map(|it| it.previous.iter().chain([&it.evidence]));
                Reply::Evidence(
                    known
                        .into_iter()
                        .find(|evidence| evidence.subject.key == key)
                        .cloned(),
                )
            }
            (Attest::Prove { known }, _, Some(channel)) => Reply::Presentation(match endorsed {
                Some(endorsed) => Some(Presentation {
                    proof: endorsed.prove(Role::Service, &channel.service, false)?,
                    evidence: (known != Some(endorsed.evidence.subject.key))
                        .then(|| endorsed.evidence.clone()),
                }),
                None => None,
            }),
            (Attest::Present(presentation), _, Some(channel)) => {
                channel.appraise(&presentation, context.now)?;
                Reply::Done
            }
            (Attest::Subject, Caller::Local, _) => {
                Reply::Subject(endorsed.map(|it| it.evidence.subject))
            }
            (Attest::Prepare { target }, Caller::Local, _) => self.prepare(context.now, target)?,
            (Attest::Install { key, quote }, Caller::Local, _) => self.install(key, quote)?,
            _ => return Err(Refusal::Forbidden),
        })
    }

    /// This is the only report that an enclave makes, so its host cannot choose what is quoted.
    fn prepare(&self, now: u64, target: Option<&[u8]>) -> Result<Reply, Refusal> {
        let key = self.crypto.load(&self.crypto.generate(KeyKind::Ed25519)?)?;
        let subject = Subject {
            key: AttestationKey(PublicKey::from_spki(key.spki()).ok_or(Refusal::Internal)?.0),
            issued: now / 1000,
        };
        let report = match (target, &self.sealing) {
            (None, _) => None,
            (Some(target), Some(platform)) => {
                Some(platform.report(target, &subject.report_data())?.into())
            }
            (Some(_), None) => return Err(Refusal::NoReport),
        };
        *self.attestation.next.lock() = Some((subject, key));
        Ok(Reply::Prepared(subject, report))
    }

    fn install(&self, key: AttestationKey, quote: Quote) -> Result<Reply, Refusal> {
        require(quote.fits(), Refusal::TooLarge)?;
        let next = self
            .attestation
            .next
            .lock()
            .take_if(|(subject, _)| subject.key == key);
        let (subject, key) = next.ok_or(Refusal::BadHandle)?;
        let endorsed = Arc::new(Endorsed {
            key,
            evidence: Evidence { subject, quote },
            previous: self.endorsed().map(|before| before.evidence.clone()),
        });
        *self.attestation.current.write() = Some(endorsed);
        Ok(Reply::Done)
    }
}
