//! How evidence is asked for and carried. [`lurkt_evidence`] has the evidence itself.

use alloc::vec::Vec;

use lurkt_evidence::{AttestationKey, Presentation, Quote};
use serde::{Deserialize, Serialize};

/// A request about the Service's evidence, or a member's.
#[derive(Clone, Serialize, Deserialize)]
pub enum Attest<'a> {
    /// The evidence for the Service's present attestation key or the one before:
    /// [`Reply::Evidence`](crate::Reply::Evidence).
    Evidence(AttestationKey),
    /// The Service's proof for this link: [`Reply::Presentation`](crate::Reply::Presentation).
    Prove {
        /// A key whose evidence the caller already has.
        known: Option<AttestationKey>,
    },
    /// A member's proof for this link, with its evidence. It replaces any earlier one.
    Present(Presentation),
    /// The present attestation key: [`Reply::Subject`](crate::Reply::Subject). The host's only,
    /// as are the requests below.
    Subject,
    /// Makes the next attestation key: [`Reply::Prepared`](crate::Reply::Prepared).
    Prepare {
        /// To whom an enclave is to address its report of that key.
        #[serde(with = "serde_bytes")]
        target: Option<&'a [u8]>,
    },
    /// Puts the prepared key into use, and wipes the one before.
    Install {
        /// The key.
        key: AttestationKey,
        /// Its quote. The Service only passes it on.
        quote: Quote,
    },
}

/// A client's request for evidence, which it makes with extra ALPN ids.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ask {
    /// The first bytes of the attestation keys whose evidence the client already has.
    known: Vec<[u8; 16]>,
}

impl Ask {
    /// The id that asks.
    pub const PROTOCOL: &[u8] = b"lurkt-attest/1";

    /// The most keys that a client can say it knows.
    pub const MAX_KNOWN: usize = 4;

    /// Asks for a proof, and for its evidence unless that is of one of these keys.
    pub fn new(known: impl IntoIterator<Item = AttestationKey>) -> Self {
        let known = known
            .into_iter()
            .filter_map(|key| key.0.first_chunk().copied());
        Self {
            known: known.take(Self::MAX_KNOWN).collect(),
        }
    }

    /// The request among a client's ALPN ids, if it made one.
    pub fn find<'a>(protocols: impl IntoIterator<Item = &'a [u8]>) -> Option<Self> {
        let (mut asked, mut known) = (false, Vec::new());
        for protocol in protocols {
            asked |= protocol == Self::PROTOCOL;
            let key = protocol
                .strip_prefix(KNOWN)
                .and_then(|key| key.try_into().ok());
            known.extend(key.filter(|_: &[u8; 16]| known.len() < Self::MAX_KNOWN));
        }
        asked.then_some(Self { known })
    }

    /// The ids to offer after the client's own.
    pub fn protocols(&self) -> impl Iterator<Item = Vec<u8>> {
        let known = self.known.iter().map(|key| [KNOWN, key].concat());
        core::iter::once(Self::PROTOCOL.to_vec()).chain(known)
    }

    /// Whether the client has the evidence for `key`.
    pub fn knows(&self, key: AttestationKey) -> bool {
        self.known.iter().any(|known| key.0.starts_with(known))
    }
}

/// What comes before a known key in an ALPN id.
const KNOWN: &[u8] = b"lurkt-known/1:";

/// A side's first application bytes on a connection whose client has asked: one
/// [frame](crate::frame) with the id [`Self::ID`]. The client sends one only if it is asked in turn.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preamble {
    /// The sender's proof, if it has one.
    pub presentation: Option<Presentation>,
    /// Whether the sender waits for the other side's.
    pub asks: bool,
}

impl Preamble {
    /// Tells a preamble from other protocols' bytes.
    pub const ID: u32 = u32::from_be_bytes(*b"LKAT");

    /// The most bytes in its frame.
    pub const MAX_LEN: usize = Quote::MAX_LEN + 256;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_found_among_any_other_protocols() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let keys: Vec<_> = (0..rng.usize(..7))
                .map(|_| AttestationKey([rng.u8(..); 32]))
                .collect();
            let mut protocols: Vec<Vec<u8>> = (0..rng.usize(..4))
                .map(|_| {
                    [
                        &KNOWN[..rng.usize(..=KNOWN.len())],
                        &[7; 15][..rng.usize(..16)],
                    ]
                    .concat()
                })
                .collect();
            let find = |protocols: &[Vec<u8>]| Ask::find(protocols.iter().map(Vec::as_slice));
            assert_eq!(find(&protocols), None);
            protocols.extend(Ask::new(keys.clone()).protocols());
            rng.shuffle(&mut protocols);
            let found = find(&protocols).unwrap();
            assert_eq!(found.known.len(), keys.len().min(Ask::MAX_KNOWN));
            assert!(
                keys.iter()
                    .take(Ask::MAX_KNOWN)
                    .all(|key| found.knows(*key))
            );
        }
    }
}
