//! The server's side of X25519MLKEM768 (draft-ietf-tls-ecdhe-mlkem), from ring and libcrux.

use alloc::boxed::Box;

// The dispatching functions execute CPUID, which an enclave may not.
#[cfg(not(target_feature = "avx2"))]
use libcrux_ml_kem::mlkem768 as ml_kem;
use libcrux_ml_kem::mlkem768::MlKem768PublicKey;
#[cfg(target_feature = "avx2")]
use libcrux_ml_kem::mlkem768::avx2 as ml_kem;
use ring::rand::{SecureRandom, SystemRandom};
use rustls::{
    Error, NamedGroup, PeerMisbehaved, ProtocolVersion,
    crypto::{ActiveKeyExchange, CompletedKeyExchange, SupportedKxGroup, ring::kx_group::X25519},
};
use zeroize::Zeroizing;

#[derive(Debug)]
pub(crate) struct X25519MlKem768;

impl SupportedKxGroup for X25519MlKem768 {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        Err(Error::General(
            "this X25519MLKEM768 is for servers only".into(),
        ))
    }

    fn start_and_complete(&self, peer: &[u8]) -> Result<CompletedKeyExchange, Error> {
        let invalid = PeerMisbehaved::InvalidKeyShare;
        let (key, point) = peer.split_first_chunk::<1184>().ok_or(invalid.clone())?;
        let key = MlKem768PublicKey::from(key);
        if !ml_kem::validate_public_key(&key) {
            return Err(invalid.into());
        }
        let classical = X25519.start_and_complete(point)?;
        let mut seed = Zeroizing::new([0; 32]);
        let filled = SystemRandom::new().fill(&mut *seed);
        filled.map_err(|_| Error::FailedToGetRandomBytes)?;
        let (ciphertext, secret) = ml_kem::encapsulate(&key, *seed);
        let secret = Zeroizing::new(secret);
        Ok(CompletedKeyExchange {
            group: self.name(),
            pub_key: [ciphertext.as_ref(), &classical.pub_key].concat(),
            secret: [&*secret, classical.secret.secret_bytes()].concat().into(),
        })
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::X25519MLKEM768
    }

    fn usable_for_version(&self, version: ProtocolVersion) -> bool {
        version == ProtocolVersion::TLSv1_3
    }
}
