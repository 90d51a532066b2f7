//! A running server.

use std::{
    fmt,
    net::SocketAddr,
    path::Path,
    sync::{Arc, Mutex},
};

use lurkt::{Protection, link::Address};
use tokio::{
    net::TcpListener,
    task::{JoinHandle, JoinSet},
};

use crate::{
    Error, Options, Sealing, audit, blocking, clock,
    endorser::{self, Endorser},
    keeper::{self, Instance},
    link, lock, metrics,
    net::Listener,
    shared::Shared,
    state::{State, fleet},
};

/// A Service with its state, taking links. Dropping it starts a shutdown but does not wait.
pub struct Server {
    shared: Arc<Shared>,
    task: JoinHandle<()>,
    addresses: Vec<Address>,
    metrics_address: Option<SocketAddr>,
    /// The last that was seen, for while the Service is being replaced.
    protection: Mutex<Protection>,
}

impl Server {
    /// Locks `dir`, loads its state and listens. It needs a tokio runtime with I/O and time.
    pub async fn start(dir: impl AsRef<Path>, options: Options) -> Result<Self, Error> {
        let dir = dir.as_ref().to_owned();
        let open = move || {
            let state = State::open(&dir, &options)?;
            let host = state.load()?;
            Endorser::new(&options).refresh(&*host)?;
            Ok::<_, Error>((state, host, options))
        };
        let (state, host, options) = blocking(open).await??;

        let mut listeners = vec![Listener::bind_admin(state.folder.path()).await?];
        let mut addresses = Vec::new();
        for address in &options.listen {
            let (listener, address) = Listener::bind(address).await?;
            listeners.push(listener);
            addresses.push(address);
        }
        let (http, metrics_address) = match options.metrics {
            Some(address) => Some(bind_http(address).await?),
            None => None,
        }
        .unzip();

        let protection = host.protection();
        tracing::info!(%protection, state = %state.meta, "the Service is serving");
        if state.meta.sealing == Sealing::Nothing {
            tracing::warn!("only file modes protect the keys in the state folder and its copies");
        }
        let shared = Arc::new(Shared::new(state, Instance::new(host), &options)?);
        let mut tasks = JoinSet::new();
        tasks.spawn(keeper::keep(shared.clone()));
        tasks.spawn(endorser::keep(shared.clone()));
        tasks.spawn(clock::keep(shared.clone()));
        tasks.spawn(fleet::keep(shared.clone()));
        tasks.spawn(audit::write(shared.clone()));
        for listener in listeners {
            tasks.spawn(link::serve(shared.clone(), listener));
        }
        if let Some(listener) = http {
            tasks.spawn(metrics::serve(shared.clone(), listener));
        }
        Ok(Self {
            task: tokio::spawn(finish(shared.clone(), tasks)),
            shared,
            addresses,
            metrics_address,
            protection: Mutex::new(protection),
        })
    }

    /// The addresses of [`Options::listen`], in order, with the ports that they were given.
    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    /// Where `/metrics` and `/health` are served.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_address
    }

    /// What keeps the keys from this process. A child's id changes when it is replaced.
    pub fn protection(&self) -> Protection {
        let mut last = lock(&self.protection);
        if let Some(instance) = self.shared.instance() {
            *last = instance.host.protection();
        }
        last.clone()
    }

    /// Whether the Service has its state and serves Engines, as `/health` says.
    pub fn healthy(&self) -> bool {
        self.shared.healthy()
    }

    /// Closes every link, finishes any change that is being stored, and unlocks the folder.
    pub async fn shutdown(mut self) {
        let _ = self.shared.stop.set(());
        let _ = (&mut self.task).await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.shared.stop.set(());
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("dir", &self.shared.state.folder.path())
            .field("addresses", &self.addresses)
            .finish_non_exhaustive()
    }
}

async fn bind_http(address: SocketAddr) -> Result<(TcpListener, SocketAddr), Error> {
    let bound = TcpListener::bind(address).await;
    let bound = bound.and_then(|listener| listener.local_addr().map(|address| (listener, address)));
    bound.map_err(|cause| Error::Listen {
        address: address.to_string(),
        cause,
    })
}

/// Waits for the server's tasks, and lets go of the folder once nothing more can be written there.
async fn finish(shared: Arc<Shared>, mut tasks: JoinSet<()>) {
    while tasks.join_next().await.is_some() {}
    let close = move || {
        shared.receipts.close();
        shared.current.send_replace(None);
        shared.audit.end_second();
        shared.audit.flush();
        shared.state.folder.release();
    };
    let _ = blocking(close).await;
}
