//! The Service's signed record of each handshake, the files that hold them, and their audit.

mod audit;
mod chain;
mod file;

use alloc::{format, string::String, vec::Vec};

use serde::{Deserialize, Serialize};

pub use self::{
    audit::{Audit, Fault, Finding, Head, Report},
    chain::Chain,
    file::{EXTENSION, Entry, HEADER, Unreadable, entries},
};
use crate::{Claim, Claims, Proof, Refused, Role};

/// One handshake. Receipt files hold it, so its encoding is part of their format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// Its place in its chain.
    pub position: Position,
    /// The public key by which members know the Service.
    pub service: [u8; 32],
    /// The key's tenant.
    pub tenant: String,
    /// The key's name.
    pub key: String,
    /// The SHA-256 of the key's SubjectPublicKeyInfo.
    pub spki_hash: [u8; 32],
    /// The Engine that asked.
    pub engine: String,
    /// Milliseconds since the Unix epoch, by the Service's time.
    pub time: u64,
    /// Which kind it was.
    pub handshake: Handshake,
    /// The ClientHello's random, by which a capture of the connection can be found.
    pub client_random: [u8; 32],
    /// The transcript hash through the server's Finished. In keyless mode it ends with Certificate,
    /// and in TLS 1.2 it is the SHA-256 of the randoms and key share that were signed.
    #[serde(with = "serde_bytes")]
    pub transcript: Vec<u8>,
    /// For an accountable key, the connection's secrets, under a key that only the Service has
    /// and that it wipes after the window. Otherwise empty.
    #[serde(with = "serde_bytes")]
    pub escrow: Vec<u8>,
}

impl Receipt {
    /// The bytes that are signed, and the position of the receipt after this one.
    pub fn encode(&self) -> (Vec<u8>, Position) {
        let body = crate::encode(self);
        let next = self.position.after(&body);
        (body, next)
    }

    /// `TENANT/KEY`.
    pub fn full_key(&self) -> String {
        format!("{}/{}", self.tenant, self.key)
    }
}

/// A kind of handshake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Handshake {
    /// TLS 1.3, with a signature.
    Full,
    /// TLS 1.3, with one of the Service's tickets.
    Resumed,
    /// TLS 1.2, with a signature.
    Tls12,
}

/// Where a chain has come to. A key has one chain for each run of each Service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The chain's random name.
    pub chain: [u8; 16],
    /// How many receipts come before.
    pub sequence: u64,
    /// The SHA-256 of the receipt before, or zeros.
    pub previous: [u8; 32],
}

impl Position {
    /// The start of a chain.
    pub fn first(chain: [u8; 16]) -> Self {
        Self {
            chain,
            sequence: 0,
            previous: [0; 32],
        }
    }

    /// The next position, if the receipt at this one is encoded as `body`.
    pub fn after(&self, body: &[u8]) -> Self {
        Self {
            chain: self.chain,
            sequence: self.sequence.saturating_add(1),
            previous: crate::sha256(body),
        }
    }
}

/// A receipt as the Service gives it out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signed {
    /// An encoded [`Receipt`].
    #[serde(with = "serde_bytes")]
    pub body: Vec<u8>,
    /// In [`Role::Receipt`], for the SHA-256 of `body`.
    pub proof: Proof,
}

impl Signed {
    /// The receipt, if the key of `claims` signed it.
    pub fn verify(&self, claims: &Claims) -> Result<Receipt, Refused> {
        (self.proof).check(claims, Role::Receipt, &crate::sha256(&self.body))?;
        self.unverified()
    }

    /// The receipt, whoever made it.
    pub fn unverified(&self) -> Result<Receipt, Refused> {
        crate::decode(&self.body).ok_or_else(|| Claim::Malformed.because("it is not a receipt"))
    }
}
