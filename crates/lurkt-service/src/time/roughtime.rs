//! A Roughtime client's messages (RFC 10049, and the last draft before it).
//!
//! A message is `count | count - 1 offsets | count tags | values`, all numbers little-endian and
//! of 32 bits. A packet is `"ROUGHTIM" | length | message`.

use alloc::{vec, vec::Vec};

use lurkt_proto::link::PublicKey;
use ring::{
    digest::{Context, SHA512},
    signature::{ED25519, UnparsedPublicKey},
};

/// The packet that asks the server with this long-term key.
pub(super) fn request(key: &PublicKey, nonce: &[u8; 32]) -> Vec<u8> {
    let versions = VERSIONS.map(|(version, _)| version.to_le_bytes());
    // In the order of the tags as numbers. The padding comes last, and takes what is left.
    let fields: [(&[u8; 4], &[u8]); 5] = [
        (b"VER\0", versions.as_flattened()),
        (b"SRV\0", &hash(&[&[0xff], &key.0])),
        (b"NONC", nonce),
        (b"TYPE", &[0; 4]),
        (b"ZZZZ", &[]),
    ];
    let mut numbers = vec![REQUEST, fields.len()];
    numbers.extend(fields[..fields.len() - 1].iter().scan(0, |end, field| {
        *end += field.1.len();
        Some(*end)
    }));
    let mut packet = MAGIC.to_vec();
    packet.extend(numbers.iter().flat_map(|it| (*it as u32).to_le_bytes()));
    packet.extend(fields.iter().flat_map(|(tag, _)| *tag));
    packet.extend(fields.iter().flat_map(|(_, value)| *value));
    packet.resize(MAGIC.len() + 4 + REQUEST, 0);
    packet
}

/// The time in milliseconds, if `packet` is that server's answer to `request` (RFC 10049, 5.4).
pub(super) fn verify(key: &PublicKey, request: &[u8], packet: &[u8]) -> Option<u64> {
    let (len, message) = packet.strip_prefix(MAGIC)?.split_first_chunk()?;
    let response = message.get(..u32::from_le_bytes(*len) as usize)?;
    let (signed, certificate) = (field(response, b"SREP")?, field(response, b"CERT")?);
    let delegation = field(certificate, b"DELE")?;
    let version = u32::from_le_bytes(fixed(signed, b"VER\0")?);
    let (_, name) = VERSIONS.iter().find(|(known, _)| *known == version)?;
    let check = |key: &[u8], holder: &[u8], kind: &[u8], content: &[u8]| {
        let message = [&name[..], b" v1 ", kind, b" signature\0", content].concat();
        let key = UnparsedPublicKey::new(&ED25519, key);
        key.verify(&message, field(holder, b"SIG\0")?).ok()
    };
    check(&key.0, certificate, b"delegation", delegation)?;
    check(field(delegation, b"PUBK")?, response, b"response", signed)?;

    let (mut node, mut index) = (
        hash(&[&[0], request]),
        fixed(response, b"INDX").map(u32::from_le_bytes)?,
    );
    for sibling in field(response, b"PATH")?.chunks(32) {
        node = match index & 1 {
            0 => hash(&[&[1], &node, sibling]),
            _ => hash(&[&[1], sibling, &node]),
        };
        index >>= 1;
    }
    let seconds = |message, tag| fixed(message, tag).map(u64::from_le_bytes);
    let midpoint = seconds(signed, b"MIDP")?;
    let valid = index == 0
        && node == fixed(signed, b"ROOT")?
        && (seconds(delegation, b"MINT")?..=seconds(delegation, b"MAXT")?).contains(&midpoint)
        && u32::from_le_bytes(fixed(signed, b"RADI")?) <= MAX_RADIUS;
    midpoint.checked_mul(1000).filter(|_| valid)
}

/// The value of a tag. Only a signature makes it mean anything.
fn field<'a>(message: &'a [u8], tag: &[u8; 4]) -> Option<&'a [u8]> {
    let count = u32::from_le_bytes(*message.first_chunk()?) as usize;
    let (header, values) = message.split_at_checked(count.checked_mul(8)?)?;
    let (offsets, tags) = header.as_chunks().0.split_at(count);
    // The count stands where the first value's offset would.
    let offset = |index| match index {
        0 => 0,
        _ => (offsets.get(index)).map_or(values.len(), |it| u32::from_le_bytes(*it) as usize),
    };
    let index = tags.iter().position(|own| own == tag)?;
    values.get(offset(index)..offset(index + 1))
}

fn fixed<const LEN: usize>(message: &[u8], tag: &[u8; 4]) -> Option<[u8; LEN]> {
    field(message, tag)?.try_into().ok()
}

fn hash(parts: &[&[u8]]) -> [u8; 32] {
    let mut context = Context::new(&SHA512);
    parts.iter().for_each(|part| context.update(part));
    let mut hash = [0; 32];
    hash.copy_from_slice(&context.finish().as_ref()[..32]);
    hash
}

const MAGIC: &[u8] = b"ROUGHTIM";

/// The bytes in a request's message. No answer may be longer than its request.
const REQUEST: usize = 1024;

/// Each version, with the protocol's name as its signatures spell it.
const VERSIONS: [(u32, &[u8; 9]); 2] = [(1, b"Roughtime"), (0x8000_000c, b"RoughTime")];

/// The most seconds by which a server may say that it could be wrong.
const MAX_RADIUS: u32 = 60;
