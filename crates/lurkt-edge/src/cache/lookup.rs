//! A GET or HEAD whose answer needs the disk, another request's fetch, or the origin.

use std::{io, sync::Arc};

use headers::{ContentLength, HeaderMapExt};
use hyper::{HeaderMap, Method, Request, Response, StatusCode, header, http::request::Parts};
use tokio::time::{Instant, timeout_at};

use super::{
    Answer, Cache, Outcome,
    fill::Fill,
    index::{Entry, Flight, Found, Key, Turn},
    reply::{self, Reply},
    rules::{self, Head},
};
use crate::{
    body::{self, Body},
    origin::{Origin, Unframed},
};

pub(super) struct Lookup<'a> {
    pub(super) cache: &'a Cache,
    pub(super) origin: &'a Origin,
    pub(super) key: Key,
    pub(super) request: Parts,
}

impl Lookup<'_> {
    pub(super) async fn answer(self) -> Answer {
        let (method, fields) = (&self.request.method, &self.request.headers);
        let deadline = Instant::now() + self.origin.timeout();
        let (mut waits, mut flight) = (0, None);
        // Each round but the last takes the lead or adds to `waits`.
        loop {
            let mut found = self.cache.index.find(&self.key, fields);
            if let Some(entry) = &found.entry
                && let Some(reply) = Reply::fresh(method, fields, entry)
            {
                match self.read(entry, reply).await {
                    Some(response) => return Ok((Outcome::Hit, response)),
                    None => found.entry = None,
                }
            }
            if rules::has_directive(fields, "only-if-cached") {
                return Err(StatusCode::GATEWAY_TIMEOUT);
            }
            if fields.contains_key(header::RANGE) {
                return Ok((Outcome::Bypass, self.origin.fetch(self.as_sent()).await?));
            }
            if flight.is_some() || method == Method::HEAD {
                return self.fetch(found, flight).await;
            }
            // A response that is stale as soon as another has validated it is validated for each.
            let alone = found.unstorable || waits == WAITS || (waits > 0 && found.entry.is_some());
            match self.cache.index.turn(&self.key) {
                // It looks once more, since a flight may have landed meanwhile.
                Turn::Lead(own) => flight = Some(own),
                Turn::Follow(_) if alone => return self.fetch(found, None).await,
                Turn::Follow(other) => match timeout_at(deadline, other.lands()).await {
                    Ok(true) => waits += 1,
                    _ => waits = WAITS,
                },
            }
        }
    }

    /// Asks the origin whether what was found still holds, or for a new response.
    async fn fetch(&self, found: Found, mut flight: Option<Flight>) -> Answer {
        let mut response = match &found.entry {
            Some(entry) => {
                let mut request = self.unconditional();
                entry.head.validate(request.headers_mut());
                self.origin.fetch(request).await?
            }
            // A 304 could not be stored.
            None if flight.is_some() && !found.unstorable => {
                self.origin.fetch(self.unconditional()).await?
            }
            None => self.origin.fetch(self.as_sent()).await?,
        };
        if let Some(entry) = &found.entry
            && response.status() == StatusCode::NOT_MODIFIED
        {
            match self.refresh(entry, response.headers(), &mut flight).await {
                Some(response) => return Ok((Outcome::Revalidated, response)),
                None => response = self.origin.fetch(self.unconditional()).await?,
            }
        }
        if let Some(flight) = flight {
            response = self.store(flight, response).await;
        }
        if reply::make_not_modified(&self.request.headers, &mut response) {
            *response.body_mut() = body::empty();
        }
        Ok((Outcome::Miss, response))
    }

    /// Renews `entry` by a 304, unless that is about another response or the body is lost.
    async fn refresh(
        &self,
        entry: &Entry,
        newer: &HeaderMap,
        flight: &mut Option<Flight>,
    ) -> Option<Response<Body>> {
        let (method, fields) = (&self.request.method, &self.request.headers);
        let headers = entry.head.updated(newer)?;
        // The new fields are judged as a new response's are. They may have made it private.
        let head = Head::new(fields, entry.head.status, &headers);
        let reply = Reply::new(method, fields, entry, headers)?;
        let response = self.read(entry, reply).await?;
        if let Some(flight) = flight.take() {
            let body = entry.body.clone();
            flight.land(fields, head.map(|head| Entry { head, body }));
        }
        Some(response)
    }

    /// Starts to store the response, if it may be and there is room.
    async fn store(&self, flight: Flight, response: Response<Body>) -> Response<Body> {
        let (fields, status) = (&self.request.headers, response.status());
        // Neither says anything about the resource, so what is stored stays.
        if status.is_server_error() || status == StatusCode::NOT_MODIFIED {
            return response;
        }
        let len = response.headers().typed_get().map(|ContentLength(len)| len);
        if response.extensions().get::<Unframed>().is_none()
            && let Some(head) = Head::new(fields, status, response.headers())
            && let Ok(seat) = Arc::clone(&self.cache.fills).try_acquire_owned()
            && let Some(spool) = self.cache.bodies.spool(len).await
        {
            let fill = Fill {
                flight,
                request: fields.clone(),
                head,
                _seat: seat,
            };
            return response.map(|origin| fill.start(origin, spool));
        }
        flight.land(fields, None);
        response
    }

    /// The reply with its body. A damaged file is dropped, so that the next fetch replaces it.
    async fn read(&self, entry: &Entry, reply: Reply) -> Option<Response<Body>> {
        let (index, key) = (self.cache.index.clone(), self.key.clone());
        let damaged = move |error: &io::Error| {
            tracing::error!(%error, "dropping a file in cache_dir that does not read back");
            index.evict(&key);
        };
        let body = (self.cache.bodies).read(&entry.body, reply.part.clone(), damaged);
        Some(reply.with(body.await?))
    }

    fn as_sent(&self) -> Request<Body> {
        Request::from_parts(self.request.clone(), body::empty())
    }

    fn unconditional(&self) -> Request<Body> {
        let mut request = self.as_sent();
        for (_, condition) in &rules::VALIDATORS {
            request.headers_mut().remove(condition);
        }
        request
    }
}

/// For how many fetches a request waits, if they fail or bring other variants.
const WAITS: u8 = 4;
