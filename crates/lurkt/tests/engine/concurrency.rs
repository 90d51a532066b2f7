//! Many handshakes, threads and runtimes on one Service.

use std::thread;

use lurkt::Mode;
use lurkt_testkit::{Counted, TestHost, on_every_host};
use rustls::HandshakeKind::*;
use tokio::{
    net::{TcpListener, TcpStream},
    runtime,
    task::JoinSet,
};
use tokio_rustls::TlsConnector;

use crate::{calls, support::*};

on_every_host!(
    many_handshakes_at_once_all_succeed,
    runtimes_share_a_service,
    a_handshake_runs_over_tcp,
);

fn many_handshakes_at_once_all_succeed(host: TestHost) {
    let (service, calls) = Counted::wrap(&start(host.builder()));
    let mut runtime = runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(3).enable_all().build().unwrap();
    for way in ways() {
        let server = way.server(&service);
        let mut expected = 0;
        let mut tasks = JoinSet::new();
        for mode in MODES.into_iter().cycle().take(150) {
            expected += calls::expected(way, mode).iter().sum::<usize>();
            let (server, client) = (server.clone(), Client::new(mode));
            let task = async move {
                let first = server.attempt(&client).await.unwrap().kind();
                [first, server.attempt(&client).await.unwrap().kind()]
            };
            tasks.spawn_on(task, runtime.handle());
        }
        assert_eq!(runtime.block_on(tasks.join_all()), [[Full, Resumed]; 150]);
        assert_eq!(calls.take(), expected);
    }
}

fn runtimes_share_a_service(host: TestHost) {
    let service = start(host.builder());
    for way in ways() {
        let (server, client) = (way.server(&service), Client::new(Mode::Active));
        assert_eq!(server.kind(&client), Full);
        // Each thread has a runtime of its own, and this thread's is idle meanwhile.
        thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| {
                    for _ in 0..10 {
                        assert_eq!(server.kind(&client), Resumed);
                    }
                });
            }
        });
        assert_eq!(server.kind(&client), Resumed);
    }
}

fn a_handshake_runs_over_tcp(host: TestHost) {
    let service = start(host.builder());
    let acceptor = service.acceptor(config(&service)).unwrap();
    let Client { config, name } = Client::new(Mode::Active);
    block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap());
        let (near, (far, _)) = tokio::try_join!(near, listener.accept()).unwrap();
        let accept = tokio::spawn(acceptor.accept(far));
        let mut client = TlsConnector::from(config)
            .connect(name, near)
            .await
            .unwrap();
        let mut server = accept.await.unwrap().unwrap();
        tokio::try_join!(ask(&mut client), reply(&mut server)).unwrap();
        assert_eq!(server.get_ref().1.server_name(), Some("active.test"));
    });
}
