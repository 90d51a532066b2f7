//! A Service on another machine, or in another process of this one.
//!
//! One thread keeps links to every address. Calls go to the first address that is up, so that
//! tickets are resumed where they were issued, and move to the next when it fails.

mod calls;
mod evidence;
mod link;
#[cfg(all(test, unix))]
mod tests;

use std::{
    num::NonZeroUsize,
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc},
    thread,
    time::Duration,
};

use arc_swap::ArcSwap;
use lurkt_host::{Host, Pending, Protection, queue::TIMEOUT};
use lurkt_proto::{CallError, KeyInfo, Refusal, Reply, Request, admin::KeyChallenges};
use tokio::{
    runtime::{Handle, Id},
    sync::{Notify, oneshot},
};

use self::{calls::Calls, evidence::Terms, link::Link};
use crate::{
    Error, Service,
    attest::{Attester, Policy, Verifier},
    link::{Address, Connector, Credential},
};

/// Sets up the use of a remote [`Service`], where [`Service::remote`] is not enough.
#[derive(Clone, Debug)]
#[must_use]
pub struct Remote {
    credentials: Vec<Credential>,
    links: NonZeroUsize,
    terms: Terms,
}

impl Remote {
    /// Uses the Service at the credential's addresses.
    pub fn new(credential: Credential) -> Self {
        Self {
            credentials: vec![credential],
            links: NonZeroUsize::MIN,
            terms: Terms::default(),
        }
    }

    /// Falls back on another Service, which knows this Engine by another credential. Keys of the
    /// same name must be the same keys there.
    pub fn or(mut self, credential: Credential) -> Self {
        self.credentials.push(credential);
        self
    }

    /// Sets how many links to keep to each address. One link uses one core of the Service.
    pub fn links(mut self, links: NonZeroUsize) -> Self {
        self.links = links;
        self
    }

    /// Uses a Service only while its evidence, bound to the link, meets `policy`.
    pub fn expect(mut self, policy: Policy) -> Self {
        self.terms.verifier = Some(Verifier::new(policy));
        self
    }

    /// Attests this machine to the Service, which may demand that of its Engines.
    pub fn attest(mut self, attester: Attester) -> Self {
        self.terms.attester = Some(attester);
        self
    }

    /// Connects, and blocks until one address has listed its keys or all have failed.
    pub fn start(self) -> Result<Service, Error> {
        let (host, changes) = self.connect()?;
        loop {
            let state = host.shared.state();
            if state.active().is_some() {
                drop(state);
                return Ok(Service::on(Arc::new(host)));
            }
            if state.routes.iter().all(|route| route.failure.is_some()) {
                return Err(Error::Connect(state.outage()));
            }
            drop(state);
            // Each link gives up on an attempt after a time, and says so here.
            let _ = changes.recv();
        }
    }

    /// Starts to connect and returns at once, for a server that must not depend on this Service.
    ///
    /// There are no keys until an address has listed them, which [`Service::ping`] waits for.
    pub fn spawn(self) -> Result<Service, Error> {
        Ok(Service::on(Arc::new(self.connect()?.0)))
    }

    /// Also gives word of each change to a link.
    fn connect(self) -> Result<(RemoteHost, mpsc::Receiver<()>), Error> {
        let mut routes = Vec::new();
        for credential in &self.credentials {
            let connector = Connector::new(credential.service, &credential.identity);
            routes.extend(
                credential
                    .addresses
                    .iter()
                    .map(|address| (address.clone(), connector.clone())),
            );
        }
        let (changed, changes) = mpsc::sync_channel(1);
        let shared = Arc::new(Shared {
            state: Mutex::new(State {
                calls: Calls::default(),
                gathering: None,
                routes: routes
                    .iter()
                    .map(|(address, _)| Route::new(address.clone()))
                    .collect(),
            }),
            wake: routes.iter().map(|_| Notify::new()).collect(),
            keys: ArcSwap::default(),
            changed,
            terms: self.terms,
        });
        let host = RemoteHost {
            _stop: spawn(&shared, routes, self.links).map_err(lurkt_host::Error::from)?,
            shared,
        };
        Ok((host, changes))
    }
}

/// Starts the thread, which ends when the result is dropped.
fn spawn(
    shared: &Arc<Shared>,
    routes: Vec<(Address, Connector)>,
    links: NonZeroUsize,
) -> std::io::Result<oneshot::Sender<()>> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    for (route, (address, connector)) in routes.into_iter().enumerate() {
        for number in 0..links.get() {
            let link = Link {
                shared: shared.clone(),
                route,
                lists_keys: number == 0,
            };
            runtime.spawn(link.keep(address.clone(), connector.clone()));
        }
    }
    runtime.spawn(expire(shared.clone()));
    let (stop, stopped) = oneshot::channel();
    thread::Builder::new()
        .name("lurkt-link".into())
        .spawn(move || runtime.block_on(stopped))?;
    Ok(stop)
}

/// Fails the calls that have waited too long for a link.
async fn expire(shared: Arc<Shared>) {
    loop {
        tokio::time::sleep(TICK).await;
        let mut state = shared.state();
        if state.calls.is_overdue() {
            let error = if state.active().is_some() {
                CallError::Timeout
            } else {
                state.outage()
            };
            state.calls.expire(&error);
        }
    }
}

struct RemoteHost {
    shared: Arc<Shared>,
    _stop: oneshot::Sender<()>,
}

impl Host for RemoteHost {
    fn protection(&self) -> Protection {
        let state = self.shared.state();
        let route = state.routes.get(state.active().unwrap_or(0));
        Protection::Remote {
            address: route
                .map(|route| route.address.to_string())
                .unwrap_or_default(),
            claim: route
                .map(|route| route.protection.clone())
                .unwrap_or_default(),
        }
    }

    fn keys(&self) -> Arc<Vec<KeyInfo>> {
        self.shared.keys.load_full()
    }

    fn challenges(&self) -> Arc<Vec<KeyChallenges>> {
        let state = self.shared.state();
        let route = state.active().map(|active| &state.routes[active]);
        route.map_or_else(Arc::default, |route| route.challenges.clone())
    }

    fn submit(&self, request: &Request<'_>) -> Pending {
        self.shared.submit(request, Handle::try_current().ok())
    }

    fn call(&self, request: &Request<'_>) -> Result<Reply, CallError> {
        self.shared.submit(request, None).wait(2 * TIMEOUT)
    }
}

struct Shared {
    state: Mutex<State>,
    /// For each route, tells one of its links that calls are waiting.
    wake: Vec<Notify>,
    /// The active route's keys.
    keys: ArcSwap<Vec<KeyInfo>>,
    changed: mpsc::SyncSender<()>,
    terms: Terms,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Queues a call. A link is woken at once, or else by a task of the caller's runtime.
    fn submit(self: &Arc<Self>, request: &Request<'_>, runtime: Option<Handle>) -> Pending {
        let submit = || {
            let (call, pending) = calls::Call::new(request, TIMEOUT)?;
            let mut state = self.state();
            if let Some(error) = state.shut_out() {
                return Err(error);
            }
            state.calls.push(call)?;
            match runtime {
                None => self.wake(&state),
                Some(runtime) if state.gathering == Some(runtime.id()) => {}
                Some(runtime) => {
                    state.gathering = Some(runtime.id());
                    drop(state);
                    runtime.spawn(self.clone().gather());
                }
            }
            Ok(pending)
        };
        submit().unwrap_or_else(|error| Err(error).into())
    }

    /// Lets the handshakes that are ready to run join one write. It waits for no others.
    async fn gather(self: Arc<Self>) {
        tokio::task::yield_now().await;
        let active = {
            let mut state = self.state();
            state.gathering = None;
            state.active().filter(|_| !state.calls.is_empty())
        };
        // With the lock released, since the link's thread may run at once and needs it.
        if let Some(active) = active {
            self.wake[active].notify_one();
        }
    }

    fn wake(&self, state: &State) {
        if let Some(active) = state.active() {
            self.wake[active].notify_one();
        }
    }

    /// Changes a route, and with it perhaps where calls go.
    fn update(&self, route: usize, change: impl FnOnce(&mut Route)) {
        let mut state = self.state();
        change(&mut state.routes[route]);
        if let Some(keys) = state
            .active()
            .and_then(|active| state.routes[active].keys.clone())
        {
            self.keys.store(keys);
        }
        if let Some(error) = state.shut_out() {
            state.calls.fail(&error);
        }
        self.wake(&state);
        let _ = self.changed.try_send(());
    }
}

struct State {
    /// The calls that are on no link.
    calls: Calls,
    /// A runtime that is about to wake a link. Others do not count on it, since it may be idle.
    gathering: Option<Id>,
    routes: Vec<Route>,
}

impl State {
    fn active(&self) -> Option<usize> {
        self.routes
            .iter()
            .position(|route| route.links > 0 && route.keys.is_some())
    }

    /// The failure that every route has, if waiting for a link would not mend it.
    fn shut_out(&self) -> Option<CallError> {
        use CallError::{Refused, Unattested};
        let lasting = |route: &Route| {
            matches!(
                route.failure,
                Some(
                    Refused(Refusal::Unauthorised | Refusal::Expired | Refusal::Evidence(_))
                        | Unattested(_)
                )
            )
        };
        self.routes
            .first()
            .filter(|_| self.routes.iter().all(lasting))?
            .failure
            .clone()
    }

    /// Why no route is up.
    fn outage(&self) -> CallError {
        if let Some(error) = self.shut_out() {
            return error;
        }
        let cause = |route: &Route| match &route.failure {
            Some(CallError::Unavailable(cause)) => format!("{}: {cause}", route.address),
            Some(error) => format!("{}: {error}", route.address),
            None => format!("{}: connecting", route.address),
        };
        let causes = self.routes.iter().map(cause).reduce(|a, b| a + "; " + &b);
        CallError::Unavailable(causes.unwrap_or("the credential has no address".into()))
    }
}

/// One address, as its links have last found it.
struct Route {
    address: Address,
    /// How many of its links are up.
    links: usize,
    keys: Option<Arc<Vec<KeyInfo>>>,
    challenges: Arc<Vec<KeyChallenges>>,
    protection: String,
    failure: Option<CallError>,
}

impl Route {
    fn new(address: Address) -> Self {
        Self {
            address,
            links: 0,
            keys: None,
            challenges: Arc::default(),
            protection: String::new(),
            failure: None,
        }
    }
}

/// How often deadlines are checked.
const TICK: Duration = Duration::from_millis(250);
