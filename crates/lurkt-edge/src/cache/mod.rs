//! One tenant's cache. Tenants share no index, quota or key. See docs/edge-cache.md.

mod bodies;
mod disk;
mod fill;
mod index;
mod lookup;
mod meter;
mod reply;
mod rules;
mod spool;
mod weighed;

use std::sync::Arc;

use hyper::{
    HeaderMap, Method, Request, Response, StatusCode, Uri,
    body::Body as _,
    header::{self, HeaderName, HeaderValue},
};
use tokio::sync::Semaphore;

use self::{bodies::Bodies, index::Index, lookup::Lookup, reply::Reply};
pub(crate) use self::{
    disk::Folder,
    index::{Key, Realm, name_of},
};
use crate::{
    body::{self, Body},
    sites::Http,
};

/// Its clones are the same cache.
#[derive(Clone)]
pub(crate) struct Cache {
    index: Arc<Index>,
    bodies: Arc<Bodies>,
    /// A fill outlives its client, so the limit on connections does not bound them.
    fills: Arc<Semaphore>,
}

/// Bytes in each tier.
#[derive(Clone, Copy)]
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
    pub(crate) const ALL: [Self; 4] = [Self::Hit, Self::Revalidated, Self::Miss, Self::Bypass];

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
        Self {
            index: Index::new(room),
            bodies: Bodies::new(room, folder.filter(|_| room.disk > 0)).into(),
            fills: Semaphore::new(FILLS).into(),
        }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.index, &other.index)
    }

    /// Whether it can be given this room, which takes the same ratio between the tiers.
    pub(crate) fn can_resize(&self, room: Room) -> bool {
        self.index.can_resize(room)
    }

    /// Evicts what no longer fits.
    pub(crate) fn resize(&self, room: Room) {
        self.index.resize(room);
        self.bodies.resize(room);
    }

    /// What counts against the quota.
    pub(crate) fn used(&self) -> Room {
        let (index, hot) = (self.index.weight(), self.bodies.hot());
        Room {
            memory: hot.unwrap_or(index),
            disk: hot.map_or(0, |_| index),
        }
    }

    /// Removes the URLs that `matches`, and says how many responses they had. It visits them all.
    pub(crate) fn purge(&self, matches: impl Fn(&Key) -> bool) -> usize {
        self.index.purge(matches)
    }

    /// The response, if it is fresh and in memory. Most requests come to this, which never waits.
    ///
    /// `request` is as the origin is to get it, so that is what `Vary` is judged by.
    pub(crate) fn hit(
        &self,
        site: &Http,
        host: &str,
        request: &Request<Body>,
    ) -> Option<Response<Body>> {
        let key = reads(request).then(|| Key::new(site.realm, host, request.uri()))?;
        self.index.with(&key, request.headers(), |entry| {
            let reply = Reply::fresh(request.method(), request.headers(), entry)?;
            let bytes = self.bodies.peek(&entry.body, &reply.part)?;
            Some(reply.with(body::whole(bytes)))
        })
    }

    /// The response to any request, from the cache or the origin.
    pub(crate) async fn answer(&self, site: &Http, host: &str, request: Request<Body>) -> Answer {
        let key = Key::new(site.realm, host, request.uri());
        if !reads(&request) {
            return self.pass(site, host, key, request).await;
        }
        let lookup = Lookup {
            cache: self,
            origin: &site.origin,
            key,
            request: request.into_parts().0,
        };
        lookup.answer().await
    }

    /// A request that may have changed its target makes the cache forget it (RFC 9111, 4.4).
    async fn pass(&self, site: &Http, host: &str, key: Key, request: Request<Body>) -> Answer {
        let changes = !request.method().is_safe();
        let response = site.origin.fetch(request).await?;
        if changes && response.status().as_u16() < 400 {
            self.index.invalidate(&key);
            for name in [header::LOCATION, header::CONTENT_LOCATION] {
                let other = response.headers().get(name);
                if let Some(Ok(other)) = other.map(|it| Uri::try_from(it.as_bytes()))
                    && other.authority().is_none_or(|own| own == host)
                {
                    self.index.invalidate(&Key::new(site.realm, host, &other));
                }
            }
        }
        Ok((Outcome::Bypass, response))
    }
}

/// Whether a request may be answered with a stored response.
fn reads(request: &Request<Body>) -> bool {
    matches!(*request.method(), Method::GET | Method::HEAD)
        && request.body().is_end_stream()
        && !rules::bypasses(request.headers())
}

const CACHE_STATUS: HeaderName = HeaderName::from_static("cache-status");

/// The most responses that are being stored at once. Any more are only passed on.
const FILLS: usize = 256;
