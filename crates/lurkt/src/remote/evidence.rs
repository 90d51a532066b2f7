//! The evidence that goes each way on a link, and is renewed for as long as the link lasts.

use std::time::Duration;

use lurkt_evidence::{AttestationKey, Binding, Claim, Refused, Role};
use lurkt_proto::{CallError, Refusal, Reply, attest::Attest};
use tokio::time::Instant;

use crate::{
    attest::{Attester, Verified, Verifier, binding},
    link::Stream,
};

/// What an Engine asks of its Services, and shows them.
#[derive(Clone, Debug, Default)]
pub(super) struct Terms {
    pub(super) verifier: Option<Verifier>,
    pub(super) attester: Option<Attester>,
}

pub(super) struct Exchange<'a> {
    terms: &'a Terms,
    service: Binding,
    member: Binding,
    verified: Option<Verified>,
    asked: Option<Instant>,
    presented: Option<AttestationKey>,
}

impl<'a> Exchange<'a> {
    pub(super) fn new(terms: &'a Terms, stream: &Stream) -> Result<Self, Refused> {
        Ok(Self {
            terms,
            service: binding(stream.get_ref().1, Role::Service)?,
            member: binding(stream.get_ref().1, Role::Member)?,
            verified: None,
            asked: None,
            presented: None,
        })
    }

    /// The requests that are due.
    pub(super) fn requests(&mut self) -> impl Iterator<Item = Attest<'static>> {
        let attester = self.terms.attester.as_ref();
        let renewed = attester.filter(|attester| self.presented != Some(attester.key()));
        let present = renewed.and_then(|attester| attester.present(Role::Member, &self.member));
        self.presented = present
            .as_ref()
            .map(|it| it.proof.signer)
            .or(self.presented);

        let due =
            self.terms.verifier.is_some() && self.asked.is_none_or(|at| at.elapsed() >= ASK_EVERY);
        if due {
            self.asked = Some(Instant::now());
        }
        let known = self.verified.as_ref().map(|it| it.claims().subject().key);
        present
            .map(Attest::Present)
            .into_iter()
            .chain(due.then_some(Attest::Prove { known }))
    }

    /// Takes the answer to one of those requests.
    pub(super) fn receive(&mut self, answer: Result<Reply, CallError>) -> Result<(), CallError> {
        let presentation = match answer {
            Ok(Reply::Presentation(presentation)) => presentation,
            Ok(Reply::Done) => return Ok(()),
            // A Service that is older than attestation has no evidence, and demands none.
            Err(CallError::Refused(Refusal::MalformedRequest)) => None,
            other => return other.and(Err(CallError::BadReply)),
        };
        let verify = |verifier: &Verifier| {
            verifier.verify(
                presentation,
                self.verified.as_slice(),
                Role::Service,
                &self.service,
            )
        };
        self.verified = self.terms.verifier.as_ref().map(verify).transpose()?;
        Ok(())
    }

    /// Refuses a Service whose evidence has not come, or has grown too old.
    pub(super) fn check(&self) -> Result<(), Refused> {
        match (&self.terms.verifier, &self.verified) {
            (None, _) => Ok(()),
            (Some(verifier), Some(verified)) => verifier.still_holds(verified),
            (Some(_), None) => Err(Claim::Missing.because("the Service did not send any")),
        }
    }
}

const ASK_EVERY: Duration = Duration::from_secs(2);
