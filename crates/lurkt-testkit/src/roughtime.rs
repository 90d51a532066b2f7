//! Roughtime servers on loopback: one whose time and faults a test chooses, and roughenough's.

use std::{
    env,
    net::UdpSocket,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use aws_lc_rs::{
    digest::{SHA512, digest},
    signature::{Ed25519KeyPair, KeyPair},
};
use lurkt_proto::{link::PublicKey, time::TimeServer};

/// How a server answers (RFC 10049, 5.2). Times are in seconds.
#[derive(Clone)]
pub struct Roughtime {
    /// Every byte of the long-term key's seed.
    pub seed: u8,
    /// The protocol's version, and its name in signatures.
    pub version: (u32, &'static str),
    /// By how much the time could be wrong.
    pub radius: u32,
    /// When the online key may be used.
    pub delegated: (u64, u64),
    /// The request's place in its batch, and the depth of the batch's tree.
    pub leaf: (u32, u8),
}

impl Roughtime {
    /// An honest server.
    pub fn new(seed: u8) -> Self {
        Self {
            seed,
            version: (1, "Roughtime"),
            radius: 3,
            delegated: (0, u64::MAX),
            leaf: (0, 0),
        }
    }

    /// The server as a policy names it.
    pub fn at(&self, address: impl ToString) -> TimeServer {
        let key = pair(self.seed).public_key().as_ref().try_into().unwrap();
        TimeServer {
            address: address.to_string(),
            key: PublicKey(key),
        }
    }

    /// Says that it is `now`.
    pub fn answer(&self, request: &[u8], now: u64) -> Vec<u8> {
        let ((version, name), (index, depth)) = (self.version, self.leaf);
        let sign = |key: &Ed25519KeyPair, kind, content: &[u8]| {
            let context = format!("{name} v1 {kind} signature\0");
            key.sign(&[context.as_bytes(), content].concat())
        };
        let (mut root, mut path) = (hash(&[&[0], request]), Vec::new());
        for level in 0..depth {
            let sibling = hash(&[&[level]]);
            root = match index >> level & 1 {
                0 => hash(&[&[1], &root, &sibling]),
                _ => hash(&[&[1], &sibling, &root]),
            };
            path.extend(sibling);
        }
        let online = pair(!self.seed);
        let delegation = message(&[
            (b"PUBK", online.public_key().as_ref()),
            (b"MINT", &self.delegated.0.to_le_bytes()),
            (b"MAXT", &self.delegated.1.to_le_bytes()),
        ]);
        let signed = message(&[
            (b"VER\0", &version.to_le_bytes()),
            (b"RADI", &self.radius.to_le_bytes()),
            (b"MIDP", &now.to_le_bytes()),
            (b"ROOT", &root),
        ]);
        let delegated = sign(&pair(self.seed), "delegation", &delegation);
        let certificate = message(&[(b"SIG\0", delegated.as_ref()), (b"DELE", &delegation)]);
        let response = message(&[
            (b"SIG\0", sign(&online, "response", &signed).as_ref()),
            (b"PATH", &path),
            (b"SREP", &signed),
            (b"CERT", &certificate),
            (b"INDX", &index.to_le_bytes()),
        ]);
        let len = (response.len() as u32).to_le_bytes();
        [&b"ROUGHTIM"[..], &len, &response].concat()
    }

    /// Gives the true time over UDP, each time after a datagram of rubbish.
    pub fn serve(self) -> Timekeeper {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let wait = Duration::from_millis(200);
        socket.set_read_timeout(Some(wait)).unwrap();
        let keeper = Timekeeper {
            server: self.at(socket.local_addr().unwrap()),
            silent: Arc::default(),
            queries: Arc::default(),
        };
        let (silent, queries) = (keeper.silent.clone(), Arc::downgrade(&keeper.queries));
        thread::spawn(move || {
            let mut request = [0; 1500];
            while let Some(queries) = queries.upgrade() {
                let Ok((len, peer)) = socket.recv_from(&mut request) else {
                    continue;
                };
                let silent = silent.load(SeqCst);
                queries.fetch_add(1, SeqCst);
                if !silent {
                    let answer = self.answer(&request[..len], lurkt_host::now() / 1000);
                    let _ = [&b"rubbish"[..], &answer].map(|it| socket.send_to(it, peer));
                }
            }
        });
        keeper
    }
}

/// A [`Roughtime`] server that runs until this is dropped.
pub struct Timekeeper {
    /// Its address and key.
    pub server: TimeServer,
    /// Whether it drops queries.
    pub silent: Arc<AtomicBool>,
    /// How many it has had.
    pub queries: Arc<AtomicUsize>,
}

/// The server that `.ci/install` builds, which runs until this is dropped.
pub struct Roughenough {
    /// Its address and key.
    pub server: TimeServer,
    child: Child,
}

impl Roughenough {
    /// Starts it, with a clock that is `offset` seconds ahead. It may not be listening yet.
    pub fn start(offset: u16) -> Self {
        let tools = env::var_os("LURKT_TOOLS").expect("run `source .ci/env`");
        let free = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr();
        let (address, offset) = (free.unwrap(), offset.to_string());
        let child = Command::new(PathBuf::from(tools).join("bin/roughenough_server"))
            .args(["--interface", "127.0.0.1", "--port"])
            .arg(address.port().to_string())
            .args(["--num-threads", "1", "--insecure-zero-seed", "--quiet"])
            .args(["--fixed-offset", &offset])
            .stdin(Stdio::null())
            .spawn();
        Self {
            server: Roughtime::new(0).at(address),
            child: child.expect("run `.ci/install`"),
        }
    }
}

impl Drop for Roughenough {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn pair(seed: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap()
}

fn hash(parts: &[&[u8]]) -> Vec<u8> {
    digest(&SHA512, &parts.concat()).as_ref()[..32].to_vec()
}

fn message(fields: &[(&[u8; 4], &[u8])]) -> Vec<u8> {
    let (mut header, mut values) = ((fields.len() as u32).to_le_bytes().to_vec(), Vec::new());
    for (index, (_, value)) in fields.iter().enumerate() {
        if index > 0 {
            header.extend((values.len() as u32).to_le_bytes());
        }
        values.extend_from_slice(value);
    }
    header.extend(fields.iter().flat_map(|(tag, _)| *tag));
    [header, values].concat()
}
