//! What may be stored, and for how long it may be used (RFC 9111).
//!
//! `http-cache-semantics` decides both. It is given only the fields that bear on that, in lower
//! case, since it compares directives exactly. We are stricter than it is in three ways: nothing with
//! `Set-Cookie` is stored, nothing stale is served, and a guess at freshness needs a request
//! without cookies.

use std::time::{Duration, SystemTime};

use headers::{Date, ETag, HeaderMapExt, IfModifiedSince, IfNoneMatch, LastModified};
use http_cache_semantics::{CacheOptions, CachePolicy};
use hyper::{
    HeaderMap, Request, Response, StatusCode,
    header::{self, HeaderName, HeaderValue},
};

use crate::forward::items;

/// The head of a stored response.
pub(super) struct Head {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    /// The fields that `Vary` names, with their values in the request that brought it.
    selectors: Vec<(HeaderName, Vec<HeaderValue>)>,
    policy: CachePolicy,
    received: SystemTime,
    /// Its age then, and for how long it would stay fresh.
    age: Duration,
    life: Duration,
}

impl Head {
    /// The head, if a shared cache may store the response and could use it again.
    pub(super) fn new(
        request: &HeaderMap,
        status: StatusCode,
        headers: &HeaderMap,
    ) -> Option<Self> {
        let received = SystemTime::now();
        let mut response = Response::new(());
        *response.status_mut() = status;
        *response.headers_mut() = freshness(headers, received)?;
        let options = CacheOptions {
            cache_heuristic: if request.contains_key(header::COOKIE) {
                0.0
            } else {
                0.1
            },
            immutable_min_time_to_live: Duration::ZERO,
            ..CacheOptions::default()
        };
        let policy = CachePolicy::new_options(&Request::new(()), &response, received, options);
        let explicit = headers.contains_key(header::EXPIRES)
            || ["max-age", "s-maxage"]
                .iter()
                .any(|it| has_directive(headers, it));
        let life = match explicit {
            true => policy.time_to_live(received),
            false => policy.time_to_live(received).min(MAX_GUESS),
        };
        let validated = VALIDATORS
            .iter()
            .any(|(name, _)| headers.contains_key(name));
        let personal = headers.contains_key(header::SET_COOKIE)
            || (request.contains_key(header::COOKIE)
                && !explicit
                && !has_directive(headers, "public"));
        if !policy.is_storable() || personal || (life.is_zero() && !validated) {
            return None;
        }
        let selector = |name: &[u8]| {
            let name = HeaderName::from_bytes(name)
                .ok()
                .filter(|name| name != "*")?;
            let values = request.get_all(&name).iter().map(detach).collect();
            Some((name, values))
        };
        let mut stored: HeaderMap = (headers.iter())
            .map(|(name, value)| (name.clone(), detach(value)))
            .collect();
        stored.remove(header::TRAILER);
        if !stored.contains_key(header::DATE) {
            stored.typed_insert(Date::from(received));
        }
        Some(Self {
            status,
            selectors: items(headers, &header::VARY)
                .map(selector)
                .collect::<Option<_>>()?,
            headers: stored,
            age: policy.age(received),
            policy,
            received,
            life,
        })
    }

    /// The fields of the response after a 304 with these (RFC 9111, 3.2), unless that is about another.
    pub(super) fn updated(&self, newer: &HeaderMap) -> Option<HeaderMap> {
        let tag = |headers: &HeaderMap| {
            let tag = headers.get(header::ETAG)?.as_bytes();
            Some(tag.strip_prefix(b"W/").unwrap_or(tag).to_vec())
        };
        if tag(newer).is_some_and(|newer| Some(newer) != tag(&self.headers)) {
            return None;
        }
        let (mut headers, mut newer) = (self.headers.clone(), newer.clone());
        for name in [header::AGE, header::DATE] {
            headers.remove(name);
        }
        for name in [
            header::CONTENT_LENGTH,
            header::CONTENT_ENCODING,
            header::ETAG,
        ] {
            newer.remove(name);
        }
        headers.extend(newer);
        Some(headers)
    }

    /// Whether it is the variant for this request (RFC 9111, 4.1).
    pub(super) fn suits(&self, request: &HeaderMap) -> bool {
        (self.selectors.iter()).all(|(name, values)| request.get_all(name).iter().eq(values))
    }

    /// Its age, if it may answer this request without the origin.
    pub(super) fn fresh_for(&self, request: &HeaderMap) -> Option<Duration> {
        let now = SystemTime::now();
        let kept = (now.duration_since(self.received).ok()).filter(|kept| *kept < self.life)?;
        if DIRECTIVES.iter().any(|name| request.contains_key(name)) {
            let mut probe = Request::new(());
            *probe.headers_mut() = lowered(request, &DIRECTIVES)?;
            let verdict = self.policy.before_request(&probe, now);
            verdict.satisfies_without_revalidation().then_some(())?;
        }
        Some(self.age + kept)
    }

    /// Makes a request ask whether this response still holds.
    pub(super) fn validate(&self, request: &mut HeaderMap) {
        for (validator, condition) in &VALIDATORS {
            if let Some(value) = self.headers.get(validator) {
                request.insert(condition, value.clone());
            }
        }
    }

    /// About the memory that it takes.
    pub(super) fn size(&self) -> u64 {
        let fields = self.headers.iter().map(|(name, value)| (name, value.len()));
        let selectors = self
            .selectors
            .iter()
            .map(|(name, values)| (name, values.iter().map(|value| value.len() + 64).sum()));
        let sizes = fields
            .chain(selectors)
            .map(|(name, len)| name.as_str().len() + len + 192);
        2048 + sizes.sum::<usize>() as u64
    }
}

/// Whether a request leaves the cache out altogether.
pub(super) fn bypasses(request: &HeaderMap) -> bool {
    let own = [
        header::AUTHORIZATION,
        header::RANGE,
        header::IF_MATCH,
        header::IF_UNMODIFIED_SINCE,
    ];
    let overrides =
        |name: &HeaderName| name.as_str().starts_with("x-") && name.as_str().contains("method");
    request
        .keys()
        .any(|name| own.contains(name) || overrides(name))
        || has_directive(request, "no-store")
}

/// Whether the client's conditions say that it has the response already (RFC 9110, 13.2.2).
pub(super) fn client_has(request: &HeaderMap, status: StatusCode, response: &HeaderMap) -> bool {
    if status != StatusCode::OK {
        false
    } else if request.contains_key(header::IF_NONE_MATCH) {
        let tags = request
            .typed_get::<IfNoneMatch>()
            .zip(response.typed_get::<ETag>());
        tags.is_some_and(|(known, tag)| !known.precondition_passes(&tag))
    } else {
        let since = request.typed_get::<IfModifiedSince>();
        let times = since.and_then(|since| Some((since, response.typed_get::<LastModified>()?)));
        times.is_some_and(|(since, modified)| !since.is_modified(modified.into()))
    }
}

pub(super) fn has_directive(headers: &HeaderMap, name: &str) -> bool {
    let mut names =
        items(headers, &header::CACHE_CONTROL).flat_map(|it| it.split(|b| *b == b'=').next());
    names.any(|own| own.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
}

/// The fields that decide a response's freshness, with its age corrected by its date (4.2.3).
fn freshness(headers: &HeaderMap, now: SystemTime) -> Option<HeaderMap> {
    let mut fields = lowered(headers, &DIRECTIVES)?;
    for name in [header::DATE, header::EXPIRES, header::LAST_MODIFIED] {
        if let Some(value) = headers.get(&name) {
            // What the library cannot read as text, it would take to be absent.
            value.to_str().ok()?;
            fields.insert(name, detach(value));
        }
    }
    let said = items(headers, &header::AGE)
        .next()
        .and_then(|age| str::from_utf8(age).ok());
    let said = said.filter(|age| age.bytes().all(|byte| byte.is_ascii_digit()));
    let said = said.map_or(0, |age| age.parse().unwrap_or(u32::MAX));
    let date = headers.typed_get::<Date>();
    let apparent = date.and_then(|date| now.duration_since(date.into()).ok());
    let age = apparent.map_or(0, |age| age.as_secs()).max(said.into());
    fields.insert(header::AGE, age.into());
    Some(fields)
}

/// The named fields in lower case, unless one is not ASCII.
fn lowered(headers: &HeaderMap, names: &[HeaderName]) -> Option<HeaderMap> {
    let mut fields = HeaderMap::new();
    for name in names {
        for value in headers.get_all(name) {
            fields.append(
                name,
                value.to_str().ok()?.to_ascii_lowercase().parse().ok()?,
            );
        }
    }
    Some(fields)
}

/// A copy that does not keep a connection's whole buffer alive.
fn detach(value: &HeaderValue) -> HeaderValue {
    HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone())
}

static DIRECTIVES: [HeaderName; 2] = [header::CACHE_CONTROL, header::PRAGMA];

/// Each validator, with the condition that asks about it.
pub(super) static VALIDATORS: [(HeaderName, HeaderName); 2] = [
    (header::ETAG, header::IF_NONE_MATCH),
    (header::LAST_MODIFIED, header::IF_MODIFIED_SINCE),
];

/// The longest that a response stays fresh without its origin's word.
const MAX_GUESS: Duration = Duration::from_secs(60 * 60);
