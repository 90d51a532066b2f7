//! The web application firewall: ModSecurity's verdict on each request, before the cache sees it.

mod engine;
mod held;
mod inspectors;
mod loader;
mod message;
mod pcre;
mod rules;
mod shape;
mod system;
mod turns;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Result;
use bytes::Bytes;
use hyper::{Request, StatusCode, header, http::request::Parts};
use tokio::time::timeout;

use self::{
    held::Start,
    message::{Subject, Verdict},
    rules::RuleSet,
    turns::Turns,
};
pub(crate) use self::{loader::run_if_loader, rules::RuleSets};
use crate::{
    access::{Finding, Report},
    body::Body,
    config::{LargeBodies, SiteConfig, Source, WafMode},
    forward,
};

/// One site's firewall.
pub(crate) struct Waf {
    mode: WafMode,
    rules: Arc<RuleSet>,
    limit: usize,
    large: LargeBodies,
    time: Duration,
    turns: Turns,
}

impl Waf {
    /// It takes a rule set from `new`, or else from `old`, before it loads one.
    pub(crate) fn of(
        site: &SiteConfig,
        source: &Source,
        new: &mut RuleSets,
        old: &RuleSets,
    ) -> Result<Option<Self>> {
        let Some(mode) = &site.waf else {
            return Ok(None);
        };
        let limit = match &site.waf_body_limit {
            Some(limit) if limit.get_ref().0.0 > MAX_LIMIT => {
                return Err(source.error(limit.span(), "write a size of up to \"32MiB\""));
            }
            Some(limit) => limit.get_ref().0.0 as usize,
            None => LIMIT,
        };
        let names = site.waf_rules.as_ref();
        let rules = new.get(names.map(|it| &it.get_ref()[..]), source, old);
        let span = names.map_or(mode.span(), |it| it.span());
        Ok(Some(Self {
            mode: *mode.get_ref(),
            rules: rules.map_err(|error| source.error(span, error))?,
            limit,
            large: (site.waf_large_bodies.as_ref()).map_or(LargeBodies::Refuse, |it| *it.get_ref()),
            time: (site.waf_time_limit.as_ref()).map_or(TIME, |it| it.get_ref().0.0),
            turns: Turns::new(),
        }))
    }

    /// Gives back a request that may go on. It takes it as the origin would get it, since the
    /// fields that a proxy removes could otherwise change how the body is read.
    pub(crate) async fn inspect(
        &self,
        request: Request<Body>,
        client: SocketAddr,
        report: &mut Report,
    ) -> Result<Request<Body>, StatusCode> {
        let (head, body) = request.into_parts();
        let blocks = self.mode == WafMode::Block;
        let (verdict, body) = match self.uninspectable(&head) {
            Some(verdict) if blocks => (verdict, body),
            refusal => {
                let holder = (report.site.label.clone(), client.ip().into());
                let start = held::read(body, self.limit, holder).await?;
                let refusal = refusal.or_else(|| self.overflow(&start));
                let verdict = match refusal {
                    Some(verdict) if blocks => verdict,
                    _ => {
                        let subject = Subject::new(&head, client, start.is_whole(), self.time);
                        let body = start.bytes().slice(..start.bytes().len().min(self.limit));
                        self.judge(subject, body).await.or(refusal)
                    }
                };
                (verdict, start.resume())
            }
        };
        let action = match (verdict.refusal(), blocks) {
            (Some(_), true) => "blocked",
            (Some(_), false) => "would_block",
            (None, _) if verdict.matches.is_empty() => return Ok(Request::from_parts(head, body)),
            (None, _) => "matched",
        };
        let rules = verdict.matches.iter().map(|rule| rule.0).collect();
        report.waf = Some(Box::new(Finding { action, rules }));
        let (site, client) = (&*report.site.label, client.ip());
        tracing::info!(site, %client, action, "firewall: {verdict}");
        match verdict.refusal() {
            Some(status) if blocks => Err(status),
            _ => Ok(Request::from_parts(head, body)),
        }
    }

    /// Refuses a body that the origin could read and the rules could not.
    fn uninspectable(&self, head: &Parts) -> Option<Verdict> {
        let mut codings = forward::items(&head.headers, &header::CONTENT_ENCODING);
        let stated = head.headers.get(header::CONTENT_LENGTH);
        let length = stated.and_then(|it| it.to_str().ok()?.parse().ok());
        if codings.any(|coding| !coding.eq_ignore_ascii_case(b"identity")) {
            let status = StatusCode::UNSUPPORTED_MEDIA_TYPE;
            Some(Verdict::refuse(status, "the body is compressed"))
        } else if head.headers.get_all(header::CONTENT_TYPE).iter().count() > 1 {
            let status = StatusCode::BAD_REQUEST;
            Some(Verdict::refuse(status, "the body has two types"))
        } else {
            self.too_large()
                .filter(|_| length > Some(self.limit as u64))
        }
    }

    /// The same, once the start of the body has been read.
    fn overflow(&self, start: &Start) -> Option<Verdict> {
        match start.bytes().len() > self.limit {
            true => self.too_large(),
            false => (!start.is_whole()).then(|| Verdict::failure("no memory is free for bodies")),
        }
    }

    fn too_large(&self) -> Option<Verdict> {
        let why = "the body is over waf_body_limit";
        (self.large == LargeBodies::Refuse)
            .then(|| Verdict::refuse(StatusCode::PAYLOAD_TOO_LARGE, why))
    }

    async fn judge(&self, subject: Subject, body: Bytes) -> Verdict {
        let turn = self.turns.wait(subject.client.ip().into());
        let Ok(Some(turn)) = timeout(QUEUE_TIMEOUT, turn).await else {
            return Verdict::failure("no inspector came free in time");
        };
        let rules = self.rules.clone();
        // The work goes on even if the client leaves, and so it keeps its turn.
        let inspection = tokio::spawn(async move {
            let _turn = turn;
            rules.inspectors.inspect(&subject, &body).await
        });
        inspection.await.unwrap_or_else(Verdict::failure)
    }
}

const QUEUE_TIMEOUT: Duration = Duration::from_secs(30);
const TIME: Duration = Duration::from_secs(20);
const LIMIT: usize = 1 << 20;
const MAX_LIMIT: u64 = 32 << 20;
