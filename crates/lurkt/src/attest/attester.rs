//! The evidence of a client or an Engine.

use std::{fmt, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use lurkt_attest::{Root, RootError};
use lurkt_crypto::{Backend, PrivateKey};
use lurkt_evidence::{AttestationKey, Binding, Evidence, Presentation, Proof, Role, Subject};
use lurkt_proto::{KeyKind, Refusal, Scheme, link::PublicKey};

use super::{
    INTERVAL,
    endorse::{failed, is_fresh},
    now, repeat,
};
use crate::Error;

/// Attests this machine, with a key that this process holds and a root of trust quotes.
///
/// It suits roots that measure a whole machine: a TPM, SEV-SNP or TDX. A thread renews the key
/// and its quote until the last clone is dropped.
#[derive(Clone)]
pub struct Attester(Arc<ArcSwap<Quoted>>);

struct Quoted {
    key: PrivateKey,
    evidence: Evidence,
}

impl Attester {
    /// Blocks until `root` has given a quote, and gets a new one every [`INTERVAL`].
    pub fn start(root: Arc<dyn Root>) -> Result<Self, Error> {
        Self::start_every(root, INTERVAL)
    }

    /// As [`Self::start`], with another interval.
    pub fn start_every(root: Arc<dyn Root>, interval: Duration) -> Result<Self, Error> {
        let current = Arc::new(ArcSwap::from_pointee(Quoted::new(&*root)?));
        repeat(&current, move |current| {
            if !is_fresh(current.load().evidence.subject.issued, interval) {
                current.store(Quoted::new(&*root)?.into());
            }
            Ok(())
        })?;
        Ok(Self(current))
    }

    /// The evidence that it presents now.
    pub fn evidence(&self) -> Evidence {
        self.0.load().evidence.clone()
    }

    pub(crate) fn key(&self) -> AttestationKey {
        self.0.load().evidence.subject.key
    }

    pub(crate) fn present(&self, role: Role, binding: &Binding) -> Option<Presentation> {
        let quoted = self.0.load();
        let signature = quoted
            .key
            .sign(Scheme::Ed25519, &Proof::message(role, binding, false));
        let proof = Proof {
            signer: quoted.evidence.subject.key,
            accountable: false,
            signature: signature.ok()?.try_into().ok()?,
        };
        let evidence = Some(quoted.evidence.clone());
        Some(Presentation { proof, evidence })
    }
}

impl fmt::Debug for Attester {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Attester").field(&self.key()).finish()
    }
}

impl Quoted {
    fn new(root: &dyn Root) -> Result<Self, RootError> {
        if root.target()?.is_some() {
            return Err(failed(Refusal::NoReport));
        }
        let crypto = Backend::aws_lc_rs();
        let key = crypto
            .generate(KeyKind::Ed25519)
            .and_then(|pkcs8| crypto.load(&pkcs8));
        let key = key.map_err(failed)?;
        let public = PublicKey::from_spki(key.spki())
            .ok_or(Refusal::Internal)
            .map_err(failed)?;
        let subject = Subject {
            key: AttestationKey(public.0),
            issued: now(),
        };
        let quote = root.quote(&subject.report_data(), None)?;
        let evidence = Evidence { subject, quote };
        Ok(Self { key, evidence })
    }
}
