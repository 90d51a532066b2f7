//! A relay on loopback that reads, from the server's hellos, what kind each handshake was.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use rustls::NamedGroup;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Handshake {
    /// A HelloRetryRequest came first.
    pub(super) retried: bool,
    /// The server accepted a PSK.
    pub(super) resumed: bool,
    pub(super) group: NamedGroup,
}

/// A connection that does not speak TLS makes it hang up on all the others. That is how a web page
/// can make its browser connect again.
pub(super) struct Tap {
    address: SocketAddr,
    seen: Seen,
    task: JoinHandle<()>,
}

type Seen = Arc<Mutex<Vec<Handshake>>>;

impl Tap {
    pub(super) async fn start(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let seen = Seen::default();
        Self {
            address: listener.local_addr().unwrap(),
            task: tokio::spawn(accept(listener, server, seen.clone())),
            seen,
        }
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Each is noted before the client gets its ServerHello.
    pub(super) fn handshakes(&self) -> Vec<Handshake> {
        self.seen.lock().unwrap().clone()
    }
}

impl Drop for Tap {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, server: SocketAddr, seen: Seen) {
    let mut relays = JoinSet::new();
    loop {
        let (client, _) = listener.accept().await.unwrap();
        let mut first = [0];
        match client.peek(&mut first).await {
            Ok(1) if first == [HANDSHAKE] => {
                drop(relays.spawn(relay(client, server, seen.clone())))
            }
            Ok(1) => relays.shutdown().await,
            _ => {}
        }
    }
}

async fn relay(mut client: TcpStream, server: SocketAddr, seen: Seen) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = server.split();
    let up = async {
        copy(&mut from_client, &mut to_server).await?;
        to_server.shutdown().await
    };
    let down = async {
        relay_hellos(&mut from_server, &mut to_client, &seen).await?;
        copy(&mut from_server, &mut to_client).await?;
        to_client.shutdown().await
    };
    let (up, down) = tokio::join!(up, down);
    up.and(down)
}

/// Returns after the ServerHello, or an alert. rustls gives each hello a record of its own.
async fn relay_hellos(
    from: &mut ReadHalf<'_>,
    to: &mut WriteHalf<'_>,
    seen: &Seen,
) -> io::Result<()> {
    let mut retried = false;
    loop {
        let mut record = vec![0; 5];
        from.read_exact(&mut record).await?;
        record.resize(5 + usize::from(number(&record[3..])), 0);
        from.read_exact(&mut record[5..]).await?;

        let last = match record[0] {
            CHANGE_CIPHER_SPEC => false,
            HANDSHAKE if record[11..].starts_with(&RETRY_RANDOM) => {
                retried = true;
                false
            }
            HANDSHAKE => {
                let hello = &record[9..];
                seen.lock().unwrap().push(Handshake {
                    retried,
                    resumed: extension(hello, PRE_SHARED_KEY).is_some(),
                    group: number(extension(hello, KEY_SHARE).expect("not TLS 1.3")).into(),
                });
                true
            }
            _ => true,
        };
        to.write_all(&record).await?;
        if last {
            return Ok(());
        }
    }
}

/// RFC 8446, 4.1.3.
fn extension(server_hello: &[u8], wanted: u16) -> Option<&[u8]> {
    let session_id = usize::from(server_hello[34]);
    // After it come the suite, the compression method and the length of the extensions.
    let mut rest = &server_hello[35 + session_id + 5..];
    while !rest.is_empty() {
        let (body, next) = rest[4..].split_at(number(&rest[2..]).into());
        if number(rest) == wanted {
            return Some(body);
        }
        rest = next;
    }
    None
}

fn number(bytes: &[u8]) -> u16 {
    u16::from_be_bytes([bytes[0], bytes[1]])
}

const CHANGE_CIPHER_SPEC: u8 = 20;
const HANDSHAKE: u8 = 22;
const PRE_SHARED_KEY: u16 = 41;
const KEY_SHARE: u16 = 51;

/// The start of SHA-256("HelloRetryRequest").
const RETRY_RANDOM: [u8; 8] = [0xcf, 0x21, 0xad, 0x74, 0xe5, 0x9a, 0x61, 0x11];
