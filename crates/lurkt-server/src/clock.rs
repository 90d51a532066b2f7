//! Carries the Service's Roughtime queries and their answers, which only the Service checks.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{Arc, Weak},
    time::Duration,
};

use lurkt_proto::{
    CallError, Refusal, Reply,
    operate::Operate,
    time::{Queries, TimePolicy},
};
use tokio::{
    net::{UdpSocket, lookup_host},
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use crate::{keeper::Instance, shared::Shared};

/// Gets the time whenever the Service wants it, until the server stops.
pub(crate) async fn keep(shared: Arc<Shared>) {
    let keep = async {
        let mut outage = None;
        loop {
            let pause = match shared.instance() {
                Some(instance) => attend(instance, &mut outage).await,
                None => POLL,
            };
            let overdue = (outage.as_ref()).map_or(0, |it| it.since.elapsed().as_secs().max(1));
            shared.metrics.time_overdue.set(overdue as i64);
            sleep(pause).await;
        }
    };
    shared.unless_stopped(keep).await;
}

/// Rounds that have failed in a row. Another Service or policy need not wait for `retry`.
struct Outage {
    instance: Weak<Instance>,
    policy: TimePolicy,
    since: Instant,
    rounds: u32,
    retry: Instant,
}

/// Makes a round of queries if one is due, and says how long to wait then.
async fn attend(instance: Arc<Instance>, outage: &mut Option<Outage>) -> Duration {
    let queries = match instance.call(Operate::AskTime).await {
        Ok(Reply::Queries(Some(queries))) => queries,
        Ok(_) => {
            *outage = None;
            return POLL;
        }
        // The keeper reports a Service that does not answer.
        Err(_) => return POLL,
    };
    let (start, weak) = (Instant::now(), Arc::downgrade(&instance));
    outage.take_if(|it| it.policy != queries.policy || !it.instance.ptr_eq(&weak));
    if outage.as_ref().is_some_and(|it| start < it.retry) {
        return POLL;
    }
    let rounds = outage.as_ref().map_or(0, |it| it.rounds);
    match round(&instance, &queries, rounds).await {
        Ok(()) if outage.take().is_some() => tracing::info!("the Service has signed time again"),
        Ok(()) => tracing::debug!("the Service has new signed time"),
        Err(causes) => {
            // One warning for an outage, not one for each attempt.
            match rounds {
                0 => {
                    tracing::warn!(%causes, "too few Roughtime servers agree; without signed time, tickets and grants that expire stop working")
                }
                _ => tracing::debug!(%causes, "too few Roughtime servers agree"),
            }
            *outage = Some(Outage {
                instance: weak,
                policy: queries.policy,
                since: outage.as_ref().map_or(start, |it| it.since),
                rounds: rounds.saturating_add(1),
                retry: start + MAX_PAUSE.min(MIN_PAUSE * 2u32.saturating_pow(rounds)),
            });
        }
    }
    MIN_PAUSE.saturating_sub(start.elapsed())
}

/// Asks all servers at once, until a quorum agrees. The error says what became of each.
async fn round(instance: &Arc<Instance>, queries: &Queries, attempt: u32) -> Result<(), String> {
    let mut tasks = JoinSet::new();
    for ((server, packet), index) in queries.policy.servers.iter().zip(&queries.packets).zip(0..) {
        let (instance, address, packet) =
            (instance.clone(), server.address.clone(), packet.clone());
        tasks.spawn(async move {
            let exchange = async {
                let socket = connect(&address, attempt).await?;
                socket.send(&packet).await?;
                relay(&instance, index, &socket).await
            };
            match timeout(PATIENCE, exchange).await {
                Ok(Ok(true)) => Ok(()),
                Ok(Ok(false)) => Err(format!("{address}: answered")),
                Ok(Err(error)) => Err(format!("{address}: {error}")),
                // A server ignores a query that names another key.
                Err(_) => Err(format!("{address}: no valid answer, so check its key too")),
            }
        });
    }
    let mut causes = Vec::new();
    while let Some(outcome) = tasks.join_next().await {
        match outcome.map_err(|error| error.to_string()).flatten() {
            Ok(()) => return Ok(()),
            Err(cause) => causes.push(cause),
        }
    }
    Err(causes.join("; "))
}

/// Each attempt starts with another of a name's addresses, and skips those that have no route.
async fn connect(address: &str, attempt: u32) -> io::Result<UdpSocket> {
    let peers: Vec<_> = lookup_host(address).await?.collect();
    let first = attempt as usize % peers.len().max(1);
    let mut outcome = Err(io::ErrorKind::NotFound.into());
    for peer in peers[first..].iter().chain(&peers[..first]) {
        let own: SocketAddr = match peer {
            SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, 0).into(),
            SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, 0).into(),
        };
        outcome = match UdpSocket::bind(own).await {
            Ok(socket) => socket.connect(peer).await.map(|()| socket),
            error => error,
        };
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

/// Gives the Service one server's answer, and says whether that made a quorum.
async fn relay(instance: &Instance, server: u8, socket: &UdpSocket) -> io::Result<bool> {
    let mut buffer = [0; 1500];
    for _ in 0..DATAGRAMS {
        let len = socket.recv(&mut buffer).await?;
        let packet = &buffer[..len];
        match instance.call(Operate::TellTime { server, packet }).await {
            Ok(reply) => return Ok(matches!(reply, Reply::Time(_))),
            // Anyone can send a datagram, and the true one may follow.
            Err(CallError::Refused(Refusal::BadTime)) => {}
            Err(error) => return Err(io::Error::other(error)),
        }
    }
    Err(io::Error::other(Refusal::BadTime))
}

/// How often the Service is asked whether it wants the time.
const POLL: Duration = Duration::from_millis(250);
/// How long a server has to answer, which is also how far the network can put the time back.
const PATIENCE: Duration = Duration::from_secs(3);
/// The least and the most time from one round's start to the next's, while an answer is due.
const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(32);
/// How many datagrams are checked for one query.
const DATAGRAMS: usize = 8;
