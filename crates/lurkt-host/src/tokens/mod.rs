//! Keys in PKCS#11 tokens.
//!
//! The Service makes all of its checks, and then asks this process for the signature. Only the
//! feature `pkcs11` can load a module; without it, every token is an error.

#![cfg_attr(
    not(feature = "pkcs11"),
    allow(dead_code, reason = "only a module reads some fields")
)]

#[cfg(feature = "pkcs11")]
mod bound;
#[cfg(feature = "pkcs11")]
mod device;
#[cfg(feature = "pkcs11")]
mod objects;
#[cfg(feature = "pkcs11")]
mod session;
pub(crate) mod signer;
mod uri;

use std::{fmt, path::PathBuf, sync::Arc};

use lurkt_crypto::Backend;
use lurkt_proto::Refusal;
use serde::{Deserialize, Serialize};

use self::signer::{Ask, Outcome, Question};
pub use self::uri::{Uri, UriError};

/// A token, and the one tenant that may use it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    /// The maker's shared library, which runs in this process.
    pub module: PathBuf,
    /// The token's label, which a URI gives as `token`.
    pub label: String,
    /// A file whose first line is the user's PIN. It is read at each login.
    pub pin_file: PathBuf,
    /// The tenant.
    #[serde(default = "Token::default_tenant")]
    pub tenant: String,
}

impl Token {
    /// The tenant of a token that names none.
    pub fn default_tenant() -> String {
        lurkt_proto::link::OPERATOR_TENANT.to_owned()
    }
}

/// A host's tokens. Clones share their sessions. The default has none.
#[derive(Clone, Default)]
pub struct Tokens {
    #[cfg(feature = "pkcs11")]
    devices: Vec<Arc<device::Device>>,
    given: Vec<Token>,
}

impl Tokens {
    /// Checks the list. No module is loaded before [`Self::log_in`] or a key's first use.
    pub fn new(tokens: &[Token]) -> Result<Self, TokenError> {
        for (index, token) in tokens.iter().enumerate() {
            let refuse = |cause| Err(TokenError::new(token, cause));
            if !cfg!(feature = "pkcs11") {
                return refuse("this program was built without the Cargo feature `pkcs11`");
            }
            if !(1..=32).contains(&token.label.len()) {
                return refuse("a token's label has 1 to 32 bytes");
            }
            if tokens[..index].iter().any(|it| it.label == token.label) {
                return refuse("it is given twice; each token has its own label, and one tenant");
            }
        }
        Ok(Self {
            #[cfg(feature = "pkcs11")]
            devices: device::Device::all(tokens),
            given: tokens.to_vec(),
        })
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.given.is_empty()
    }

    /// Logs in to each token, and fails for an unusable module or PIN. A token that is absent or
    /// stalled is only logged, and is looked for again when its keys are used.
    pub fn log_in(&self) -> Result<(), TokenError> {
        #[cfg(feature = "pkcs11")]
        self.devices.iter().try_for_each(device::Device::log_in)?;
        Ok(())
    }

    /// Gives them to a Service in this process.
    pub fn attach(&self, crypto: Backend) -> Backend {
        signer::attach(crypto, Arc::new(self.clone()))
    }
}

impl Ask for Tokens {
    fn ask(&self, question: Question) -> Outcome {
        let uri: Uri = question.uri.parse().map_err(|_| Refusal::Token)?;
        let meant = |it: &Token| it.label == uri.token && it.tenant == question.tenant;
        match self.given.iter().position(meant) {
            #[cfg(feature = "pkcs11")]
            Some(index) => self.devices[index].perform(uri, question.task),
            _ => Err(Refusal::NoToken),
        }
    }
}

impl fmt::Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.given.fmt(f)
    }
}

/// Why a token cannot be used as it was given.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("token {label:?}: {cause}")]
pub struct TokenError {
    label: String,
    cause: String,
}

impl TokenError {
    fn new(token: &Token, cause: impl fmt::Display) -> Self {
        Self {
            label: token.label.clone(),
            cause: cause.to_string(),
        }
    }
}
