//! Listens, and obeys signals.

use std::{
    collections::BTreeSet, io, net::SocketAddr, num::NonZeroUsize, sync::Arc, thread,
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::process::{Resource::Nofile, getrlimit, setrlimit};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    runtime::Builder,
    signal::unix::{SignalKind, signal},
    sync::{OwnedSemaphorePermit, Semaphore},
    task::JoinSet,
    time::sleep,
};

use crate::{admin, args::Args, connection, edge::Edge};

pub(crate) fn run(args: Args) -> Result<()> {
    // Each connection is a descriptor, and often two.
    let mut files = getrlimit(Nofile);
    files.current = files.maximum;
    setrlimit(Nofile, files).context("cannot raise the limit on open files")?;

    let check = args.check;
    let edge = Arc::new(Edge::start(args)?);
    if check {
        eprintln!("The configuration is valid.");
        return Ok(());
    }
    let workers = (edge.fixed.workers).or_else(|| thread::available_parallelism().ok());
    let mut runtime = match workers.map_or(1, NonZeroUsize::get) {
        // One thread has nobody to share work with, and saves what that costs.
        1 => Builder::new_current_thread(),
        workers => {
            let mut runtime = Builder::new_multi_thread();
            runtime.worker_threads(workers.min(MAX_WORKERS));
            runtime
        }
    };
    let runtime = runtime.enable_all().build()?;
    let outcome = runtime.block_on(serve(&edge));
    // That ends the open connections, whose requests then reach the log.
    runtime.shutdown_timeout(Duration::from_secs(1));
    edge.log.iter().for_each(|log| log.flush());
    outcome
}

async fn serve(edge: &Arc<Edge>) -> Result<()> {
    let mut hangup = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;

    let room = edge.fixed.max_connections;
    let seats = Arc::new(Semaphore::new(room as usize));
    let (mut accepting, mut lines) = (JoinSet::new(), Vec::new());
    for address in &edge.fixed.listen {
        let (listener, edge) = (listen(*address)?, edge.clone());
        lines.push(format!("Listening: {}", listener.local_addr()?));
        accepting.spawn(accept(listener, seats.clone(), move |tcp, peer, seat| {
            connection::serve(edge.clone(), tcp, peer, seat)
        }));
    }
    if let Some(address) = edge.fixed.admin {
        let (listener, edge) = (listen(address)?, edge.clone());
        lines.push(format!("Admin: http://{}", listener.local_addr()?));
        let seats = Arc::new(Semaphore::new(admin::CONNECTIONS));
        accepting.spawn(accept(listener, seats, move |tcp, peer, seat| {
            admin::serve(edge.clone(), tcp, peer, seat)
        }));
    }
    let sites = edge.sites.load_full();
    let links = sites.services.values().filter(|link| link.fault.is_none());
    let protections = links.map(|link| format!("Key protection: {}", link.service.protection()));
    lines.extend(protections.collect::<BTreeSet<_>>());
    eprintln!("{}\nSites: {}", lines.join("\n"), sites.all.len());
    drop(sites);

    loop {
        tokio::select! {
            _ = hangup.recv() => {}
            _ = interrupt.recv() => break,
            _ = terminate.recv() => break,
        }
        let edge = edge.clone();
        tokio::task::spawn_blocking(move || edge.reload());
    }
    tracing::info!("shutting down");
    accepting.shutdown().await;
    edge.stopping.cancel();
    tokio::select! {
        _ = seats.acquire_many(room) => {}
        () = sleep(GRACE_PERIOD) => {}
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(())
}

/// While no seat is free, new connections wait in the system's queue.
async fn accept<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    seats: Arc<Semaphore>,
    serve: impl Fn(TcpStream, SocketAddr, OwnedSemaphorePermit) -> F,
) {
    loop {
        match listener.accept().await {
            Ok((tcp, peer)) => match seats.clone().acquire_owned().await {
                Ok(seat) => drop(tokio::spawn(serve(tcp, peer, seat))),
                Err(_) => return,
            },
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            // Out of descriptors or memory: trying again at once would spin.
            Err(error) => {
                tracing::error!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

fn listen(address: SocketAddr) -> Result<TcpListener> {
    let bind = || {
        let socket = match address.is_ipv4() {
            true => TcpSocket::new_v4()?,
            false => TcpSocket::new_v6()?,
        };
        socket.set_reuseaddr(true)?;
        // Connections inherit it.
        socket.set_nodelay(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind().with_context(|| format!("cannot listen on {address}"))
}

const BACKLOG: u32 = 4096;
const MAX_WORKERS: usize = 1024;
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

/// How long open connections get after the first signal. A second signal ends the wait.
const GRACE_PERIOD: Duration = Duration::from_secs(10);
