//! A strict parser of the ClientHello (RFC 8446, 4.1.2).

use alloc::vec::Vec;
use core::net::IpAddr;

use crate::{Refusal, reader::Reader};

/// The code points of extensions.
pub mod extension {
    /// `server_name`
    pub const SERVER_NAME: u16 = 0;
    /// `supported_groups`
    pub const SUPPORTED_GROUPS: u16 = 10;
    /// `signature_algorithms`
    pub const SIGNATURE_ALGORITHMS: u16 = 13;
    /// `application_layer_protocol_negotiation`
    pub const ALPN: u16 = 16;
    /// `pre_shared_key`
    pub const PRE_SHARED_KEY: u16 = 41;
    /// `early_data`
    pub const EARLY_DATA: u16 = 42;
    /// `supported_versions`
    pub const SUPPORTED_VERSIONS: u16 = 43;
    /// `psk_key_exchange_modes`
    pub const PSK_MODES: u16 = 45;
    /// `key_share`
    pub const KEY_SHARE: u16 = 51;
}

/// A ClientHello with no trailing bytes and no repeated extension or key share.
pub struct ClientHello<'a> {
    /// The whole message.
    pub bytes: &'a [u8],
    /// The client random.
    pub random: &'a [u8],
    /// `legacy_session_id`, at most 32 bytes.
    pub session_id: &'a [u8],
    /// The cipher suites.
    pub suites: Codes<'a>,
    /// The protocol versions.
    pub versions: Codes<'a>,
    /// The groups.
    pub groups: Codes<'a>,
    /// The signature schemes.
    pub schemes: Codes<'a>,
    /// The host name without a final dot. Nothing if there is none, or it is an IP address.
    pub server_name: &'a [u8],
    /// The ALPN protocols.
    pub protocols: Vec<&'a [u8]>,
    /// Whether the client resumes with a fresh key exchange (`psk_dhe_ke`).
    pub psk_dhe: bool,
    /// The PSK binders, one for each identity.
    pub binders: Vec<&'a [u8]>,
    /// The part of the message that the binders cover (RFC 8446, 4.2.11.2).
    pub truncated: &'a [u8],
    shares: Vec<(u16, Reader<'a>)>,
    extensions: Vec<(u16, Reader<'a>)>,
}

impl<'a> ClientHello<'a> {
    /// Parses exactly one handshake message.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Refusal> {
        let mut outer = Reader::new(bytes, MALFORMED);
        let mut body = outer.message(1)?;
        outer.end()?;
        body.take(2)?; // legacy_version
        let random = body.take(32)?;
        let session_id = body.vector(1)?.rest();
        let suites = Codes::new(body.vector(2)?)?;
        let compression = body.vector(1)?.rest();
        let extensions = body.last_vector(2)?.table(Refusal::RepeatedExtension)?;
        let list = |code, width| match find(&extensions, code) {
            Some(extension) => extension.last_vector(width),
            None => Ok(Reader::new(&[], MALFORMED)),
        };
        let versions = Codes::new(list(extension::SUPPORTED_VERSIONS, 1)?)?;
        // An older client may list other methods beside "null" (RFC 8446, 4.1.2).
        let uncompressed = match versions.contains(TLS13) {
            true => compression == [0],
            false => compression.contains(&0),
        };
        if session_id.len() > 32 || !uncompressed {
            return Err(MALFORMED);
        }
        let names = list(extension::SERVER_NAME, 2)?;
        let (binders, binders_len) = match find(&extensions, extension::PRE_SHARED_KEY) {
            Some(offer) => binders(offer, bytes)?,
            None => (Vec::new(), 0),
        };
        Ok(Self {
            bytes,
            random,
            session_id,
            suites,
            versions,
            groups: Codes::new(list(extension::SUPPORTED_GROUPS, 2)?)?,
            schemes: Codes::new(list(extension::SIGNATURE_ALGORITHMS, 2)?)?,
            server_name: host_name(names)?,
            protocols: list(extension::ALPN, 2)?.items(|name| Ok(name.vector(1)?.rest()))?,
            psk_dhe: list(extension::PSK_MODES, 1)?.rest().contains(&1),
            binders,
            truncated: &bytes[..bytes.len() - binders_len],
            shares: list(extension::KEY_SHARE, 2)?.table(Refusal::RepeatedShare)?,
            extensions,
        })
    }

    /// The client's key share for the group with this code point.
    pub fn share(&self, group: u16) -> Option<&'a [u8]> {
        find(&self.shares, group).map(|share| share.rest())
    }

    /// Whether the client sent this extension.
    pub fn has_extension(&self, code: u16) -> bool {
        find(&self.extensions, code).is_some()
    }
}

/// A list of two-byte code points.
#[derive(Clone, Copy)]
pub struct Codes<'a>(&'a [[u8; 2]]);

impl<'a> Codes<'a> {
    fn new(list: Reader<'a>) -> Result<Self, Refusal> {
        match list.rest().as_chunks() {
            (codes, []) => Ok(Self(codes)),
            _ => Err(MALFORMED),
        }
    }

    /// Whether `code` is in the list.
    pub fn contains(&self, code: u16) -> bool {
        self.0.contains(&code.to_be_bytes())
    }
}

fn find<'a>(table: &[(u16, Reader<'a>)], code: u16) -> Option<Reader<'a>> {
    let index = table.binary_search_by_key(&code, |(code, _)| *code).ok()?;
    Some(table[index].1)
}

/// The one `host_name` in a list of server names. Other types may follow it (RFC 6066, 3).
fn host_name(names: Reader<'_>) -> Result<&[u8], Refusal> {
    let names = names.items(|name| Ok((name.number(1)?, name.vector(2)?.rest())))?;
    match &names[..] {
        [] => Ok(&[]),
        [(0, host), others @ ..] if others.iter().all(|(kind, _)| *kind != 0) => Ok(dns_name(host)),
        _ => Err(MALFORMED),
    }
}

/// The name as rustls reads it, so that the two agree on which tickets are for it.
fn dns_name(host: &[u8]) -> &[u8] {
    match str::from_utf8(host).map(str::parse::<IpAddr>) {
        Ok(Ok(_)) => &[],
        _ => host.strip_suffix(b".").unwrap_or(host),
    }
}

/// The binders of a `pre_shared_key` extension, which must end `message`, and their encoded length.
fn binders<'a>(mut offer: Reader<'a>, message: &[u8]) -> Result<(Vec<&'a [u8]>, usize), Refusal> {
    let is_last = offer.rest().as_ptr_range().end == message.as_ptr_range().end;
    let identities = offer.vector(2)?.items(|identity| {
        identity.vector(2)?;
        identity.take(4).map(drop) // obfuscated_ticket_age
    })?;
    let len = offer.rest().len();
    let binders = offer
        .last_vector(2)?
        .items(|binder| Ok(binder.vector(1)?.rest()))?;
    if !is_last || binders.len() != identities.len() {
        return Err(MALFORMED);
    }
    Ok((binders, len))
}

const TLS13: u16 = 0x0304;
const MALFORMED: Refusal = Refusal::MalformedHello;
