//! RSA keys.
//!
//! ring is stricter than aws-lc-rs, and its extra rules are applied here so that a key works
//! on every host or on none. ring itself is not asked, because it does not wipe what it loads.

use aws_lc_rs::signature::RsaKeyPair;
use der::asn1::UintRef;
use der::{Decode, Encode};
use pkcs1::RsaPrivateKeyRef;

use super::{KeyKind, PrivateKey, damaged};
use crate::Problem;

/// Reads an `RSAPrivateKey` (RFC 8017 appendix A.1.2).
pub(super) fn parse(der: &[u8]) -> Result<PrivateKey, Problem> {
    let key = RsaPrivateKeyRef::from_der(der).map_err(damaged)?;
    let size = bits(key.modulus);
    let kind = match size {
        2048 => KeyKind::Rsa2048,
        3072 => KeyKind::Rsa3072,
        4096 => KeyKind::Rsa4096,
        _ => return Err(Problem::UnsupportedKey(format!("RSA-{size}"))),
    };

    let refuse = |what: &str| Err(Problem::UnsupportedKey(format!("RSA with {what}")));
    if key.other_prime_infos.is_some() {
        return refuse("more than two primes");
    }
    // The only 17-bit number below 65537 is even, and fails the consistency check.
    if !(17..=33).contains(&bits(key.public_exponent)) {
        return refuse("a public exponent below 65537 or above 33 bits");
    }
    // Java writes zeros for the values it lacks, and aws-lc-rs takes such keys.
    let factors = [
        key.prime1,
        key.prime2,
        key.exponent1,
        key.exponent2,
        key.coefficient,
    ];
    if factors.into_iter().any(|value| bits(value) == 0) {
        return refuse("no CRT values");
    }
    if bits(key.prime1) != size / 2 || bits(key.prime2) != size / 2 {
        return refuse("primes of unequal length");
    }
    if bits(key.private_exponent) <= size / 2 {
        return refuse("a short private exponent");
    }
    // Checks that the numbers agree with each other.
    RsaKeyPair::from_der(der).map_err(damaged)?;

    let public = key.public_key().to_der().map_err(damaged)?;
    PrivateKey::assemble(kind, pkcs1::ALGORITHM_ID, der, &public)
}

fn bits(number: UintRef<'_>) -> usize {
    match number.as_bytes() {
        [] => 0,
        bytes @ [first, ..] => 8 * bytes.len() - first.leading_zeros() as usize,
    }
}
