//! One tenant's cache. Tenants share no index, quota or key.

mod bodies;
mod disk;
mod fill;
mod index;
mod meter;
mod rules;

use std::{sync::Arc, time::Duration};

use headers::{ContentLength, HeaderMapExt};
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode, Uri,
    body::Body as _,
    header::{self, HeaderName, HeaderValue},
};

pub(crate) use self::disk::Folder;
use self::{
    bodies::Bodies,
    fill::Fill,
    index::{Entry, Flight, Index, Key, Turn},
    meter::Meter,
    rules::Head,
};
use crate::{
    body::{self, Body},
    sites::Http,
};

pub(crate) struct Cache {
    room: Room,
    index: Arc<Index>,
    bodies: Bodies,
    /// What has been stored but not yet sent to the client that it was fetched for.
    backlog: Arc<Meter>,
}

/// Bytes in each tier.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Room {
    pub(crate) memory: u64,
    pub(crate) disk: u64,
}

/// What the cache did with a request.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Hit,
    Revalidated,
    Miss,
    Bypass,
}

impl Outcome {
    pub(crate) const COUNT: usize = 4;

    pub(crate) fn name(self) -> &'static str {
        ["hit", "revalidated", "miss", "bypass"][self as usize]
    }

    /// Adds it to `Cache-Status` (RFC 9211).
    pub(crate) fn describe(self, headers: &mut HeaderMap) {
        let status = match self {
            Self::Hit => const { HeaderValue::from_static("lurkt-edge; hit") },
            Self::Revalidated => HeaderValue::from_static("lurkt-edge; fwd=stale; fwd-status=304"),
            Self::Miss => HeaderValue::from_static("lurkt-edge; fwd=miss"),
            Self::Bypass => HeaderValue::from_static("lurkt-edge; fwd=bypass"),
        };
        headers.append(CACHE_STATUS, status);
    }
}

type Answer = Result<(Outcome, Response<Body>), StatusCode>;

impl Cache {
    pub(crate) fn new(room: Room, folder: Option<&Arc<Folder>>) -> Self {
        let folder = folder.filter(|_| room.disk > 0);
        Self {
            room,
            index: Index::new(room, folder.is_some()),
            bodies: Bodies::new(room, folder),
            backlog: Meter::new(room.memory / 4),
        }
    }

    pub(crate) fn room(&self) -> Room {
        self.room
    }

    /// What counts against the quota.
    pub(crate) fn used(&self) -> Room {
        let (index, hot) = (self.index.weight(), self.bodies.hot());
        Room {
            memory: hot.unwrap_or(index),
            disk: hot.map_or(0, |_| index),
        }
    }

    /// Removes a name's targets that `matches`, on any port, and says how many responses they had.
    pub(crate) fn purge(&self, name: &str, matches: impl Fn(&str) -> bool) -> usize {
        self.index.purge(|url| {
            let (host, target) = url.split_at(url.find('/').unwrap_or(url.len()));
            name_of(host) == name && matches(target)
        })
    }

    /// `request` is as the origin is to get it, so that is what `Vary` is judged by.
    pub(crate) async fn answer(&self, site: &Http, host: &str, request: Request<Body>) -> Answer {
        let key = key(site, host, request.uri());
        let reads = matches!(*request.method(), Method::GET | Method::HEAD);
        if !reads || !request.body().is_end_stream() || rules::bypasses(request.headers()) {
            return Box::pin(self.pass(site, host, key, request)).await;
        }
        // What most requests come to, kept apart because it needs little room and no waiting.
        if let (Some(entry), _) = self.index.find(&key, request.headers())
            && let Some(age) = entry.head.fresh_for(request.headers())
            && let Some(bytes) = self.bodies.peek(&entry.body)
        {
            let (method, fields) = (request.method(), request.headers());
            let response = stored(&entry.head, age, body::whole(bytes));
            return Ok((Outcome::Hit, trim(method, fields, response)));
        }
        Box::pin(self.look_up(site, key, request.into_parts().0)).await
    }

    async fn look_up(&self, site: &Http, key: Key, request: hyper::http::request::Parts) -> Answer {
        let deadline = tokio::time::Instant::now() + site.origin.timeout();
        let (method, fields) = (&request.method, &request.headers);
        let (mut waits, mut flight) = (0, None);
        let entry = loop {
            let (entry, unstorable) = self.index.find(&key, fields);
            if let Some(entry) = &entry
                && let Some(age) = entry.head.fresh_for(fields)
            {
                if let Some(body) = self.read(&key, entry).await {
                    return Ok((
                        Outcome::Hit,
                        trim(method, fields, stored(&entry.head, age, body)),
                    ));
                }
                break None;
            }
            if rules::has_directive(fields, "only-if-cached") {
                return Err(StatusCode::GATEWAY_TIMEOUT);
            }
            // A response that had to be validated for one client must be for each.
            let alone = unstorable || waits == WAITS || (waits > 0 && entry.is_some());
            if flight.is_some() || method == Method::HEAD {
                break entry;
            }
            match self.index.turn(&key) {
                // It looks once more, since a flight may have landed meanwhile.
                Turn::Lead(own) => flight = Some((own, unstorable)),
                Turn::Follow(_) if alone => break entry,
                Turn::Follow(mut other) => {
                    let landed = tokio::time::timeout_at(deadline, other.changed()).await;
                    waits = if landed.is_ok() { waits + 1 } else { WAITS };
                }
            }
        };
        // The client's own conditions go to the origin unless the answer is likely to be stored.
        let whole = entry.is_some() || matches!(flight, Some((_, false)));
        let mut forward = Request::from_parts(request.clone(), body::empty());
        if whole {
            for (_, condition) in &rules::VALIDATORS {
                forward.headers_mut().remove(condition);
            }
        }
        let flight = flight.map(|(flight, _)| flight);
        let (outcome, response) = self.fetch(site, &key, forward, entry, flight).await?;
        Ok((outcome, trim(method, fields, response)))
    }

    /// Asks the origin whether `entry` still holds, or for a new response.
    async fn fetch(
        &self,
        site: &Http,
        key: &Key,
        request: Request<Body>,
        entry: Option<Arc<Entry>>,
        flight: Option<Flight>,
    ) -> Answer {
        let (request, mut response) = (request.into_parts().0, None);
        if let Some(entry) = entry {
            let mut asking = Request::from_parts(request.clone(), body::empty());
            entry.head.validate(asking.headers_mut());
            let answer = site.origin.fetch(asking).await?;
            if answer.status() != StatusCode::NOT_MODIFIED {
                response = Some(answer);
            } else if let Some(headers) = entry.head.updated(answer.headers())
                && let Some(body) = self.read(key, &entry).await
            {
                if let Some(flight) = flight {
                    let head = Head::new(&request.headers, entry.head.status, &headers);
                    let body = entry.body.clone();
                    flight.land(
                        &request.headers,
                        head.map(|head| Entry { head, body }.into()),
                    );
                }
                let mut response = Response::new(body);
                (*response.status_mut(), *response.headers_mut()) = (entry.head.status, headers);
                return Ok((Outcome::Revalidated, response));
            }
        }
        let fields = request.headers.clone();
        let response = match response {
            Some(response) => response,
            None => {
                (site
                    .origin
                    .fetch(Request::from_parts(request, body::empty())))
                .await?
            }
        };
        Ok(match flight {
            Some(flight) => (Outcome::Miss, self.store(flight, fields, response).await),
            None => (Outcome::Miss, response),
        })
    }

    async fn store(
        &self,
        flight: Flight,
        request: HeaderMap,
        response: Response<Body>,
    ) -> Response<Body> {
        // Neither says anything about the resource, so what is stored stays.
        if response.status().is_server_error() || response.status() == StatusCode::NOT_MODIFIED {
            return response;
        }
        let len = response.headers().typed_get().map(|ContentLength(len)| len);
        if let Some(head) = Head::new(&request, response.status(), response.headers())
            && let Some(spool) = self.bodies.spool(len).await
        {
            let fill = Fill {
                flight,
                request,
                head,
                spool,
                backlog: self.backlog.lease(),
            };
            return response.map(|body| fill.start(body));
        }
        flight.land(&request, None);
        response
    }

    async fn read(&self, key: &Key, entry: &Entry) -> Option<Body> {
        let (index, key) = (self.index.clone(), key.clone());
        let damaged = move |error: &std::io::Error| {
            tracing::error!(%error, "dropping a file in cache_dir that does not read back");
            index.remove(&key);
        };
        self.bodies.read(&entry.body, damaged).await.ok()
    }

    /// A request that may have changed its target makes the cache forget it (RFC 9111, 4.4).
    async fn pass(&self, site: &Http, host: &str, key: Key, request: Request<Body>) -> Answer {
        let changes = !request.method().is_safe();
        let response = site.origin.fetch(request).await?;
        if changes && response.status().as_u16() < 400 {
            self.index.remove(&key);
            for name in [header::LOCATION, header::CONTENT_LOCATION] {
                let other = response.headers().get(name);
                if let Some(Ok(other)) = other.map(|it| Uri::try_from(it.as_bytes()))
                    && other.authority().is_none_or(|own| own == host)
                {
                    self.index.remove(&self::key(site, host, &other));
                }
            }
        }
        Ok((Outcome::Bypass, response))
    }
}

/// A host without its port or final dot.
pub(crate) fn name_of(host: &str) -> &str {
    let port = host
        .rsplit_once(':')
        .filter(|(_, port)| !port.ends_with(']'));
    port.map_or(host, |(name, _)| name).trim_end_matches('.')
}

fn key(site: &Http, host: &str, uri: &Uri) -> Key {
    Key {
        realm: site.realm.clone(),
        url: [host, uri.path_and_query().map_or("/", |it| it.as_str())].concat(),
    }
}

fn stored(head: &Head, age: Duration, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    (*response.status_mut(), *response.headers_mut()) = (head.status, head.headers.clone());
    (response.headers_mut()).insert(header::AGE, age.as_secs().into());
    response
}

/// Leaves out a body that the client has, or did not ask for.
fn trim(method: &Method, request: &HeaderMap, mut response: Response<Body>) -> Response<Body> {
    if rules::client_has(request, response.status(), response.headers()) {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
        for name in [
            header::CONTENT_LENGTH,
            header::CONTENT_TYPE,
            header::CONTENT_ENCODING,
        ] {
            response.headers_mut().remove(name);
        }
    } else if method != Method::HEAD {
        return response;
    }
    response.map(|_| body::empty())
}

const CACHE_STATUS: HeaderName = HeaderName::from_static("cache-status");

/// For how many fetches of other variants a request waits.
const WAITS: u8 = 4;
