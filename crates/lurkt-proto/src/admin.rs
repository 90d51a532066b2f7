//! Requests that only a key's owner may make. None of them gives a private key back.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::{KeyKind, Mode};

/// A change to the Service's keys.
#[derive(Clone, Serialize, Deserialize)]
pub enum Admin<'a> {
    /// Adds a key: [`Reply::Key`](crate::Reply::Key).
    AddKey {
        /// A name that no key has yet.
        name: &'a str,
        /// The key's mode, for as long as it exists.
        mode: Mode,
        /// Where the key comes from.
        source: KeySource<'a>,
        /// Its DER certificates, leaf first, or none yet.
        chain: Vec<Vec<u8>>,
    },
    /// Replaces a key's certificates: [`Reply::Key`](crate::Reply::Key).
    InstallChain {
        /// The key.
        name: &'a str,
        /// DER certificates, leaf first.
        chain: Vec<Vec<u8>>,
    },
    /// Signs the body of a certificate or certificate request:
    /// [`Reply::Bytes`](crate::Reply::Bytes).
    SignX509 {
        /// The key.
        name: &'a str,
        /// A DER `TBSCertificate` (version 3) or `CertificationRequestInfo`.
        #[serde(with = "serde_bytes")]
        body: &'a [u8],
    },
    /// Seals a key and its mode for the host to store: [`Reply::Bytes`](crate::Reply::Bytes).
    Seal {
        /// The key.
        name: &'a str,
    },
    /// Ends the host's right to make these requests, for the life of the Service.
    Lock,
}

/// Where a new key comes from.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum KeySource<'a> {
    /// The Service makes it.
    Generate(KeyKind),
    /// A DER PKCS#8 key that includes its public half.
    Pkcs8(#[serde(with = "serde_bytes")] &'a [u8]),
    /// What [`Admin::Seal`] gave for a key of the same mode.
    Sealed(#[serde(with = "serde_bytes")] &'a [u8]),
}

/// What is fixed when a Service starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// How many PSKs the store holds. Zero turns off the Service's tickets.
    pub ticket_capacity: u32,
    /// A ticket's life in seconds, up to [`TICKET_LIFETIME`](crate::limits::TICKET_LIFETIME).
    pub ticket_lifetime: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            ticket_capacity: 1 << 16,
            ticket_lifetime: 6 * 60 * 60,
        }
    }
}
