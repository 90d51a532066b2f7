//! What the edge and the firewall's processes say to each other, in frames of `length: u32 | bytes`.
//!
//! Both ends are the same file, so the format has no version.

use std::{
    fmt::{self, Display},
    io::{self, Read, Write},
    net::SocketAddr,
    path::PathBuf,
    time::Duration,
};

use hyper::{StatusCode, Version, http::request::Parts};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// What the edge first tells a loader, which answers with a [`Loaded`].
#[derive(Serialize, Deserialize)]
pub(super) struct Setup {
    pub(super) files: Vec<PathBuf>,
    /// Whether to log ModSecurity's own lines.
    pub(super) debug: bool,
}

pub(super) type Loaded = Result<(), String>;

/// A request as the rules are to see it. Its body is the next frame, and a [`Verdict`] answers it.
#[derive(Serialize, Deserialize)]
pub(super) struct Subject {
    pub(super) client: SocketAddr,
    pub(super) method: String,
    pub(super) target: String,
    pub(super) version: String,
    pub(super) fields: Vec<(String, String)>,
    /// Whether the body is more than the start.
    pub(super) whole: bool,
    /// The CPU time that it may take. Some of the Core Rule Set's patterns take minutes over a few
    /// kilobytes that are made for it.
    pub(super) time: Duration,
}

impl Subject {
    pub(super) fn new(head: &Parts, client: SocketAddr, whole: bool, time: Duration) -> Self {
        let version = match head.version {
            Version::HTTP_2 => "2.0",
            Version::HTTP_10 => "1.0",
            _ => "1.1",
        };
        // ModSecurity 3.0.9 would take an escaped `?` for the end of the path (CVE-2024-1019).
        let path = (head.uri.path().replace("%3f", "%253f")).replace("%3F", "%253F");
        let fields = head.headers.iter().filter_map(|(name, value)| {
            // The rules judge the host that the client asked for, and none of the edge's own fields.
            let name = match name.as_str() {
                "x-forwarded-host" => "host",
                "host" | "forwarded" | "x-forwarded-for" | "x-forwarded-proto" => return None,
                other => other,
            };
            Some((name.to_owned(), text(value.as_bytes())))
        });
        Self {
            client,
            method: head.method.to_string(),
            target: match head.uri.query() {
                Some(query) => format!("{path}?{query}"),
                None => path,
            },
            version: version.into(),
            fields: fields.collect(),
            whole,
            time,
        }
    }

    /// The time on the clock that it may take, with other inspections beside it.
    pub(super) fn patience(&self) -> Duration {
        Duration::from_secs(60) + 10 * self.time
    }

    pub(super) fn field(&self, name: &str) -> Option<&str> {
        let field = self.fields.iter().find(|field| field.0 == name);
        field.map(|field| &*field.1)
    }
}

/// The crate takes only UTF-8, so any other value is read as Latin-1, as origins read it.
fn text(bytes: &[u8]) -> String {
    let latin1 = |_| bytes.iter().copied().map(char::from).collect();
    str::from_utf8(bytes).map_or_else(latin1, str::to_owned)
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Verdict {
    pub(super) status: Option<u16>,
    /// Each rule's id and message.
    pub(super) matches: Vec<(u64, String)>,
    /// The cause of a refusal that is no rule's.
    pub(super) cause: Option<String>,
}

impl Verdict {
    pub(super) fn refuse(status: StatusCode, cause: impl Display) -> Self {
        Self {
            status: Some(status.as_u16()),
            matches: Vec::new(),
            cause: Some(cause.to_string()),
        }
    }

    /// What could not be inspected is refused.
    pub(super) fn failure(cause: impl Display) -> Self {
        Self::refuse(StatusCode::SERVICE_UNAVAILABLE, cause)
    }

    /// A rule's redirect is a refusal too.
    pub(super) fn refusal(&self) -> Option<StatusCode> {
        self.status
            .map(|status| match StatusCode::from_u16(status) {
                Ok(status) if status.is_client_error() || status.is_server_error() => status,
                _ => StatusCode::FORBIDDEN,
            })
    }

    /// Puts another refusal, if there is one, in the place of its own.
    pub(super) fn or(self, other: Option<Self>) -> Self {
        let matches = self.matches;
        match other {
            Some(other) => Self { matches, ..other },
            None => Self { matches, ..self },
        }
    }
}

impl Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rules = (self.matches.iter()).map(|(id, message)| format!("{id} {message:?}"));
        let all: Vec<_> = self.cause.iter().cloned().chain(rules).collect();
        out.write_str(&all.join(", "))
    }
}

pub(super) fn send(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_allocvec(message).map_err(io::Error::other)?;
    to.write_all(&[&length(&bytes)[..], &bytes].concat())
}

pub(super) fn length(frame: &[u8]) -> [u8; 4] {
    (frame.len() as u32).to_be_bytes()
}

pub(super) fn receive<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<T> {
    decode(&frame(from)?)
}

pub(super) fn frame(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut len = [0; 4];
    from.read_exact(&mut len)?;
    let mut bytes = buffer(u32::from_be_bytes(len))?;
    from.read_exact(&mut bytes).map(|()| bytes)
}

/// Room for a frame of this length.
pub(super) fn buffer(len: u32) -> io::Result<Vec<u8>> {
    match u64::from(len) <= super::MAX_LIMIT {
        true => Ok(vec![0; len as usize]),
        false => Err(io::Error::other("a frame is too long")),
    }
}

pub(super) fn decode<T: DeserializeOwned>(frame: &[u8]) -> io::Result<T> {
    postcard::from_bytes(frame).map_err(io::Error::other)
}
