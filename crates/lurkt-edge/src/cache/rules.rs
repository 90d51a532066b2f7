//! What may be stored, and for how long it may be used (RFC 9111).
//!
//! `http-cache-semantics` decides both. It is given only the fields that bear on that, in a plain
//! form, since it compares directives exactly and reads dates as mail does. We are stricter than it
//! is: see [`is_private`], [`is_personal`] and [`selectors`]. Nothing stale is served.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use headers::{Date, Expires, HeaderMapExt, LastModified};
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
    selectors: Vec<Selector>,
    /// Boxed, since it is large and a hit seldom needs it.
    policy: Box<CachePolicy>,
    received: SystemTime,
    /// Its age then, and for how long it would stay fresh.
    age: Duration,
    life: Duration,
}

/// A field that a response depends on, with its values in the request that brought it.
type Selector = (HeaderName, Vec<HeaderValue>);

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
        let judge = |cache_heuristic| {
            let options = CacheOptions {
                cache_heuristic,
                immutable_min_time_to_live: Duration::ZERO,
                ..CacheOptions::default()
            };
            CachePolicy::new_options(&Request::new(()), &response, received, options)
        };
        let mut policy = judge(0.0);
        let mut life = policy.time_to_live(received);
        if life.is_zero() {
            // Without the origin's word, one user's response could be guessed fresh for the next,
            // or be validated by a date that is the same for both.
            if is_personal(request) && !has_directive(headers, "public") {
                return None;
            }
            policy = judge(0.1);
            let most = MAX_GUESS.saturating_sub(policy.age(received));
            life = policy.time_to_live(received).min(most);
        }
        let validated = (VALIDATORS.iter()).any(|(name, _)| headers.contains_key(name));
        if !policy.is_storable() || is_private(headers) || (life.is_zero() && !validated) {
            return None;
        }
        let mut stored = headers.clone();
        stored.remove(header::TRAILER);
        if !stored.contains_key(header::DATE) {
            stored.typed_insert(Date::from(received));
        }
        Some(Self {
            status,
            selectors: selectors(request, headers)?,
            headers: packed(&stored)?,
            age: policy.age(received),
            policy: policy.into(),
            received,
            life,
        })
    }

    /// States the length of a body that has all come.
    pub(super) fn with_length(mut self, len: u64) -> Option<Self> {
        if self.status != StatusCode::NO_CONTENT {
            self.headers.insert(header::CONTENT_LENGTH, len.into());
            self.headers = packed(&self.headers)?;
        }
        Some(self)
    }

    /// The fields of the response after a 304 with these (RFC 9111, 3.2), unless that is about another.
    pub(super) fn updated(&self, newer: &HeaderMap) -> Option<HeaderMap> {
        let tag = |headers: &HeaderMap| {
            let tag = headers.get(header::ETAG)?.as_bytes();
            Some(tag.strip_prefix(b"W/").unwrap_or(tag).to_vec())
        };
        let date = |headers: &HeaderMap| headers.typed_get::<LastModified>();
        let same = match tag(newer) {
            Some(newer) => Some(newer) == tag(&self.headers),
            None => (date(newer).zip(date(&self.headers))).is_none_or(|(new, old)| new == old),
        };
        if !same {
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
        // The policy has a map of them.
        let directives = items(&self.headers, &header::CACHE_CONTROL).map(|it| 2 * it.len() + 128);
        2048 + sizes.chain(directives).sum::<usize>() as u64
    }
}

/// Whether a request leaves the cache out altogether.
pub(super) fn bypasses(request: &HeaderMap) -> bool {
    let own = [
        header::AUTHORIZATION,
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

/// Whether a response says in any way, however badly written, that it is for one client.
fn is_private(response: &HeaderMap) -> bool {
    let fields = ["cache-control", "cdn-cache-control", "surrogate-control"];
    let values = fields.iter().flat_map(|name| response.get_all(*name));
    let apart = |byte: &u8| !byte.is_ascii_alphanumeric() && *byte != b'-';
    let mut words = values.flat_map(|value| value.as_bytes().split(apart));
    response.contains_key(header::SET_COOKIE)
        || words
            .any(|it| it.eq_ignore_ascii_case(b"private") || it.eq_ignore_ascii_case(b"no-store"))
}

/// Whether a request has a cookie, or another field that is named like a credential.
fn is_personal(request: &HeaderMap) -> bool {
    let signs = ["auth", "cookie", "key", "secret", "session", "token"];
    (request.keys()).any(|name| signs.iter().any(|sign| name.as_str().contains(sign)))
}

/// The fields that `Vary` names, and two that origins often forget, unless no request can match.
fn selectors(request: &HeaderMap, response: &HeaderMap) -> Option<Vec<Selector>> {
    let encoded = response.contains_key(header::CONTENT_ENCODING);
    let allowed = response.get(header::ACCESS_CONTROL_ALLOW_ORIGIN);
    let names = items(response, &header::VARY)
        .chain(encoded.then_some(&b"accept-encoding"[..]))
        .chain(allowed.filter(|it| *it != "*").map(|_| &b"origin"[..]));
    let mut selectors = Vec::<Selector>::new();
    for name in names {
        let name = HeaderName::from_bytes(name).ok()?;
        if name == "*" || selectors.len() == MAX_SELECTORS {
            return None;
        }
        if selectors.iter().all(|(known, _)| *known != name) {
            let values = request.get_all(&name).iter().map(detach).collect();
            selectors.push((name, values));
        }
    }
    Some(selectors)
}

pub(super) fn has_directive(headers: &HeaderMap, name: &str) -> bool {
    let mut names =
        items(headers, &header::CACHE_CONTROL).flat_map(|it| it.split(|b| *b == b'=').next());
    names.any(|own| own.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
}

/// The fields that decide a response's freshness, with its age corrected by its date (4.2.3).
fn freshness(headers: &HeaderMap, now: SystemTime) -> Option<HeaderMap> {
    let mut fields = lowered(headers, &DIRECTIVES)?;
    let date = headers.typed_get::<Date>();
    fields.typed_insert(date.unwrap_or(now.into()));
    if let Some(modified) = headers.typed_get::<LastModified>() {
        fields.typed_insert(modified);
    }
    if headers.contains_key(header::EXPIRES) {
        // One that is not a date has passed (5.3).
        let expires = headers.typed_get::<Expires>();
        fields.typed_insert(expires.unwrap_or(SystemTime::UNIX_EPOCH.into()));
    }
    let said = items(headers, &header::AGE)
        .next()
        .and_then(|age| str::from_utf8(age).ok());
    let said = said.filter(|age| age.bytes().all(|byte| byte.is_ascii_digit()));
    let said = said.map_or(0, |age| age.parse().unwrap_or(u32::MAX));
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

/// A copy whose values lie side by side, so that a hit touches little memory.
fn packed(headers: &HeaderMap) -> Option<HeaderMap> {
    let values: Vec<_> = headers.values().map(HeaderValue::as_bytes).collect();
    let mut rest = Bytes::from(values.concat());
    let fields = headers.iter().map(|(name, value)| {
        let value = HeaderValue::from_maybe_shared(rest.split_to(value.len()));
        Some((name.clone(), value.ok()?))
    });
    fields.collect()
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

/// The most fields that a response may vary by.
const MAX_SELECTORS: usize = 32;

/// The longest that a response stays fresh without its origin's word.
const MAX_GUESS: Duration = Duration::from_secs(60 * 60);

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(lines: &[(&'static str, &str)]) -> HeaderMap {
        let field = |(name, value): &(&'static str, &str)| {
            (HeaderName::from_static(name), value.parse().unwrap())
        };
        lines.iter().map(field).collect()
    }

    fn life(request: &[(&'static str, &str)], response: &[(&'static str, &str)]) -> Option<u64> {
        let head = Head::new(&fields(request), StatusCode::OK, &fields(response))?;
        Some(head.life.as_secs())
    }

    const OLD: (&str, &str) = ("last-modified", "Sun, 06 Nov 1994 08:49:37 GMT");

    #[test]
    fn lifetimes_follow_the_origins_word_or_a_bounded_guess() {
        let control = |value| ("cache-control", value);
        assert_eq!(life(&[], &[control("MAX-AGE=60")]), Some(60));
        assert_eq!(life(&[], &[control("max-age=60, s-maxage=9")]), Some(9));
        assert_eq!(life(&[], &[control("max-age=60"), ("age", "50")]), Some(10));
        assert_eq!(life(&[], &[control("max-age=60"), ("date", OLD.1)]), None);
        assert_eq!(life(&[], &[control("no-cache"), OLD]), Some(0));
        assert_eq!(life(&[], &[control("max-age"), OLD]), Some(3600));
        assert_eq!(life(&[], &[OLD]), Some(3600));
        assert_eq!(life(&[], &[]), None);
        assert_eq!(life(&[], &[("expires", "0"), OLD]), Some(0));
        assert_eq!(life(&[], &[("expires", &"(".repeat(60_000)), OLD]), Some(0));
        assert!(life(&[], &[("expires", "Fri Jan  1 00:00:00 2100")]) > Some(3600));
        for personal in [("cookie", "a=b"), ("x-api-key", "k")] {
            assert_eq!(life(&[personal], &[OLD]), None);
            assert_eq!(life(&[personal], &[control("max-age=0"), OLD]), None);
            assert_eq!(life(&[personal], &[control("max-age=60")]), Some(60));
            assert_eq!(life(&[personal], &[control("public"), OLD]), Some(3600));
        }
    }

    #[test]
    fn private_is_heard_however_it_is_written() {
        let mut rng = fastrand::Rng::with_seed(3);
        let others = [
            "public",
            "max-age=60",
            "s-maxage=\"9\"",
            "x=\"a,b\"",
            "immutable",
        ];
        let mut stored = 0;
        for _ in 0..2000 {
            let mut words = rng.choose_multiple(others, 3);
            let between = rng.choice([",", ", ", " ,\t", "; ", " "]).unwrap();
            let judge = |words: &[&str]| life(&[], &[("cache-control", &words.join(between)), OLD]);
            stored += usize::from(judge(&words).is_some());
            let bans = [
                "private",
                "Private",
                "private=\"x\"",
                "NO-STORE",
                "no-store",
            ];
            words.insert(rng.usize(..=3), rng.choice(bans).unwrap());
            assert_eq!(judge(&words), None, "{words:?}");
        }
        assert_eq!(stored, 2000);
    }

    #[test]
    fn no_fields_panic_or_take_much_more_room_than_they_had() {
        let mut rng = fastrand::Rng::with_seed(4);
        let names = "age cache-control cookie date etag expires last-modified pragma vary";
        let names: Vec<_> = names.split(' ').collect();
        let parts = "max-age=|min-fresh=|max-stale|18446744073709551615|9|-|,|\"|W/|*|é|cookie|(";
        let parts: Vec<_> = parts.split('|').chain([OLD.1]).collect();
        let mut random = || -> HeaderMap {
            let field = |_| {
                let value: String = (0..rng.u8(1..4))
                    .map(|_| *rng.choice(&parts).unwrap())
                    .collect();
                let name = HeaderName::from_static(rng.choice(&names).unwrap());
                (name, HeaderValue::from_bytes(value.as_bytes()).unwrap())
            };
            (0..4).map(field).collect()
        };
        let mut stored = 0;
        for _ in 0..10_000 {
            let request = random();
            if let Some(head) = Head::new(&request, StatusCode::OK, &random()) {
                assert!(head.suits(&request) && head.size() < 8192);
                assert!(head.fresh_for(&random()).is_none() || !head.life.is_zero());
                assert!(head.updated(&random()).is_none_or(|it| it.len() <= 9));
                stored += 1;
            }
        }
        assert!(stored > 100);
        let vary = "cookie,".repeat(5000);
        let request = fields(&[("cookie", &"c".repeat(50_000))]);
        let response = fields(&[("vary", &vary), ("cache-control", "max-age=9")]);
        assert!(
            Head::new(&request, StatusCode::OK, &response)
                .unwrap()
                .size()
                < 100_000
        );
    }
}
