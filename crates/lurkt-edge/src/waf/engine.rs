//! ModSecurity, with one rule set. Only the firewall's own processes use it.

use std::{
    collections::hash_map::RandomState,
    hash::BuildHasher,
    mem,
    net::Ipv6Addr,
    path::PathBuf,
    process,
    sync::{
        Arc, LazyLock, Mutex,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use hyper::{Request, StatusCode};
use modsecurity::{
    Intervention, ModSecurity, ModSecurityError, ModSecurityResult, Rules, Transaction,
};

use super::{
    message::{Subject, Verdict},
    pcre, shape,
};
use crate::lock;

pub(super) struct Engine {
    rules: Rules,
    library: ModSecurity,
}

impl Engine {
    pub(super) fn load(files: &[PathBuf]) -> Result<Self> {
        let mut engine = Self {
            library: ModSecurity::builder().with_log_callbacks().build(),
            rules: Rules::new(),
        };
        engine.rules.add_plain(GIVES_UP)?;
        let head = Request::new(()).into_parts().0;
        let probe = Subject::new(&head, ([0; 4], 0).into(), true, Duration::ZERO);
        ensure!(
            engine.transact(&probe, &[]).cause.as_deref() == Some(GAVE_UP),
            "this ModSecurity would pass a request on which a regular expression gave up; \
            use one that is built on PCRE2's shared library"
        );

        engine.rules = Rules::new();
        let rules = &mut engine.rules;
        // Of two values for a setting, ModSecurity keeps the first for some and the last for others.
        let mut add = || {
            rules.add_plain(SETTINGS)?;
            rules.add_plain(BASE)?;
            files.iter().try_for_each(|file| rules.add_file(file))?;
            rules.add_plain(SETTINGS)
        };
        match add() {
            Ok(()) => Ok(engine),
            Err(ModSecurityError::RulesAddFile(why)) => Err(anyhow!("{}", why.trim())),
            Err(other) => Err(other.into()),
        }
    }

    pub(super) fn inspect(&self, mut subject: Subject, body: &[u8]) -> Verdict {
        let verdict = self.as_typed(&subject, body);
        if verdict.status.is_some() {
            return verdict;
        }
        let Some(json) = shape::disguised_json(content_type(&subject), body, subject.whole) else {
            return verdict;
        };
        let fields = &mut subject.fields;
        fields.retain(|field| field.0 != "content-type");
        fields.push(("content-type".into(), "application/json".into()));
        let other = self.as_typed(&subject, json);
        other.status.map_or(verdict, |_| other)
    }

    fn as_typed(&self, subject: &Subject, body: &[u8]) -> Verdict {
        match shape::prepare(content_type(subject), body, subject.whole) {
            Ok(body) => self.transact(subject, &body),
            Err(cause) => Verdict::refuse(StatusCode::BAD_REQUEST, cause),
        }
    }

    fn transact(&self, subject: &Subject, body: &[u8]) -> Verdict {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        // base.conf reads the end of this.
        let part = if subject.whole { "whole" } else { "start" };
        let id = format!("{}-{}-{part}", process::id(), COUNT.fetch_add(1, Relaxed));
        let matches = Arc::new(Mutex::new(Vec::new()));
        let logged = matches.clone();
        let builder = self.library.transaction_builder().with_rules(&self.rules);
        let builder = builder
            .with_id(&id)
            .with_logging(move |line| note(&logged, line));
        // The logging phase, which writes the audit log, is never run.
        let outcome = (builder.build()).and_then(|mut it| phases(&mut it, subject, body));
        let mut verdict = match (outcome, pcre::gave_up()) {
            (Err(error), _) => Verdict::failure(error),
            (Ok(Some(intervention)), _) => {
                note(&matches, intervention.log());
                Verdict {
                    status: Some(intervention.status().try_into().unwrap_or_default()),
                    ..Verdict::default()
                }
            }
            (Ok(None), true) => Verdict::refuse(StatusCode::BAD_REQUEST, GAVE_UP),
            (Ok(None), false) => Verdict::default(),
        };
        verdict.matches = mem::take(&mut lock(&matches));
        verdict
    }
}

fn content_type(subject: &Subject) -> &str {
    subject.field("content-type").unwrap_or_default()
}

fn phases(
    transaction: &mut Transaction<'_>,
    subject: &Subject,
    body: &[u8],
) -> ModSecurityResult<Option<Intervention>> {
    let client = subject.client;
    transaction.process_connection(&client.ip().to_string(), client.port().into(), &MARK, 443)?;
    transaction.process_uri(&subject.target, &subject.method, &subject.version)?;
    for (name, value) in &subject.fields {
        transaction.add_request_header(name, value)?;
    }
    let has_body = !body.is_empty() || subject.method == "POST";
    if has_body && subject.field("content-length").is_none() {
        transaction.add_request_header("content-length", &body.len().to_string())?;
    }
    transaction.process_request_headers()?;
    if let Some(intervention) = transaction.intervention() {
        return Ok(Some(intervention));
    }
    transaction.append_request_body(body)?;
    transaction.process_request_body()?;
    Ok(transaction.intervention())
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

/// The server's address as ModSecurity knows it. A line quotes the request both before the rule's
/// fields and after them, and this, which no client can guess, shows where they end.
static MARK: LazyLock<String> = LazyLock::new(|| {
    let random = u128::from(RandomState::new().hash_one(()));
    Ipv6Addr::from(0xfd << 120 | random).to_string()
});

const SETTINGS: &str = include_str!("settings.conf");
const BASE: &str = include_str!("base.conf");

/// Rules with which every request meets one of PCRE2's limits.
const GIVES_UP: &str = r#"
SecRuleEngine On
SecAction "id:1,phase:1,pass,nolog,setvar:tx.a=aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab"
SecRule TX:a "@rx (*LIMIT_MATCH=100)^(a+)+$" "id:2,phase:1,pass,nolog"
"#;
const GAVE_UP: &str = "a regular expression gave up";

const MAX_MATCHES: usize = 64;
const MAX_MESSAGE: usize = 120;
