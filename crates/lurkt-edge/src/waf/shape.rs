//! Prepares a body for ModSecurity's parsers.

use bytes::Bytes;

/// The body to inspect, or none if it would cost more than its size.
///
/// The start of a JSON or multipart body is given an end, without which its last value, or any of
/// its parts, would not be inspected.
pub(super) fn prepare(content_type: &str, body: Bytes, whole: bool) -> Option<Bytes> {
    let content_type = content_type.to_ascii_lowercase();
    let essence = content_type.split(';').next().unwrap_or_default();
    if essence.contains("json") {
        match scan_json(&body)? {
            Some(end) if !whole => Some([&body[..end], b"\""].concat().into()),
            _ => Some(body),
        }
    } else if essence.starts_with("multipart/form-data") && !whole {
        Some(close_multipart(&body).map_or(body, Bytes::from))
    } else {
        Some(body)
    }
}

/// ModSecurity names each value by all the keys above it, so a long key is copied for each value
/// below it. This gives none past [`MAX_NAME`], and otherwise where an open string can be closed.
fn scan_json(body: &[u8]) -> Option<Option<usize>> {
    let (mut above, mut key, mut last, mut open) = (Vec::new(), 0, 0, None);
    let mut at = 0;
    while let Some(&byte) = body.get(at) {
        let name = above.last().unwrap_or(&0) + key;
        let width = match (open, byte, body.get(at + 1)) {
            (Some(_), b'\\', Some(b'u')) => 6,
            (Some(_), b'\\', _) => 2,
            (Some(_), ..) => (byte.leading_ones() as usize).clamp(1, 4),
            (None, ..) => 1,
        };
        match (open, byte) {
            _ if name > MAX_NAME => return None,
            _ if at + width > body.len() => break,
            (Some(start), b'"') => (last, open) = (at - start, None),
            (None, b'"') => open = Some(at),
            (None, b':') => key = last,
            (None, b',') => key = 0,
            (None, b'{' | b'[') => {
                above.push(name + LEVEL);
                key = 0;
            }
            (None, b'}' | b']') => {
                above.pop();
                key = 0;
            }
            _ => {}
        }
        at += width;
    }
    Some(open.map(|_| at))
}

/// Ends the last part, or drops it if it was cut in its head.
fn close_multipart(body: &[u8]) -> Option<Vec<u8>> {
    let find = |text: &[u8], what: &[u8]| text.windows(what.len()).position(|it| it == what);
    let first = find(&body[..body.len().min(MAX_BOUNDARY)], b"\r\n")?;
    let boundary = [b"\r\n", &body[..first]].concat();
    let last = (body.windows(boundary.len())).rposition(|it| it == boundary);
    let cut = last.filter(|last| find(&body[*last..], b"\r\n\r\n").is_none());
    // So may the boundary itself have been.
    let partial = (1..boundary.len()).rfind(|len| body.ends_with(&boundary[..*len]));
    let end = cut.unwrap_or(body.len() - partial.filter(|len| *len > 2).unwrap_or(0));
    Some([&body[..end], &boundary, b"--\r\n"].concat())
}

const MAX_NAME: usize = 1024;

/// What each level adds to a name, besides its key.
const LEVEL: usize = 8;

/// A boundary's line: RFC 2046 allows 70 characters, and two dashes.
const MAX_BOUNDARY: usize = 74;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_json_string_is_closed_wherever_it_was_cut() {
        let json = r#""a\"b\\c\u00e9 é € {[: 😀""#.as_bytes();
        for len in 1..=json.len() {
            let closed = prepare("application/json", json[..len].into(), false).unwrap();
            serde_json::from_slice::<String>(&closed).unwrap();
        }
    }

    #[test]
    fn only_long_names_are_refused() {
        let passes = |json: String| prepare("application/ld+JSON", json.into(), true).is_some();
        let long = "k".repeat(MAX_NAME);
        assert!(passes(format!(r#"{{"a":["{long}",{{"b":"{long}"}}]}}"#)));
        assert!(passes(format!("[{}1]", r#"{"key":[]},"#.repeat(1000))));
        assert!(!passes(format!(r#"{{"{long}":[1,2]}}"#)));
        assert!(!passes("[".repeat(1000)));
    }

    #[test]
    fn a_multipart_body_is_closed_wherever_it_was_cut() {
        let first = "--b\r\nName: a\r\n\r\none";
        let body = format!("{first}\r\n--b\r\nName: b\r\n\r\n");
        for len in first.len() + 3..body.len() {
            let closed = close_multipart(&body.as_bytes()[..len]).unwrap();
            assert_eq!(closed, format!("{first}\r\n--b--\r\n").as_bytes());
        }
    }
}
