use std::{
    net::Ipv4Addr,
    num::NonZeroUsize,
    sync::{Arc, Mutex},
};

use tokio::{net::UnixStream, task::yield_now};

use super::*;
use crate::net::Socket;

#[tokio::test]
async fn a_flood_of_strangers_pushes_out_only_its_own_links() {
    let roster = Roster::new(NonZeroUsize::new(4).unwrap());
    let admit = |host, port| {
        let socket = Socket::Unix(UnixStream::pair().unwrap().0);
        roster.admit(socket, remote(host, port))
    };
    let engine = admit(1, 1);
    let flood: Vec<_> = (0..20).map(|port| admit(2, port)).collect();
    let state = async |entry: &Entry| entry.wire.guard(None, async {}).await;
    assert_eq!(state(&engine).await, Ok(()));
    assert_eq!(state(&flood[16]).await, Err(End::Crowded));
    assert_eq!(state(&flood[17]).await, Ok(()));

    // Among equals the oldest goes.
    let others = [3, 4, 5].map(|host| admit(host, 1));
    assert_eq!(state(&engine).await, Err(End::Crowded));
    assert_eq!(state(&flood[19]).await, Ok(()));
    assert_eq!(state(&others[0]).await, Ok(()));
}

#[tokio::test]
async fn an_administrators_many_links_do_not_delay_another_administrator() {
    assert!(turns_ahead(|_| "thief".into(), remote(1, 1)).await <= 2);
}

#[tokio::test]
async fn many_remote_administrators_do_not_delay_a_local_one() {
    assert!(turns_ahead(|link| format!("thief{link}"), Origin::Admin).await <= 2);
}

/// How many turns of 64 remote links go before that of an operator who asks after them.
async fn turns_ahead(name: fn(usize) -> String, origin: Origin) -> usize {
    let gate = Gate::new(NonZeroUsize::MIN);
    let (order, mut tasks) = (Arc::new(Mutex::new(Vec::new())), JoinSet::new());
    let held = gate.exclude_changes().await;
    let others = (0..64).map(|link| (name(link), remote(2, 1)));
    for (name, origin) in others.chain([("operator".into(), origin)]) {
        let peer = Peer {
            id: 0,
            tenant: "default".into(),
            name,
            admin: true,
        };
        let (route, order) = (gate.known(&peer, origin), order.clone());
        tasks.spawn(async move {
            let _turn = route.enter().await;
            order.lock().unwrap().push(peer.name);
        });
        yield_now().await;
    }
    drop(held);
    tasks.join_all().await;
    let order = order.lock().unwrap();
    order.iter().position(|name| name == "operator").unwrap()
}

fn remote(host: u8, port: u16) -> Origin {
    Origin::Tcp((Ipv4Addr::new(127, 0, 0, host), port).into())
}
