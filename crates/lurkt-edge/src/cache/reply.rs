//! What a client gets of a stored response: all of it, a range, or only the head.

use std::ops::Range;

use headers::{ETag, HeaderMapExt, IfModifiedSince, IfNoneMatch, LastModified};
use hyper::{HeaderMap, Method, Response, StatusCode, header};

use super::index::Entry;
use crate::body::Body;

pub(super) struct Reply {
    head: Response<()>,
    /// The bytes of the stored body that go with it.
    pub(super) part: Range<u64>,
}

impl Reply {
    /// The reply, if `entry` may answer without the origin.
    pub(super) fn fresh(method: &Method, request: &HeaderMap, entry: &Entry) -> Option<Self> {
        let age = entry.head.fresh_for(request)?;
        let mut headers = entry.head.headers.clone();
        headers.insert(header::AGE, age.as_secs().into());
        Self::new(method, request, entry, headers)
    }

    /// There is none for a range that is left to the origin.
    pub(super) fn new(
        method: &Method,
        request: &HeaderMap,
        entry: &Entry,
        headers: HeaderMap,
    ) -> Option<Self> {
        let (mut head, len) = (Response::new(()), entry.body.len());
        (*head.status_mut(), *head.headers_mut()) = (entry.head.status, headers);
        if make_not_modified(request, &mut head) || method == Method::HEAD {
            return Some(Self { head, part: 0..0 });
        }
        let part = match request.contains_key(header::RANGE) && head.status() == StatusCode::OK {
            true => make_partial(request, &mut head, len)?,
            false => 0..len,
        };
        Some(Self { head, part })
    }

    pub(super) fn with(self, body: Body) -> Response<Body> {
        self.head.map(|()| body)
    }
}

/// Makes the head a 304's if the client has the response already, and says whether it did.
pub(super) fn make_not_modified<B>(request: &HeaderMap, response: &mut Response<B>) -> bool {
    let known = response.status() == StatusCode::OK && client_has(request, response.headers());
    if known {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
        let headers = response.headers_mut();
        headers.remove(header::CONTENT_LENGTH);
        headers.remove(header::CONTENT_TYPE);
        headers.remove(header::CONTENT_ENCODING);
    }
    known
}

/// RFC 9110, 13.2.2.
fn client_has(request: &HeaderMap, response: &HeaderMap) -> bool {
    if request.contains_key(header::IF_NONE_MATCH) {
        let tags = (request.typed_get::<IfNoneMatch>()).zip(response.typed_get::<ETag>());
        tags.is_some_and(|(known, tag)| !known.precondition_passes(&tag))
    } else {
        let since = request.typed_get::<IfModifiedSince>();
        let times = since.and_then(|since| Some((since, response.typed_get::<LastModified>()?)));
        times.is_some_and(|(since, modified)| !since.is_modified(modified.into()))
    }
}

/// Makes the head a 206's, if the request is for one range of this very body (RFC 9110, 13.1.5).
fn make_partial(request: &HeaderMap, head: &mut Response<()>, len: u64) -> Option<Range<u64>> {
    let validators = [header::ETAG, header::LAST_MODIFIED].map(|name| head.headers().get(name));
    let same = (request.get_all(header::IF_RANGE).iter())
        .all(|known| !known.as_bytes().starts_with(b"W/") && validators.contains(&Some(known)));
    let mut ranges = request.get_all(header::RANGE).iter();
    let part = range(ranges.next()?.to_str().ok()?, len)?;
    if !same || ranges.next().is_some() {
        return None;
    }
    *head.status_mut() = StatusCode::PARTIAL_CONTENT;
    let text = format!("bytes {}-{}/{len}", part.start, part.end - 1);
    let headers = head.headers_mut();
    headers.insert(header::CONTENT_RANGE, text.try_into().ok()?);
    headers.insert(header::CONTENT_LENGTH, (part.end - part.start).into());
    Some(part)
}

/// The one range that `text` names, if it has bytes of a body of that length (RFC 9110, 14.1.2).
fn range(text: &str, len: u64) -> Option<Range<u64>> {
    let number = |text: &str| text.parse::<u64>().ok().filter(|_| !text.starts_with('+'));
    let part = match text.strip_prefix("bytes=")?.split_once('-')? {
        ("", count) => len.saturating_sub(number(count)?)..len,
        (first, "") => number(first)?..len,
        (first, last) => number(first)?..number(last)?.saturating_add(1).min(len),
    };
    (!part.is_empty()).then_some(part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_has_the_bytes_that_it_names() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let (len, a, b) = (rng.u64(..20), rng.u64(..25), rng.u64(..25));
            let check = |text: String, named: &dyn Fn(u64) -> bool| {
                let bytes = range(&text, len).unwrap_or_default();
                assert!(
                    bytes.eq((0..len).filter(|at| named(*at))),
                    "{text} of {len}"
                );
            };
            check(format!("bytes={a}-{b}"), &|at| a <= at && at <= b);
            check(format!("bytes={a}-"), &|at| a <= at);
            check(format!("bytes=-{a}"), &|at| at + a >= len);
        }
    }

    #[test]
    fn no_text_names_bytes_outside_the_body() {
        let mut rng = fastrand::Rng::with_seed(2);
        let parts = ["-", "-", "0", "7", ",", "+", " ", "18446744073709551615"];
        let mut ranges = 0;
        for _ in 0..20_000 {
            let text = (0..rng.u8(..6)).map(|_| rng.choice(parts).unwrap());
            let text = format!("bytes={}", text.collect::<String>());
            if let Some(part) = range(&text, 10) {
                assert!(part.start < part.end && part.end <= 10, "{text}");
                assert!(!text.contains([',', '+', ' ']), "{text}");
                ranges += 1;
            }
        }
        assert!(ranges > 100);
    }
}
