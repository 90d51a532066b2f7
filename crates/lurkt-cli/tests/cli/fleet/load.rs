//! TLS clients: one handshake, or a stream of them.

use std::{
    io,
    net::{SocketAddr, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use lurkt_testkit::{Authority, client_provider};
use rustls::{ClientConfig, ClientConnection, HandshakeKind};

use crate::support::{Engine, eventually};

/// A client that keeps its tickets.
pub(super) struct Visitor(Arc<ClientConfig>);

impl Visitor {
    pub(super) fn new() -> Self {
        let config = Authority::shared().client(client_provider());
        Self(config.with_no_client_auth().into())
    }

    /// Makes a handshake, and waits for a ticket.
    pub(super) fn visit(&self, address: SocketAddr) -> io::Result<HandshakeKind> {
        let mut socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(Duration::from_secs(60)))?;
        let name = "localhost".try_into().unwrap();
        let mut tls = ClientConnection::new(self.0.clone(), name).unwrap();
        while tls.tls13_tickets_received() == 0 {
            if tls.complete_io(&mut socket)? == (0, 0) {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(tls.handshake_kind().unwrap())
    }
}

/// Whether a new client gets a handshake.
pub(super) fn serves(engine: &Engine) -> bool {
    Visitor::new().visit(engine.address).is_ok()
}

/// Two clients for each Engine, each making one connection after another, full and resumed in
/// turn. It stops when dropped, and by itself after ten minutes.
pub(super) struct Load {
    stop: Arc<AtomicBool>,
    clients: Vec<(Arc<AtomicUsize>, JoinHandle<Vec<io::Error>>)>,
}

impl Load {
    pub(super) fn on(engines: &[Engine]) -> Self {
        let stop = Arc::<AtomicBool>::default();
        let end = Instant::now() + Duration::from_secs(600);
        let client = |address| {
            let (stop, made) = (stop.clone(), Arc::<AtomicUsize>::default());
            let count = made.clone();
            let run = move || {
                let mut lost = Vec::new();
                while !stop.load(SeqCst) && Instant::now() < end && lost.len() < 100 {
                    let visitor = Visitor::new();
                    lost.extend((0..2).filter_map(|_| visitor.visit(address).err()));
                    count.fetch_add(2, SeqCst);
                    // This leaves etcd enough CPU to keep its leader on a small machine.
                    thread::sleep(Duration::from_millis(5));
                }
                lost
            };
            (made, thread::spawn(run))
        };
        let addresses = engines.iter().flat_map(|engine| [engine.address; 2]);
        let load = Self {
            clients: addresses.map(client).collect(),
            stop,
        };
        load.goes_on();
        load
    }

    /// Waits until every client has made some more connections.
    pub(super) fn goes_on(&self) {
        for (made, thread) in &self.clients {
            let enough = made.load(SeqCst) + 6;
            eventually(|| made.load(SeqCst) >= enough || thread.is_finished());
        }
    }

    #[track_caller]
    pub(super) fn assert_none_lost(mut self) {
        self.goes_on();
        let running = self.clients.iter().all(|(_, it)| !it.is_finished());
        self.stop.store(true, SeqCst);
        let (mut made, mut lost) = (0, Vec::new());
        for (count, thread) in self.clients.drain(..) {
            lost.extend(thread.join().unwrap());
            made += count.load(SeqCst);
        }
        println!("{made} handshakes");
        assert!(lost.is_empty(), "of {made}, these were lost: {lost:?}");
        assert!(running, "the load ended early");
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, SeqCst);
    }
}
