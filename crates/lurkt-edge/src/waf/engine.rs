//! One ModSecurity transaction. It blocks.

use std::{
    borrow::Cow,
    collections::hash_map::RandomState,
    fmt::{self, Display},
    hash::BuildHasher,
    mem::{self, ManuallyDrop},
    net::{Ipv6Addr, SocketAddr},
    sync::{
        Arc, LazyLock, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use hyper::{StatusCode, Version, header, http::request::Parts};
use modsecurity::{Intervention, ModSecurity, ModSecurityResult, Rules, Transaction};

use super::shape;
use crate::lock;

pub(super) struct Subject {
    pub(super) head: Parts,
    pub(super) client: SocketAddr,
    pub(super) body: Bytes,
    /// Whether `body` is more than the start.
    pub(super) whole: bool,
}

#[derive(Default)]
pub(super) struct Verdict {
    pub(super) refusal: Option<StatusCode>,
    /// Each rule's id and message.
    pub(super) matches: Vec<(u64, String)>,
    /// The cause of a refusal that is no rule's.
    cause: Option<String>,
}

impl Verdict {
    pub(super) fn refuse(status: StatusCode, cause: impl Display) -> Self {
        Self {
            refusal: Some(status),
            matches: Vec::new(),
            cause: Some(cause.to_string()),
        }
    }

    /// What could not be inspected is refused.
    pub(super) fn failure(cause: impl Display) -> Self {
        Self::refuse(StatusCode::SERVICE_UNAVAILABLE, cause)
    }

    /// Adds a refusal that came before the rules ran.
    pub(super) fn or(self, earlier: Option<Self>) -> Self {
        let matches = self.matches;
        match earlier {
            Some(earlier) => Self { matches, ..earlier },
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

pub(super) fn inspect(rules: &Rules, mut subject: Subject) -> Verdict {
    let content_type = subject.head.headers.get(header::CONTENT_TYPE);
    let content_type = content_type.map_or_else(Cow::default, |it| text(it.as_bytes()));
    match shape::prepare(&content_type, subject.body, subject.whole) {
        Some(body) => subject.body = body,
        None => return Verdict::refuse(StatusCode::BAD_REQUEST, "the JSON is nested too deeply"),
    }
    let idle = {
        let mut idle = lock(&IDLE);
        idle.pop().unwrap_or_else(start)
    };
    let verdict = transact(&idle, rules, &subject).unwrap_or_else(Verdict::failure);
    lock(&IDLE).push(idle);
    verdict
}

/// Sets up the libraries that the rule parser uses too.
pub(super) fn prepare() {
    let mut idle = lock(&IDLE);
    if idle.is_empty() {
        idle.push(start());
    }
}

/// It is never dropped, since that would shut down libxml2 under the other threads.
fn start() -> ManuallyDrop<ModSecurity> {
    ManuallyDrop::new(ModSecurity::builder().with_log_callbacks().build())
}

fn transact(engine: &ModSecurity, rules: &Rules, subject: &Subject) -> ModSecurityResult<Verdict> {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    // base.conf reads the end of this.
    let part = if subject.whole { "whole" } else { "start" };
    let id = format!("{}-{part}", COUNT.fetch_add(1, Relaxed));
    let matches = Arc::new(Mutex::new(Vec::new()));
    let logged = matches.clone();
    let mut transaction = (engine.transaction_builder().with_rules(rules).with_id(&id))
        .with_logging(move |line| note(&logged, line))
        .build()?;
    let refusal = phases(&mut transaction, subject)?.map(|intervention| {
        note(&matches, intervention.log());
        // A rule's redirect is a refusal too.
        let status = u16::try_from(intervention.status()).map(StatusCode::from_u16);
        match status {
            Ok(Ok(status)) if (400..600).contains(&status.as_u16()) => status,
            _ => StatusCode::FORBIDDEN,
        }
    });
    // The logging phase, which writes the audit log, is never run.
    Ok(Verdict {
        refusal,
        matches: mem::take(&mut lock(&matches)),
        cause: None,
    })
}

fn phases(
    transaction: &mut Transaction<'_>,
    subject: &Subject,
) -> ModSecurityResult<Option<Intervention>> {
    let Subject { head, client, .. } = subject;
    let version = match head.version {
        Version::HTTP_2 => "2.0",
        Version::HTTP_10 => "1.0",
        _ => "1.1",
    };
    // ModSecurity 3.0.9 would take an escaped `?` for the end of the path (CVE-2024-1019).
    let path = (head.uri.path().replace("%3f", "%253f")).replace("%3F", "%253F");
    let target = match head.uri.query() {
        Some(query) => format!("{path}?{query}"),
        None => path,
    };
    transaction.process_connection(&client.ip().to_string(), client.port().into(), &MARK, 443)?;
    transaction.process_uri(&target, head.method.as_str(), version)?;
    for (name, value) in &head.headers {
        // The rules judge the host that the client asked for, and none of the edge's own fields.
        let name = match name.as_str() {
            "x-forwarded-host" => "host",
            "host" | "forwarded" | "x-forwarded-for" | "x-forwarded-proto" => continue,
            other => other,
        };
        transaction.add_request_header(name, &text(value.as_bytes()))?;
    }
    let has_body = !subject.body.is_empty() || head.method == hyper::Method::POST;
    if has_body && !head.headers.contains_key(header::CONTENT_LENGTH) {
        transaction.add_request_header("content-length", &subject.body.len().to_string())?;
    }
    transaction.process_request_headers()?;
    if let Some(intervention) = transaction.intervention() {
        return Ok(Some(intervention));
    }
    transaction.append_request_body(&subject.body)?;
    transaction.process_request_body()?;
    Ok(transaction.intervention())
}

/// The crate takes only UTF-8, so any other value is read as Latin-1, as origins read it.
fn text(bytes: &[u8]) -> Cow<'_, str> {
    let latin1 = |_| bytes.iter().copied().map(char::from).collect();
    str::from_utf8(bytes).map_or_else(latin1, Cow::Borrowed)
}

/// Keeps the id and message of a line from ModSecurity, which has escaped all but printable ASCII.
/// The rest quotes the request, and may hold a password.
fn note(matches: &Mutex<Vec<(u64, String)>>, line: Option<&str>) {
    let Some(line) = line else { return };
    tracing::debug!("{}", line.replace(&*MARK, ""));
    let rule = || {
        let (_, rest) = line.split_once(&*MARK)?.0.rsplit_once(" [id \"")?;
        let message = rest.split_once(" [msg \"")?.1.split_once("\"]")?.0;
        let id: u64 = rest.split_once('"')?.0.parse().ok()?;
        Some((id, message.chars().take(MAX_MESSAGE).collect()))
    };
    let mut matches = lock(matches);
    let new = |rule: &(u64, String)| matches.iter().all(|known| known.0 != rule.0);
    if let Some(rule) = rule().filter(new).filter(|_| matches.len() < MAX_MATCHES) {
        matches.push(rule);
    }
}

/// An instance serves one thread at a time, since it reads its collections without a lock.
static IDLE: Mutex<Vec<ManuallyDrop<ModSecurity>>> = Mutex::new(Vec::new());

/// The server's address as ModSecurity knows it. A line quotes the request both before the rule's
/// fields and after them, and this, which no client can guess, shows where they end.
static MARK: LazyLock<String> = LazyLock::new(|| {
    let random = u128::from(RandomState::new().hash_one(()));
    Ipv6Addr::from(0xfd << 120 | random).to_string()
});

const MAX_MATCHES: usize = 64;
const MAX_MESSAGE: usize = 120;
