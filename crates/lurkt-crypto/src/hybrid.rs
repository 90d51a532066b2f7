//! X25519MLKEM768 (draft-ietf-tls-ecdhe-mlkem), from ring and libcrux.

use alloc::{boxed::Box, vec::Vec};

// The dispatching functions execute CPUID, which an enclave may not.
#[cfg(not(target_feature = "avx2"))]
use libcrux_ml_kem::mlkem768 as ml_kem;
#[cfg(target_feature = "avx2")]
use libcrux_ml_kem::mlkem768::avx2 as ml_kem;
use libcrux_ml_kem::mlkem768::{MlKem768Ciphertext, MlKem768PublicKey};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::{
    Error, NamedGroup, PeerMisbehaved, ProtocolVersion,
    crypto::{
        ActiveKeyExchange, CompletedKeyExchange, SharedSecret, SupportedKxGroup,
        ring::kx_group::X25519,
    },
};
use zeroize::Zeroizing;

#[derive(Debug)]
pub(crate) struct X25519MlKem768;

impl SupportedKxGroup for X25519MlKem768 {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let classical = X25519.start()?;
        let seed = random::<64>()?;
        let share = [ml_kem::generate_key_pair(*seed).pk(), classical.pub_key()].concat();
        Ok(Box::new(Started {
            classical,
            seed,
            share,
        }))
    }

    fn start_and_complete(&self, peer: &[u8]) -> Result<CompletedKeyExchange, Error> {
        let invalid = PeerMisbehaved::InvalidKeyShare;
        let (key, point) = peer.split_first_chunk::<1184>().ok_or(invalid.clone())?;
        let key = MlKem768PublicKey::from(key);
        if !ml_kem::validate_public_key(&key) {
            return Err(invalid.into());
        }
        let classical = X25519.start_and_complete(point)?;
        let (ciphertext, secret) = ml_kem::encapsulate(&key, *random()?);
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

/// The client's side. It keeps the seed, which can be wiped, and not the key.
struct Started {
    classical: Box<dyn ActiveKeyExchange>,
    seed: Zeroizing<[u8; 64]>,
    share: Vec<u8>,
}

impl ActiveKeyExchange for Started {
    fn complete(self: Box<Self>, peer: &[u8]) -> Result<SharedSecret, Error> {
        let shares = peer.split_first_chunk::<1088>();
        let (ciphertext, point) = shares.ok_or(PeerMisbehaved::InvalidKeyShare)?;
        let classical = self.classical.complete(point)?;
        let (pair, ciphertext) = (
            ml_kem::generate_key_pair(*self.seed),
            MlKem768Ciphertext::from(ciphertext),
        );
        let secret = Zeroizing::new(ml_kem::decapsulate(pair.private_key(), &ciphertext));
        Ok([&*secret, classical.secret_bytes()].concat().into())
    }

    fn pub_key(&self) -> &[u8] {
        &self.share
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::X25519MLKEM768
    }
}

fn random<const LEN: usize>() -> Result<Zeroizing<[u8; LEN]>, Error> {
    let mut bytes = Zeroizing::new([0; LEN]);
    let filled = SystemRandom::new().fill(&mut *bytes);
    filled.map_err(|_| Error::FailedToGetRandomBytes)?;
    Ok(bytes)
}
