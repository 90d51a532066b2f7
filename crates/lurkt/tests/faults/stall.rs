//! Clients that start a handshake and fall silent.

use std::time::Duration;

use lurkt::{AcceptError, Acceptor, Mode};
use lurkt_testkit::TestHost;
use rustls::{HandshakeKind::*, NamedGroup::*};
use tokio::{
    io::{AsyncWriteExt, duplex},
    task::{JoinSet, yield_now},
    time::sleep,
};

use crate::{
    meter::{Held, capped},
    support::*,
};

capped!(ten_thousand_stalled_clients: 160);

/// A paused clock would also expire the calls to a Service in another process.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn ten_thousand_stalled_clients() {
    let service = start(TestHost::InProcess.builder());
    let service = service.with_base_provider(&with_groups(&[X25519])).unwrap();
    let acceptor = service.acceptor(config(&service)).unwrap();
    let server = Server::Lurkt(acceptor.clone());
    let client = Client::on(Mode::Active, with_groups(&[X25519]));
    let whole = client.hello();
    let retried = Client::on(Mode::Active, with_groups(&[secp256r1, X25519])).hello();
    let stalls = [&[][..], &whole[..whole.len() - 1], &retried, &whole];
    assert_eq!(server.attempt(&client).await.unwrap().kind(), Full);

    let before = Held::now();
    let (mut accepts, mut clients) = (JoinSet::new(), Vec::new());
    for sent in stalls.iter().cycle().take(CLIENTS) {
        let (mut near, far) = duplex(ROOMY);
        near.write_all(sent).await.unwrap();
        let accept = acceptor.accept(far);
        accepts.spawn(async { accept.await.err() });
        clients.push(near);
        yield_now().await;
    }
    sleep(Acceptor::DEFAULT_DEADLINE - Duration::from_millis(2)).await;
    assert!(accepts.try_join_next().is_none());
    println!(
        "{} bytes for each client",
        (Held::now().heap - before.heap) / CLIENTS
    );
    assert_eq!(server.attempt(&client).await.unwrap().kind(), Resumed);

    sleep(Duration::from_millis(4)).await;
    // The clock moves on only once every task that can run has run.
    sleep(Duration::from_millis(1)).await;
    for _ in 0..CLIENTS {
        let error = accepts.try_join_next().unwrap().unwrap();
        assert!(matches!(error, Some(AcceptError::Timeout)), "{error:?}");
    }
    drop((accepts, clients));
    // tokio's run queue keeps the room that it has grown to.
    before.assert_regained(16 * CLIENTS);
}

const CLIENTS: usize = 10_000;
