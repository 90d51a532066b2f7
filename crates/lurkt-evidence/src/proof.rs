//! An attestation key's signature over one connection or receipt.

use alloc::vec::Vec;

use ring::signature::{ED25519, UnparsedPublicKey};
use serde::{Deserialize, Serialize};

use crate::{AttestationKey, Claim, Claims, Evidence, Refused};

/// What a proof is about: a connection's exporter value for [`Role::label`] with no context, or
/// the hash of a receipt.
///
/// An exporter value depends on the master secret and the whole transcript, so no two
/// connections share one, not even through a relay that has the certificate's key.
pub type Binding = [u8; 32];

/// In what part a proof is made. One made in another part does not verify.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The Service behind a TLS server.
    Server,
    /// A TLS client.
    Client,
    /// The Service, on a link.
    Service,
    /// A member, on a link.
    Member,
    /// The Service, of a receipt.
    Receipt,
    /// A Service, of its application to join a fleet.
    Replica,
}

impl Role {
    /// The exporter label (RFC 8446, 7.5), which also starts what is signed.
    pub fn label(self) -> &'static [u8] {
        match self {
            Self::Server => b"EXPORTER-lurkt-attest-1 server",
            Self::Client => b"EXPORTER-lurkt-attest-1 client",
            Self::Service => b"EXPORTER-lurkt-attest-1 service",
            Self::Member => b"EXPORTER-lurkt-attest-1 member",
            Self::Receipt => b"lurkt-receipt-1",
            Self::Replica => b"lurkt-replica-1",
        }
    }
}

/// A signature by an attestation key. Receipt files hold it, so its encoding is part of their format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proof {
    /// The key.
    pub signer: AttestationKey,
    /// Whether the Service keeps a way for the key's owner to get this connection's secrets.
    pub accountable: bool,
    /// Ed25519, over [`Self::message`].
    #[serde(with = "serde_bytes")]
    pub signature: [u8; 64],
}

impl Proof {
    /// What is signed.
    pub fn message(role: Role, binding: &Binding, accountable: bool) -> Vec<u8> {
        [role.label(), &[0, accountable.into()], binding].concat()
    }

    /// Checks that the key of `claims` made this proof, in `role`, for `binding`.
    pub fn check(&self, claims: &Claims, role: Role, binding: &Binding) -> Result<(), Refused> {
        self.check_with(claims, role, binding, |key, message, signature| {
            let key = UnparsedPublicKey::new(&ED25519, key);
            key.verify(message, signature).is_ok()
        })
    }

    /// As [`Self::check`], on another library's Ed25519, which is given the key, the message and
    /// the signature.
    pub fn check_with(
        &self,
        claims: &Claims,
        role: Role,
        binding: &Binding,
        verifies: impl FnOnce(&[u8], &[u8], &[u8]) -> bool,
    ) -> Result<(), Refused> {
        if self.signer != claims.subject().key {
            return Err(Claim::Binding.because("the proof is by a key that was not quoted"));
        }
        let message = Self::message(role, binding, self.accountable);
        match verifies(&self.signer.0, &message, &self.signature) {
            true => Ok(()),
            false => Err(Claim::Binding.because("it was relayed, replayed or changed")),
        }
    }
}

/// A proof, with its evidence unless the verifier is known to have that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Presentation {
    /// The proof.
    pub proof: Proof,
    /// The evidence for its signer.
    pub evidence: Option<Evidence>,
}
