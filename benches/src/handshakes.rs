//! Handshakes in memory, one at a time.

use std::{
    future::poll_fn,
    pin::pin,
    time::{Duration, Instant},
};

use lurkt_testkit::TestHost;
use tokio::{
    io::{AsyncWriteExt, duplex},
    runtime::{Builder, Runtime},
};

use crate::{
    Case, Handshake, Server,
    client::Client,
    server::{Acceptor, Site},
};

/// A case's server and client, joined in memory on the calling thread.
pub struct Handshakes {
    handshake: Handshake,
    acceptor: Acceptor,
    /// Supplies tickets where `acceptor` sends none.
    issuer: Acceptor,
    client: Client,
    runtime: Runtime,
    _site: Site,
}

impl Handshakes {
    /// Makes the key, starts the server, and gets the first ticket if the case resumes.
    pub fn new(case: Case) -> Self {
        let site = Site::new(case);
        let mut runtime = Builder::new_current_thread();
        runtime.enable_time();
        // The I/O driver adds system calls to each wake-up, so only the case that needs it has it.
        if matches!(case.server, Server::Acceptor(TestHost::Isolated, _)) {
            runtime.enable_io();
        }
        let this = Self {
            handshake: case.handshake,
            acceptor: site.acceptor(case.handshake),
            issuer: site.acceptor(Handshake::FullWithTickets),
            client: Client::new(case),
            runtime: runtime.build().expect("the runtime starts"),
            _site: site,
        };
        if case.handshake.resumes() {
            this.one(&this.issuer, Handshake::FullWithTickets);
        }
        this
    }

    /// Runs `count` handshakes and returns the server's time, from each accept to its close.
    ///
    /// That is the time on the clock less the client's share. It covers the Engine, the Service
    /// and any wait for another process, so for the isolated host it is latency, not CPU time.
    pub fn run(&self, count: u64) -> Duration {
        let time = |_| {
            if self.handshake == Handshake::Resumed {
                // Spends one ticket and gets two, which leaves one for the timed handshake.
                self.one(&self.issuer, Handshake::ResumedWithTickets);
            }
            self.one(&self.acceptor, self.handshake)
        };
        (0..count).map(time).sum()
    }

    fn one(&self, acceptor: &Acceptor, expected: Handshake) -> Duration {
        let (client_io, server_io) = duplex(PIPE_CAPACITY);
        let epoch = Instant::now();
        let client = time_in_polls(|| epoch.elapsed(), async {
            let stream = self.client.connect(client_io).await;
            self.client.finish(stream, expected).await;
        });
        let server = async {
            let stream = acceptor.accept(server_io).await;
            let mut stream = stream.expect("the server completes the handshake");
            stream.shutdown().await.expect("the client is still there");
        };
        self.runtime.block_on(async {
            let start = Instant::now();
            let (((), client_time), ()) = tokio::join!(biased; client, server);
            start.elapsed() - client_time
        })
    }
}

/// Runs `future`, and also returns how long it kept the thread busy, by `clock`.
pub(crate) async fn time_in_polls<T>(
    clock: impl Fn() -> Duration,
    future: impl Future<Output = T>,
) -> (T, Duration) {
    let mut future = pin!(future);
    let mut total = Duration::ZERO;
    poll_fn(|context| {
        let start = clock();
        let poll = future.as_mut().poll(context);
        total += clock() - start;
        poll.map(|output| (output, total))
    })
    .await
}

/// More than any flight, so that no write waits.
pub(crate) const PIPE_CAPACITY: usize = 64 * 1024;
