//! The Service's side: a key whose signatures are questions to whoever has the tokens.

use std::{
    cell::Cell,
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use lurkt_crypto::Backend;
use lurkt_proto::{KeyKind, Refusal, Scheme};
use rustls::{
    SignatureAlgorithm, SignatureScheme,
    pki_types::{SubjectPublicKeyInfoDer, alg_id},
    sign::{Signer, SigningKey, public_key_to_spki},
};
use serde::{Deserialize, Serialize};

/// The tokens, or a way to the process that has them.
pub(crate) trait Ask: Send + Sync {
    fn ask(&self, question: Question) -> Outcome;
}

/// It stands alone, so neither process has anything to restore when the other side starts again.
#[derive(Serialize, Deserialize)]
pub(crate) struct Question {
    pub(super) tenant: String,
    pub(super) uri: String,
    pub(super) task: Task,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Task {
    Find,
    Generate(KeyKind),
    Sign(Public, Scheme, Vec<u8>),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    Key(Public),
    Signature(Vec<u8>),
}

pub(crate) type Outcome = Result<Answer, Refusal>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Public {
    pub(super) kind: KeyKind,
    /// The `subjectPublicKey` of a certificate.
    pub(super) bits: Vec<u8>,
}

/// Lets `crypto` use the keys of `tokens`.
pub(crate) fn attach(crypto: Backend, tokens: Arc<dyn Ask>) -> Backend {
    crypto.with_tokens(Arc::new(Asker(tokens)))
}

/// Runs a batch, whose questions to tokens share one allowance of time.
pub(crate) fn as_batch<T>(batch: impl FnOnce() -> T) -> T {
    WAITED.set(Some(Duration::ZERO));
    let outcome = batch();
    WAITED.set(None);
    outcome
}

#[derive(Clone)]
struct Asker(Arc<dyn Ask>);

impl Asker {
    /// A slow token must not make a batch time out, which would fail its other keys too.
    fn ask(&self, tenant: &str, uri: &str, task: Task) -> Outcome {
        if WAITED.get() >= Some(BATCH_WAIT) {
            return Err(Refusal::Token);
        }
        let (tenant, uri, start) = (tenant.into(), uri.into(), Instant::now());
        let outcome = self.0.ask(Question { tenant, uri, task });
        WAITED.set(WAITED.get().map(|waited| waited + start.elapsed()));
        outcome
    }
}

impl lurkt_crypto::Tokens for Asker {
    fn key(
        &self,
        tenant: &str,
        uri: &str,
        generate: Option<KeyKind>,
    ) -> Result<Arc<dyn SigningKey>, Refusal> {
        let task = generate.map_or(Task::Find, Task::Generate);
        let Answer::Key(public) = self.ask(tenant, uri, task)? else {
            return Err(Refusal::Internal);
        };
        Ok(Arc::new(Key {
            asker: self.clone(),
            tenant: tenant.into(),
            uri: uri.into(),
            public,
        }))
    }
}

#[derive(Clone)]
struct Key {
    asker: Asker,
    tenant: String,
    uri: String,
    public: Public,
}

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        let kind = self.public.kind;
        let mut schemes = kind.schemes().iter().copied().chain([kind.x509_scheme()]);
        let scheme = schemes.find(|scheme| offered.contains(&scheme.code().into()))?;
        Some(Box::new(Chosen(self.clone(), scheme)))
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        let algorithm = match self.public.kind {
            KeyKind::P256 => alg_id::ECDSA_P256,
            KeyKind::P384 => alg_id::ECDSA_P384,
            KeyKind::Ed25519 => alg_id::ED25519,
            KeyKind::Ed448 => return None,
            KeyKind::Rsa2048 | KeyKind::Rsa3072 | KeyKind::Rsa4096 => alg_id::RSA_ENCRYPTION,
        };
        Some(public_key_to_spki(&algorithm, &self.public.bits))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        match self.public.kind {
            KeyKind::P256 | KeyKind::P384 => SignatureAlgorithm::ECDSA,
            KeyKind::Ed25519 => SignatureAlgorithm::ED25519,
            KeyKind::Ed448 => SignatureAlgorithm::ED448,
            KeyKind::Rsa2048 | KeyKind::Rsa3072 | KeyKind::Rsa4096 => SignatureAlgorithm::RSA,
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.uri.fmt(f)
    }
}

#[derive(Debug)]
struct Chosen(Key, Scheme);

impl Signer for Chosen {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let Self(key, scheme) = self;
        let task = Task::Sign(key.public.clone(), *scheme, message.to_vec());
        match key.asker.ask(&key.tenant, &key.uri, task) {
            Ok(Answer::Signature(signature)) => Ok(signature),
            _ => Err(rustls::Error::General(Refusal::Token.to_string())),
        }
    }

    fn scheme(&self) -> SignatureScheme {
        self.1.code().into()
    }
}

thread_local! {
    /// How long the batch on this thread has waited for tokens.
    static WAITED: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// More than one stalled call takes. With one more, it is still under [`crate::queue::TIMEOUT`].
const BATCH_WAIT: Duration = Duration::from_millis(1500);

#[test]
fn a_batch_stops_asking_once_it_has_waited_too_long() {
    let asker = Asker(Arc::new(super::Tokens::default()));
    let ask = || asker.ask("a", "pkcs11:token=t;id=1", Task::Find).err();
    as_batch(|| {
        assert_eq!(ask(), Some(Refusal::NoToken));
        assert!(WAITED.replace(Some(BATCH_WAIT)) > Some(Duration::ZERO));
        assert_eq!(ask(), Some(Refusal::Token));
    });
    assert_eq!(ask(), Some(Refusal::NoToken));
}
