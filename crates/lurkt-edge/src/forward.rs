//! What a proxy removes from a message and adds to it (RFC 9110, 7.6; RFC 7239).

use std::net::{IpAddr, SocketAddr};

use hyper::{
    HeaderMap, Request, StatusCode, Version,
    header::{self, HeaderName, HeaderValue},
    http::uri::Authority,
};

/// Who is on a connection.
pub(crate) struct Client {
    pub(crate) address: SocketAddr,
    ip: HeaderValue,
    forwarded: HeaderValue,
}

impl Client {
    pub(crate) fn new(peer: SocketAddr) -> Self {
        let ip = peer.ip().to_canonical();
        let forwarded = match ip {
            IpAddr::V4(_) => format!("for={ip};proto=https"),
            IpAddr::V6(_) => format!("for=\"[{ip}]\";proto=https"),
        };
        let value = |text: String| HeaderValue::try_from(text).expect("an address is ASCII");
        Self {
            address: SocketAddr::new(ip, peer.port()),
            ip: value(ip.to_string()),
            forwarded: value(forwarded),
        }
    }

    /// Makes a request's fields the ones for the origin. The edge is the first hop, so whatever the
    /// client says about earlier ones is dropped.
    pub(crate) fn rewrite(
        &self,
        headers: &mut HeaderMap,
        version: Version,
        host: HeaderValue,
        origin_host: Option<&HeaderValue>,
    ) {
        remove_hop_by_hop(headers);
        let claims = headers.keys().filter(|name| claims_a_hop(name.as_str()));
        for name in claims.cloned().collect::<Vec<_>>() {
            headers.remove(name);
        }
        // hyper answers `100-continue` once the origin's connection asks for the body.
        headers.remove(header::EXPECT);
        join_cookies(headers);
        headers.reserve(5);
        headers.insert(header::HOST, origin_host.unwrap_or(&host).clone());
        headers.insert(header::FORWARDED, self.forwarded.clone());
        headers.insert(FORWARDED_FOR, self.ip.clone());
        headers.insert(FORWARDED_HOST, host);
        headers.insert(FORWARDED_PROTO, HeaderValue::from_static("https"));
        let via = match version {
            Version::HTTP_2 => "2 lurkt-edge",
            Version::HTTP_10 => "1.0 lurkt-edge",
            _ => "1.1 lurkt-edge",
        };
        headers.append(header::VIA, HeaderValue::from_static(via));
    }
}

/// The one host that a request is for, in lower case (RFC 9112, 3.2; RFC 9113, 8.3.1).
pub(crate) fn host<B>(request: &Request<B>) -> Result<Authority, StatusCode> {
    let mut fields = request.headers().get_all(header::HOST).iter();
    let field = fields.next().map(|it| Authority::try_from(it.as_bytes()));
    let host = match (request.uri().authority(), field, fields.next()) {
        (Some(target), None, _) => target.clone(),
        (target, Some(Ok(field)), None) if target.is_none_or(|it| *it == field) => field,
        _ => return Err(StatusCode::BAD_REQUEST),
    };
    match host.as_str().bytes().any(|byte| byte.is_ascii_uppercase()) {
        true => (host.as_str().to_ascii_lowercase().parse()).map_err(|_| StatusCode::BAD_REQUEST),
        false => Ok(host),
    }
}

/// Whether a request has been through so many edges that it is going round.
pub(crate) fn loops(headers: &HeaderMap) -> bool {
    let hops = items(headers, &header::VIA).filter(|hop| hop.ends_with(b"lurkt-edge"));
    hops.count() >= MAX_HOPS
}

/// Whether a message asks for, or agrees to, a WebSocket. No other upgrade is passed on, since
/// one to HTTP/2 would carry requests that the edge does not see.
pub(crate) fn is_websocket(headers: &HeaderMap) -> bool {
    let has = |name, token: &[u8]| items(headers, name).any(|it| it.eq_ignore_ascii_case(token));
    has(&header::UPGRADE, b"websocket") && has(&header::CONNECTION, b"upgrade")
}

pub(crate) fn set_websocket(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}

pub(crate) fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let named =
        items(headers, &header::CONNECTION).filter_map(|it| HeaderName::from_bytes(it).ok());
    let fixed = headers
        .keys()
        .filter(|name| HOP_BY_HOP.contains(&name.as_str()));
    // A length beside an encoding is not the body's (RFC 9112, 6.3).
    let length =
        (headers.contains_key(header::TRANSFER_ENCODING)).then_some(header::CONTENT_LENGTH);
    for name in named
        .chain(fixed.cloned())
        .chain(length)
        .collect::<Vec<_>>()
    {
        headers.remove(name);
    }
}

/// The items of a field that is a list.
pub(crate) fn items<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let lines = headers.get_all(name).into_iter();
    let items = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b','));
    items.map(<[u8]>::trim_ascii).filter(|it| !it.is_empty())
}

/// CGI and its heirs read `_`, and some any punctuation, as `-`, and take `Proxy` for their own setting.
fn claims_a_hop(name: &str) -> bool {
    let starts = |prefix: &str| {
        let same = |(own, wanted): (u8, u8)| {
            own == wanted || (wanted == b'-' && own.is_ascii_punctuation())
        };
        name.len() >= prefix.len() && name.bytes().zip(prefix.bytes()).all(same)
    };
    let is = |whole: &&str| name.len() == whole.len() && starts(whole);
    // The real fields about the body stay, and those that only look like them go.
    let poses = !ABOUT_BODY.contains(&name) && ABOUT_BODY.iter().any(is);
    starts("x-forwarded") || poses || CLAIMS.iter().any(is)
}

/// HTTP/2 may split them, and HTTP/1.1 may not (RFC 9113, 8.2.3).
fn join_cookies(headers: &mut HeaderMap) {
    let cookies = headers.get_all(header::COOKIE);
    if cookies.iter().nth(1).is_some() {
        let cookies: Vec<_> = cookies.iter().map(HeaderValue::as_bytes).collect();
        let joined = HeaderValue::from_bytes(&cookies.join(&b"; "[..]));
        headers.insert(header::COOKIE, joined.expect("valid values join to one"));
    }
}

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "http2-settings",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

const ABOUT_BODY: [&str; 4] = [
    "content-encoding",
    "content-length",
    "content-type",
    "transfer-encoding",
];

/// Fields that origins take for a proxy's word about the client or its URL.
const CLAIMS: [&str; 14] = [
    "cf-connecting-ip",
    "client-ip",
    "fastly-client-ip",
    "forwarded-for",
    "proxy",
    "true-client-ip",
    "x-client-ip",
    "x-cluster-client-ip",
    "x-host",
    "x-original-forwarded-for",
    "x-original-host",
    "x-original-url",
    "x-real-ip",
    "x-rewrite-url",
];

const MAX_HOPS: usize = 8;
