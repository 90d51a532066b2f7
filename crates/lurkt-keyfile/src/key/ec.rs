//! ECDSA keys.

use aws_lc_rs::encoding::AsBigEndian;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1_SIGNING, ECDSA_P384_SHA384_ASN1_SIGNING, EcdsaKeyPair,
    EcdsaSigningAlgorithm, KeyPair,
};
use der::asn1::{AnyRef, ObjectIdentifier};
use der::{Decode, SecretDocument, Tag, TagNumber, Tagged};
use pkcs8::AlgorithmIdentifierRef;
use sec1::EcPrivateKey;

use super::{KeyKind, PrivateKey, damaged, oid};
use crate::{Problem, asn1};

/// Reads an `ECPrivateKey` (RFC 5915 section 3).
pub(super) fn from_sec1(der: &[u8]) -> Result<PrivateKey, Problem> {
    // `EcPrivateKey` cannot decode explicit curve parameters, so the field is taken untyped.
    let fields = asn1::fields(der).ok_or(Problem::DamagedKey)?;
    let parameters = fields.iter().find(|field| field.tag() == PARAMETERS);
    let parameters = parameters.map(|field| AnyRef::from_der(field.value()));
    parse(parameters.transpose().map_err(damaged)?, der)
}

/// Reads a SEC1 or PKCS#8 document whose curve is given by `parameters`.
pub(super) fn parse(parameters: Option<AnyRef<'_>>, der: &[u8]) -> Result<PrivateKey, Problem> {
    let parameters = parameters.ok_or(Problem::DamagedKey)?;
    if parameters.tag() == Tag::Sequence {
        // aws-lc-rs takes explicit parameters only when they spell out the curve asked for.
        let key = CURVES.iter().find_map(|curve| curve.load(der).ok());
        return key.ok_or(Problem::ExplicitCurve);
    }
    let named = parameters.decode_as().map_err(damaged)?;
    let curve = CURVES.iter().find(|curve| curve.oid == named);
    curve.ok_or_else(|| oid::unsupported(named))?.load(der)
}

struct Curve {
    kind: KeyKind,
    oid: ObjectIdentifier,
    signing: &'static EcdsaSigningAlgorithm,
}

impl Curve {
    fn load(&self, der: &[u8]) -> Result<PrivateKey, Problem> {
        // Derives a missing public point, and checks one that is there.
        let pair = EcdsaKeyPair::from_private_key_der(self.signing, der).map_err(damaged)?;
        let scalar = pair.private_key().as_be_bytes().map_err(damaged)?;
        let point = pair.public_key().as_ref();
        let inner = SecretDocument::encode_msg(&EcPrivateKey {
            private_key: scalar.as_ref(),
            parameters: None,
            public_key: Some(point),
        })
        .map_err(damaged)?;
        let algorithm = AlgorithmIdentifierRef {
            oid: oid::EC,
            parameters: Some((&self.oid).into()),
        };
        PrivateKey::assemble(self.kind, algorithm, inner.as_bytes(), point)
    }
}

static CURVES: [Curve; 2] = [
    Curve {
        kind: KeyKind::P256,
        oid: oid::P256,
        signing: &ECDSA_P256_SHA256_ASN1_SIGNING,
    },
    Curve {
        kind: KeyKind::P384,
        oid: oid::P384,
        signing: &ECDSA_P384_SHA384_ASN1_SIGNING,
    },
];

const PARAMETERS: Tag = Tag::ContextSpecific {
    constructed: true,
    number: TagNumber(0),
};
