//! Ed25519 and Ed448 keys (RFC 8410 section 7).

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use der::asn1::{BitStringRef, OctetStringRef};
use der::{Decode, Tag, TagNumber, Tagged};
use pkcs8::{AlgorithmIdentifierRef, PrivateKeyInfoRef};

use super::{KeyKind, PrivateKey, damaged, oid};
use crate::{Problem, asn1};

pub(super) fn ed25519(info: &PrivateKeyInfoRef<'_>) -> Result<PrivateKey, Problem> {
    let seed: &[u8; 32] = seed(info)?.try_into().map_err(damaged)?;
    let pair = Ed25519KeyPair::from_seed_unchecked(seed).map_err(damaged)?;
    finish(KeyKind::Ed25519, info, pair.public_key().as_ref())
}

#[cfg(feature = "curve448")]
pub(super) fn ed448(info: &PrivateKeyInfoRef<'_>) -> Result<PrivateKey, Problem> {
    let key = ed448_goldilocks::SigningKey::try_from(seed(info)?).map_err(damaged)?;
    finish(KeyKind::Ed448, info, key.verifying_key().as_bytes())
}

#[cfg(not(feature = "curve448"))]
pub(super) fn ed448(_: &PrivateKeyInfoRef<'_>) -> Result<PrivateKey, Problem> {
    Err(Problem::NeedsCurve448)
}

/// Reads Ed25519 as ring 0.16 wrote it, with the public key's tag explicit instead of implicit.
pub(super) fn from_old_ring(der: &[u8]) -> Result<PrivateKey, Problem> {
    let fields = asn1::fields(der).unwrap_or_default();
    let [_, algorithm, private, public] = fields[..] else {
        return Err(Problem::DamagedKey);
    };
    let info = PrivateKeyInfoRef {
        algorithm: algorithm.decode_as().map_err(damaged)?,
        private_key: private.decode_as().map_err(damaged)?,
        public_key: Some(BitStringRef::from_der(public.value()).map_err(damaged)?),
    };
    if info.algorithm.oid != oid::ED25519 || public.tag() != EXPLICIT_PUBLIC_KEY {
        return Err(Problem::DamagedKey);
    }
    ed25519(&info)
}

fn seed<'a>(info: &PrivateKeyInfoRef<'a>) -> Result<&'a [u8], Problem> {
    let seed = <&OctetStringRef>::from_der(info.private_key.as_bytes());
    Ok(seed.map_err(damaged)?.as_bytes())
}

/// Checks the derived public key against the file's, if it has one.
fn finish(
    kind: KeyKind,
    info: &PrivateKeyInfoRef<'_>,
    public: &[u8],
) -> Result<PrivateKey, Problem> {
    if info
        .public_key
        .is_some_and(|stated| stated.as_bytes() != Some(public))
    {
        return Err(Problem::DamagedKey);
    }
    let algorithm = AlgorithmIdentifierRef {
        oid: info.algorithm.oid,
        parameters: None,
    };
    PrivateKey::assemble(kind, algorithm, info.private_key.as_bytes(), public)
}

const EXPLICIT_PUBLIC_KEY: Tag = Tag::ContextSpecific {
    constructed: true,
    number: TagNumber(1),
};
