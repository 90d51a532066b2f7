//! Puts the Service's evidence beside its proofs, asking for it once for each attestation key.

use std::{collections::VecDeque, sync::Arc};

use arc_swap::ArcSwap;
use lurkt_evidence::{AttestationKey, Evidence, Presentation, Proof};
use lurkt_host::Host;
use lurkt_proto::{
    CallError, Reply, Request,
    attest::{Ask, Attest},
};
use tokio::sync::Mutex;

#[derive(Default)]
pub(crate) struct Presenter {
    /// Newest first.
    recent: ArcSwap<VecDeque<Evidence>>,
    /// Held while the Service is asked, so that a burst of clients costs it one request.
    fetching: Mutex<()>,
}

impl Presenter {
    pub(crate) async fn present(
        &self,
        host: &dyn Host,
        ask: &Ask,
        proof: Proof,
    ) -> Result<Presentation, CallError> {
        let evidence = match ask.knows(proof.signer) {
            true => None,
            false => Some(self.evidence(host, proof.signer).await?),
        };
        Ok(Presentation { proof, evidence })
    }

    async fn evidence(&self, host: &dyn Host, key: AttestationKey) -> Result<Evidence, CallError> {
        let find = || {
            self.recent
                .load()
                .iter()
                .find(|it| it.subject.key == key)
                .cloned()
        };
        if let Some(evidence) = find() {
            return Ok(evidence);
        }
        let _alone = self.fetching.lock().await;
        if let Some(evidence) = find() {
            return Ok(evidence);
        }
        let evidence = match host.submit(&Request::Attest(Attest::Evidence(key))).await? {
            Reply::Evidence(Some(evidence)) if evidence.quote.fits() => evidence,
            Reply::Evidence(None) => {
                return Err(CallError::Unavailable(
                    "it was replaced in the course of this handshake".into(),
                ));
            }
            _ => return Err(CallError::BadReply),
        };
        let mut recent = VecDeque::clone(&self.recent.load());
        recent.truncate(KEPT - 1);
        recent.push_front(evidence.clone());
        self.recent.store(Arc::new(recent));
        Ok(evidence)
    }
}

/// Enough for a change of key during a change of Service.
const KEPT: usize = 4;
