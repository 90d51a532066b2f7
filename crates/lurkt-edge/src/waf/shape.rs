//! Prepares a body for ModSecurity's parsers.

use std::borrow::Cow;

use serde::de::IgnoredAny;

/// The body to inspect, or why the rules would not see it as the origin does.
///
/// The start of a JSON or multipart body is given an end, without which its last value, or any of
/// its parts, would not be inspected.
pub(super) fn prepare<'a>(
    content_type: &str,
    body: &'a [u8],
    whole: bool,
) -> Result<Cow<'a, [u8]>, &'static str> {
    let essence = essence(content_type);
    if essence.contains("json") {
        // ModSecurity's complaint about a start is ignored, so it must be one of its end.
        if !whole && !is_start_of_json(body) {
            return Err("the body cannot be parsed");
        }
        Ok(match scan_json(body)? {
            Some(end) if !whole => [&body[..end], b"\""].concat().into(),
            _ => body.into(),
        })
    } else if essence.starts_with("multipart/form-data") && !whole {
        Ok(close_multipart(body).map_or(body.into(), Cow::Owned))
    } else if (essence.contains("/xml") || essence.contains("+xml")) && declares_entity(body) {
        Err("the XML declares an entity")
    } else {
        Ok(body.into())
    }
}

/// The JSON document with which a body of another type starts. Many origins ignore the type.
pub(super) fn disguised_json<'a>(
    content_type: &str,
    body: &'a [u8],
    whole: bool,
) -> Option<&'a [u8]> {
    let essence = essence(content_type);
    let is_json = ["/json", "+json", "-json"]
        .iter()
        .any(|it| essence.contains(it));
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    if is_json || !matches!(body.trim_ascii_start().first(), Some(b'{' | b'[')) {
        return None;
    }
    let mut documents = serde_json::Deserializer::from_slice(body).into_iter::<IgnoredAny>();
    match documents.next()? {
        Ok(_) => Some(&body[..documents.byte_offset()]),
        Err(error) => (error.is_eof() && !whole).then_some(body),
    }
}

fn essence(content_type: &str) -> String {
    let essence = content_type.split(';').next().unwrap_or_default();
    essence.trim().to_ascii_lowercase()
}

/// Without its zero bytes, ASCII in UTF-16 or UTF-32 reads as it does in UTF-8.
fn declares_entity(xml: &[u8]) -> bool {
    let narrow: Vec<_> = xml.iter().copied().filter(|byte| *byte != 0).collect();
    find(&narrow, b"<!ENTITY").is_some()
}

fn is_start_of_json(body: &[u8]) -> bool {
    // Only its last character may be cut. A number may be too, which is no end of file to the parser.
    let text = str::from_utf8(body)
        .err()
        .is_none_or(|it| it.error_len().is_none());
    let end = body
        .iter()
        .rposition(|byte| !b"0123456789+-.eE".contains(byte));
    let parsed = serde_json::from_slice::<IgnoredAny>(&body[..end.map_or(0, |end| end + 1)]);
    text && parsed.err().is_none_or(|error| error.is_eof())
}

/// Where an open string can be closed, if there is one.
///
/// ModSecurity names each value by all the keys above it, so a long key is copied for each value
/// below it. Its parser also drops the character after half a surrogate pair. Both are refused.
fn scan_json(body: &[u8]) -> Result<Option<usize>, &'static str> {
    let surrogate = |at: usize, digits: &[u8]| match body.get(at..at + 4) {
        Some([b'\\', b'u', b'd' | b'D', digit]) => digits.contains(digit),
        _ => false,
    };
    let (mut above, mut key, mut last, mut open) = (Vec::new(), 0, 0, None);
    let mut at = 0;
    while let Some(&byte) = body.get(at) {
        let name = above.last().unwrap_or(&0) + key;
        let width = match (open, byte, body.get(at + 1)) {
            (Some(_), ..) if surrogate(at, b"89abAB") => 12,
            (Some(_), b'\\', Some(b'u')) => 6,
            (Some(_), b'\\', _) => 2,
            (Some(_), ..) => (byte.leading_ones() as usize).clamp(1, 4),
            (None, ..) => 1,
        };
        match (open, byte) {
            _ if name > MAX_NAME => return Err("the JSON is nested too deeply"),
            // A start that is cut here is closed before it, and a whole body does not parse.
            _ if at + width > body.len() && !body[at..].contains(&b'"') => break,
            _ if width == 12 && !surrogate(at + 6, b"cdefCDEF") => {
                return Err("the JSON has half a surrogate pair");
            }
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
    Ok(open.map(|_| at.min(body.len())))
}

/// Ends the last part, or drops it if it was cut in its head.
fn close_multipart(body: &[u8]) -> Option<Vec<u8>> {
    let first = find(&body[..body.len().min(MAX_BOUNDARY)], b"\r\n")?;
    let boundary = [b"\r\n", &body[..first]].concat();
    let last = (body.windows(boundary.len())).rposition(|it| it == boundary);
    let cut = last.filter(|last| find(&body[*last..], b"\r\n\r\n").is_none());
    // So may the boundary itself have been.
    let partial = (1..boundary.len()).rfind(|len| body.ends_with(&boundary[..*len]));
    let end = cut.unwrap_or(body.len() - partial.filter(|len| *len > 2).unwrap_or(0));
    Some([&body[..end], &boundary, b"--\r\n"].concat())
}

fn find(text: &[u8], what: &[u8]) -> Option<usize> {
    text.windows(what.len()).position(|it| it == what)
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
        let json = r#""a\"b\\c\u00e9 \ud83d\uDE00 é € {[: 😀""#.as_bytes();
        for len in 1..=json.len() {
            let closed = prepare("application/json", &json[..len], false).unwrap();
            serde_json::from_slice::<String>(&closed).unwrap();
        }
    }

    #[test]
    fn any_start_of_a_document_is_taken_and_no_start_with_a_fault() {
        let json = r#"{"a":[-1.5e+3,true,false,null,"é\u00e9e\n"],"b":{}}"#.as_bytes();
        for len in 0..=json.len() {
            assert!(prepare("text/json", &json[..len], false).is_ok(), "{len}");
        }
        for start in [&br#"{"a":NaN,"b":"c"#[..], b"[\"\xff\",\"c", b"{}{\"a"] {
            assert!(prepare("text/json", start, false).is_err());
        }
    }

    #[test]
    fn half_a_surrogate_pair_is_refused_wherever_it_stands() {
        let mut rng = fastrand::Rng::with_seed(1);
        let parts = [
            r"\ud800", r"\uDBFF", r"\udc00", r"\u003c", r"\\", "ud800", "'", "é",
        ];
        for _ in 0..5000 {
            let chosen: Vec<_> = (0..rng.u8(..5)).map(|_| rng.usize(..parts.len())).collect();
            let half = |at: usize| chosen[at] < 2 && chosen.get(at + 1) != Some(&2);
            let text: String = chosen.iter().map(|at| parts[*at]).collect();
            let json = format!("[\"{text}\"]");
            let refused = prepare("text/json", json.as_bytes(), true).is_err();
            assert_eq!(refused, (0..chosen.len()).any(half), "{json}");
        }
    }

    #[test]
    fn json_is_found_under_any_other_type() {
        let found = |kind, body: &'static str, whole| disguised_json(kind, body.as_bytes(), whole);
        assert_eq!(found("", "\u{feff} [1]&a=b", true), Some(&b" [1]"[..]));
        assert_eq!(found("text/plain", "[1,", false), Some(&b"[1,"[..]));
        assert_eq!(found("text/plain", "[1,", true), None);
        assert_eq!(found("text/plain", "[a]=1", true), None);
        assert_eq!(found("application/JSON", "[1]", true), None);
    }

    #[test]
    fn no_body_panics() {
        let mut rng = fastrand::Rng::with_seed(2);
        let parts = [
            "\"", "\\", "\\ud800", "\\u", "{", "]", ":", "é", "--b", "\r\n", "1",
        ];
        let mut taken = 0;
        for _ in 0..20_000 {
            let body: String = (0..rng.u8(..8))
                .map(|_| rng.choice(parts).unwrap())
                .collect();
            let (body, whole) = (&body.as_bytes()[..rng.usize(..=body.len())], rng.bool());
            let kind = rng
                .choice(["text/json", "multipart/form-data", "text/xml"])
                .unwrap();
            disguised_json(kind, body, whole);
            taken += usize::from(prepare(kind, body, whole).is_ok());
        }
        assert!(taken > 10_000);
    }

    #[test]
    fn only_long_names_are_refused() {
        let passes = |json: String| prepare("application/ld+JSON", json.as_bytes(), true).is_ok();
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
