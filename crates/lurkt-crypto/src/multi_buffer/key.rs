//! Private keys in the form that crypto_mb takes.

use der::{Decode, Encode, asn1::OctetStringRef};
use lurkt_mb::{ed25519, nist, rsa};
use lurkt_proto::KeyKind;
use pkcs1::RsaPrivateKeyRef;
use pkcs8::PrivateKeyInfoRef;
use sec1::EcPrivateKey;

pub(crate) enum Key {
    Ecdsa(nist::Key),
    Ed25519(ed25519::Key),
    Rsa2048(rsa::Key<256>),
    Rsa4096(rsa::Key<512>),
}

impl Key {
    /// Reads a key that the scalar library has checked, and whose public key it gave as `spki`.
    pub(crate) fn load(kind: KeyKind, pkcs8: &[u8], spki: &[u8]) -> Option<Self> {
        let der = PrivateKeyInfoRef::from_der(pkcs8)
            .ok()?
            .private_key
            .as_bytes();
        let ecdsa = |curve: &nist::Curve| curve.key(EcPrivateKey::from_der(der).ok()?.private_key);
        match kind {
            KeyKind::P256 => ecdsa(&nist::P256).map(Self::Ecdsa),
            KeyKind::P384 => ecdsa(&nist::P384).map(Self::Ecdsa),
            KeyKind::Ed25519 => {
                let seed = <&OctetStringRef>::from_der(der)
                    .ok()?
                    .as_bytes()
                    .as_array()?;
                let key = ed25519::Key::from_parts_unchecked(seed, spki.last_chunk()?);
                Some(Self::Ed25519(key))
            }
            KeyKind::Rsa2048 => load_rsa(der).map(Self::Rsa2048),
            KeyKind::Rsa4096 => load_rsa(der).map(Self::Rsa4096),
            // Even eight lanes of RSA-3072 are slower than the scalar library.
            KeyKind::Rsa3072 | KeyKind::Ed448 => None,
        }
    }
}

fn load_rsa<const BYTES: usize>(der: &[u8]) -> Option<rsa::Key<BYTES>> {
    let key = RsaPrivateKeyRef::from_der(der).ok()?;
    let private = [
        key.prime1,
        key.prime2,
        key.exponent1,
        key.exponent2,
        key.coefficient,
    ];
    rsa::Key::new(&rsa::Parts {
        public_der: &key.public_key().to_der().ok()?,
        modulus: key.modulus.as_bytes(),
        exponent: key.public_exponent.as_bytes(),
        private: private.map(|number| number.as_bytes()),
    })
}
