//! The forms that a private key takes in memory.

use super::Secret;
use super::search::Needle;
use crate::support::KeyType;

/// The scalar, seed or primes in both byte orders, and the lines of PEM text that encode them.
pub(super) fn needles(key_type: KeyType, pem_text: &str) -> Vec<Needle> {
    let pem = pem::parse(pem_text).unwrap();
    let pkcs8 = pem.contents();
    let lines: Vec<_> = pem_text.lines().skip(1).collect();

    let mut needles = Vec::new();
    for number in secret_numbers(key_type, pkcs8) {
        let reversed: Vec<_> = number.iter().rev().copied().collect();
        needles.extend(Needle::pieces(Secret::Key, number));
        needles.extend(Needle::pieces(Secret::Key, &reversed));

        let start = pkcs8.element_offset(&number[0]).unwrap();
        let end = start + number.len();
        let encoded = &lines[start / BYTES_PER_LINE..end.div_ceil(BYTES_PER_LINE)];
        let whole_line = |line: &&str| Needle::new(Secret::KeyAsPem, line.as_bytes());
        needles.extend(encoded.iter().map(whole_line));
    }
    needles
}

fn secret_numbers(key_type: KeyType, pkcs8: &[u8]) -> Vec<&[u8]> {
    // RFC 5958, 2: version, algorithm, key.
    let wrapped = contents(contents(pkcs8)[0])[2];
    let key = contents(wrapped)[0];
    match key_type {
        // RFC 8017, A.1.2: version, n, e, d, p, q.
        KeyType::Rsa2048 | KeyType::Rsa3072 | KeyType::Rsa4096 => contents(key)[4..6].to_vec(),
        // RFC 5915, 3: version, scalar.
        KeyType::P256 | KeyType::P384 => vec![contents(key)[1]],
        // RFC 8410, 7: the seed.
        KeyType::Ed25519 => vec![key],
    }
}

/// The contents of each DER value in a row of them.
fn contents(mut der: &[u8]) -> Vec<&[u8]> {
    let mut values = Vec::new();
    while !der.is_empty() {
        let (len, rest) = match der {
            [_, 0x82, high, low, rest @ ..] => (u16::from_be_bytes([*high, *low]), rest),
            [_, 0x81, len, rest @ ..] | [_, len @ ..=0x7f, rest @ ..] => (u16::from(*len), rest),
            _ => panic!("not DER"),
        };
        let (value, rest) = rest.split_at(len.into());
        values.push(value);
        der = rest;
    }
    values
}

/// What a line of 64 Base64 characters encodes.
const BYTES_PER_LINE: usize = 48;
