//! X448 and Ed448 as rustls's traits, from RustCrypto.

use alloc::{boxed::Box, sync::Arc, vec::Vec};

use lurkt_proto::{Buffer, Refusal};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::{
    Error, NamedGroup, PeerMisbehaved, SignatureAlgorithm, SignatureScheme,
    crypto::{ActiveKeyExchange, CryptoProvider, SharedSecret, SupportedKxGroup},
    pki_types::{SubjectPublicKeyInfoDer, alg_id},
    sign::{Signer, SigningKey, public_key_to_spki},
};
use zeroize::Zeroizing;

/// Adds X448 to `provider`, as its last choice.
pub fn extend(mut provider: CryptoProvider) -> CryptoProvider {
    provider.kx_groups.push(&X448);
    provider
}

/// The group X448 (RFC 7748).
#[derive(Debug)]
pub struct X448;

impl SupportedKxGroup for X448 {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let mut secret = Zeroizing::new([0; 56]);
        let filled = SystemRandom::new().fill(&mut *secret);
        filled.map_err(|_| Error::FailedToGetRandomBytes)?;
        let public = x448::x448_unchecked(*secret, x448::X448_BASEPOINT_BYTES);
        Ok(Box::new(Ephemeral { secret, public }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::X448
    }
}

struct Ephemeral {
    secret: Zeroizing<[u8; 56]>,
    public: [u8; 56],
}

impl ActiveKeyExchange for Ephemeral {
    fn complete(self: Box<Self>, peer: &[u8]) -> Result<SharedSecret, Error> {
        let shared = peer
            .try_into()
            .ok()
            .and_then(|peer| x448::x448(*self.secret, peer));
        // RFC 8446, 7.4.2: an all-zero result means a point of low order.
        match shared.map(Zeroizing::new) {
            Some(shared) if shared.iter().fold(0, |any, byte| any | byte) != 0 => {
                Ok(shared[..].into())
            }
            _ => Err(PeerMisbehaved::InvalidKeyShare.into()),
        }
    }

    fn pub_key(&self) -> &[u8] {
        &self.public
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::X448
    }
}

pub(crate) fn generate() -> Result<Buffer, Refusal> {
    let mut pkcs8 = Buffer::from(PKCS8_PREFIX);
    let filled = SystemRandom::new().fill(pkcs8.grow(57));
    filled.map(|()| pkcs8).map_err(|_| Refusal::Internal)
}

pub(crate) fn is_key(pkcs8: &[u8]) -> bool {
    pkcs8.starts_with(PKCS8_PREFIX)
}

pub(crate) fn load(pkcs8: &[u8]) -> Result<Arc<dyn SigningKey>, Error> {
    let seed = pkcs8.strip_prefix(PKCS8_PREFIX).unwrap_or_default();
    let key = seed
        .try_into()
        .map_err(|_| Error::General("not an Ed448 key".into()))?;
    Ok(Arc::new(Ed448(Arc::new(key))))
}

#[derive(Clone, Debug)]
struct Ed448(Arc<ed448_goldilocks::SigningKey>);

impl SigningKey for Ed448 {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered
            .contains(&self.scheme())
            .then(|| Box::new(self.clone()) as _)
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(public_key_to_spki(&alg_id::ED448, self.0.verifying_key()))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ED448
    }
}

impl Signer for Ed448 {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        Ok(self.0.sign_raw(message).to_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        SignatureScheme::ED448
    }
}

/// What comes before the seed in an Ed448 key in PKCS#8 v1 (RFC 8410, 7).
const PKCS8_PREFIX: &[u8] = b"\x30\x47\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x71\x04\x3b\x04\x39";
