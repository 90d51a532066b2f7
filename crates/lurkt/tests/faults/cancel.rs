//! An accept future that is dropped.

use std::{
    future::poll_fn,
    io,
    num::NonZeroUsize,
    pin::{Pin, pin},
    task::{Context, Poll},
};

use lurkt_testkit::TestHost;
use rustls::{
    HandshakeKind::*, NamedGroup::*, client::Resumption, server::ServerSessionMemoryCache,
};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::{
    meter::{Held, capped},
    support::*,
};

capped!(a_future_may_be_dropped_at_any_await: 4);

fn a_future_may_be_dropped_at_any_await() {
    let builder = TestHost::Isolated.builder().workers(NonZeroUsize::MIN);
    let service = start(builder)
        .with_base_provider(&with_groups(&[X25519]))
        .unwrap();
    let mut config = config(&service);
    config.session_storage = ServerSessionMemoryCache::new(8);
    let acceptor = service.acceptor(config).unwrap();
    let server = Server::Lurkt(acceptor.clone());

    // The kind of the handshake, if it ends within this many polls.
    let attempt = |client: &Client, polls: usize| {
        let (near, far) = pipe(ROOMY);
        let accept = async {
            let (mut accept, mut left) = (pin!(acceptor.accept(Hesitant(far, false))), polls);
            poll_fn(|cx| match left.checked_sub(1) {
                None => Poll::Ready(None),
                Some(fewer) => {
                    left = fewer;
                    accept.as_mut().poll(cx).map(|stream| Some(stream.unwrap()))
                }
            })
            .await
        };
        let (stream, _) = block_on(async { tokio::join!(accept, client.connect(near)) });
        stream?.get_ref().1.handshake_kind()
    };
    let round = || {
        let mut drops = 0;
        for mode in MODES {
            for kind in [Full, FullWithHelloRetryRequest, Resumed] {
                let client = match kind {
                    FullWithHelloRetryRequest => {
                        Client::on(mode, with_groups(&[secp256r1, X25519]))
                    }
                    _ => Client::on(mode, with_groups(&[X25519])),
                };
                let client = match kind {
                    Resumed => client,
                    _ => client.edit(|config| config.resumption = Resumption::disabled()),
                };
                let (polls, ended) = (0..100)
                    .find_map(|polls| {
                        // This also shows that the last drop has spoilt nothing.
                        server.connect(&client);
                        Some((polls, attempt(&client, polls)?))
                    })
                    .unwrap();
                assert_eq!(ended, kind);
                assert!(polls >= 5, "{polls}");
                drops += polls;
            }
        }
        drops
    };
    round();
    let before = Held::now();
    println!("{} drops", round() + round());
    before.assert_regained(1024);
}

/// Is not ready the first time that it is asked for anything, so that every await waits.
struct Hesitant(Pipe, bool);

impl Hesitant {
    fn then<T>(
        &mut self,
        cx: &mut Context<'_>,
        poll: impl FnOnce(Pin<&mut Pipe>, &mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        if std::mem::replace(&mut self.1, true) {
            let result = poll(Pin::new(&mut self.0), cx);
            self.1 = result.is_pending();
            return result;
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

impl AsyncRead for Hesitant {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.then(cx, |pipe, cx| pipe.poll_read(cx, buffer))
    }
}

impl AsyncWrite for Hesitant {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.then(cx, |pipe, cx| pipe.poll_write(cx, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.then(cx, Pipe::poll_flush)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.then(cx, Pipe::poll_shutdown)
    }
}
