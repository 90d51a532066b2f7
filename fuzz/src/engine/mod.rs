//! The Engine between a client whose bytes are damaged and a Service whose replies are.

mod tamper;

use std::{
    io::{Read, Write},
    sync::{Arc, LazyLock, Mutex},
};

use lurkt_crypto::Backend;
use lurkt_rustls::{Accepting, Certificates, Channel, Engine, Step};
use lurkt_testkit::forge;
use rustls::{
    ClientConfig, ClientConnection, ConnectionCommon, HandshakeKind, NamedGroup, RootCertStore,
    ServerConfig, ServerConnection,
    crypto::CryptoProvider,
    pki_types::PrivatePkcs8KeyDer,
    server::WebPkiClientVerifier,
    version::{TLS12, TLS13},
};

use self::tamper::Tampering;
use crate::{
    fixture::{self, AUTHORITY, ED25519, MODES, Site},
    input::{self, Input},
};

pub fn run(bytes: &[u8]) {
    let input = &mut Input(bytes);
    let (source, mode, site) = (input.byte() % 4, *input.pick(&MODES), Site::choose(input));
    let options = input.byte();
    let [plain, stateless, client_auth] = [1, 2, 4].map(|bit| options & bit != 0);
    let service = fixture::service(Backend::aws_lc_rs(), stateless);
    let certificates = Certificates::new(&[site.install(&service, mode)], |_| Some(vec![1]));
    let channel = Arc::new(Tampering {
        service,
        choices: Mutex::default(),
        harm: Mutex::default(),
    });
    let engine = Engine::new(server_config(certificates, client_auth), channel.clone()).unwrap();
    let accept = || Server::new(&engine, plain);

    match source {
        RECORDS => {
            let (mut server, size) = (accept(), *input.pick(&[usize::MAX, 100, 7]));
            for piece in input.rest().chunks(size) {
                server.receive(&*channel, piece);
            }
            assert!(server.established().is_none());
        }
        HELLO => {
            let mut hello = forge::ClientHello::default();
            for _ in 0..input.byte() % 4 {
                hello = hello.with(input.byte().into(), input.short().to_vec());
            }
            let hello = hello.offering(&[input.short(), input.short()], &[&[0; 32], &[0; 48]]);
            let mut server = accept();
            server.receive(
                &*channel,
                &[vec![22, 3, 1], input::long(&hello.encode())].concat(),
            );
            assert!(server.established().is_none());
        }
        _ => {
            let (config, tls13) = client_config(input);
            // A plain config cannot claim a stateless ticket.
            let resumes = tls13 && !(plain && stateless);
            let mut honest = true;
            for round in 0..=input.byte() % 3 {
                *channel.choices.lock().unwrap() = input.short().to_vec();
                let mut client = connect(&config);
                let mut server = accept();
                for _ in 0..3 {
                    let mut flight = output(&mut client);
                    honest &= !input.damage(&mut flight);
                    feed(&mut client, &server.receive(&*channel, &flight));
                }
                let harm = std::mem::take(&mut *channel.harm.lock().unwrap());
                honest &= !harm.any;
                let Some(server) = server.established() else {
                    assert!(!honest, "an honest handshake failed");
                    continue;
                };
                assert!(!harm.handshake, "a handshake completed with other keys");
                let talks = carries(&mut client, server) && carries(server, &mut client);
                assert!(!(talks && harm.application), "data passed under other keys");
                if honest {
                    assert!(talks);
                    assert_eq!(exported(&client), exported(server));
                    let resumed = server.handshake_kind() == Some(HandshakeKind::Resumed);
                    assert!(
                        resumed || round == 0 || !resumes,
                        "a good ticket was not taken"
                    );
                }
            }
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = input::scripts(150);
    for (mode, options) in (0..3).flat_map(|mode| [0, 1, 2, 4, 5].map(|options| (mode, options))) {
        for client in [[0, 0], [1, 0], [3, 0], [0, 3]] {
            seeds.push([&[0, mode, 0, options], &client[..], &[1]].concat());
            let hello = output(&mut connect(&client_config(&mut Input(&client)).0));
            seeds.push([&[RECORDS, mode, 0, options, 0], &hello[..]].concat());
        }
        seeds.push([&[HELLO, mode, 0, options, 0, 40, 16], &[0; 39][..]].concat());
        for kind in 2..13 {
            seeds.push(vec![
                0, mode, 0, options, 0, 0, 0, 8, kind, 1, 1, 0, 0, 1, 0, 1,
            ]);
        }
    }
    seeds
}

enum Server {
    Accepting(Box<Accepting>),
    Connected(Box<ServerConnection>),
    Failed,
}

impl Server {
    fn new(engine: &Engine, plain: bool) -> Self {
        match plain {
            true => Self::Connected(ServerConnection::new(engine.plain_config()).unwrap().into()),
            false => Self::Accepting(Accepting::new(engine).into()),
        }
    }

    /// Takes the client's next bytes, and returns the server's.
    fn receive(&mut self, channel: &dyn Channel, bytes: &[u8]) -> Vec<u8> {
        match std::mem::replace(self, Self::Failed) {
            Self::Accepting(mut accepting) => match accepting.receive(bytes) {
                Ok(Step::Read(retry)) => {
                    *self = Self::Accepting(accepting);
                    retry
                }
                Ok(Step::Ready) => {
                    *self = finish(*accepting, channel)
                        .map_or(Self::Failed, |real| Self::Connected(real.into()));
                    self.receive(channel, &[])
                }
                Err(failure) => failure.alert,
            },
            Self::Connected(mut connection) => {
                let alive = feed(&mut connection, bytes);
                let flight = output(&mut connection);
                if alive {
                    *self = Self::Connected(connection);
                }
                flight
            }
            Self::Failed => Vec::new(),
        }
    }

    fn established(&mut self) -> Option<&mut ServerConnection> {
        match self {
            Self::Connected(connection) if !connection.is_handshaking() => Some(connection),
            _ => None,
        }
    }
}

fn finish(mut accepting: Accepting, channel: &dyn Channel) -> Option<ServerConnection> {
    let reply = accepting
        .request()
        .ok()?
        .map(|request| channel.call(&request));
    accepting.finish(reply.transpose().ok()?, |_| {}).ok()
}

fn server_config(certificates: Certificates, client_auth: bool) -> ServerConfig {
    let builder = ServerConfig::builder_with_provider(HOOKED.clone());
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let verifier = match client_auth {
        true => WebPkiClientVerifier::builder_with_provider(ROOTS.clone(), HOOKED.clone())
            .build()
            .unwrap(),
        false => WebPkiClientVerifier::no_client_auth(),
    };
    let mut config = builder
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(certificates));
    config.alpn_protocols = vec![b"h2".to_vec()];
    config
}

/// The config, and whether it is for TLS 1.3.
fn client_config(input: &mut Input<'_>) -> (Arc<ClientConfig>, bool) {
    use NamedGroup::{X25519, X25519MLKEM768, secp256r1, secp384r1};

    let mut provider = CryptoProvider::clone(Backend::aws_lc_rs().provider());
    let first = *input.pick(&[X25519, X25519MLKEM768, secp256r1, secp384r1]);
    provider
        .kx_groups
        .sort_by_key(|group| group.name() != first);
    let choice = input.byte() % 4;
    let tls13 = choice < 3;
    provider.cipher_suites.rotate_left(choice.into());
    let key = PrivatePkcs8KeyDer::from(ED25519.pkcs8.clone()).into();
    let mut config = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_protocol_versions(&[if tls13 { &TLS13 } else { &TLS12 }])
        .unwrap()
        .with_root_certificates(ROOTS.clone())
        .with_client_auth_cert(vec![ED25519.leaf.clone().into()], key)
        .unwrap();
    config.alpn_protocols = vec![b"h2".to_vec()];
    (Arc::new(config), tls13)
}

fn connect(config: &Arc<ClientConfig>) -> ClientConnection {
    ClientConnection::new(config.clone(), "localhost".try_into().unwrap()).unwrap()
}

/// Returns whether the connection is still alive.
fn feed<Side>(connection: &mut ConnectionCommon<Side>, mut bytes: &[u8]) -> bool {
    while !bytes.is_empty() {
        let read = connection.read_tls(&mut bytes).is_ok_and(|len| len > 0);
        if !read || connection.process_new_packets().is_err() {
            return false;
        }
    }
    true
}

fn output<Side>(connection: &mut ConnectionCommon<Side>) -> Vec<u8> {
    let mut bytes = Vec::new();
    while connection.wants_write() {
        connection.write_tls(&mut bytes).unwrap();
    }
    bytes
}

/// Whether data gets from one end to the other.
fn carries<A, B>(from: &mut ConnectionCommon<A>, to: &mut ConnectionCommon<B>) -> bool {
    let mut read = [0; 4];
    from.writer().write_all(b"ping").is_ok()
        && feed(to, &output(from))
        && to.reader().read_exact(&mut read).is_ok()
        && read == *b"ping"
}

fn exported<Side>(connection: &ConnectionCommon<Side>) -> [u8; 16] {
    connection
        .export_keying_material([0; 16], b"fuzz", None)
        .unwrap()
}

/// It lacks P-384, so a client that starts with that gets a HelloRetryRequest.
static HOOKED: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    let mut base = CryptoProvider::clone(Backend::aws_lc_rs().provider());
    base.kx_groups
        .retain(|group| group.name() != NamedGroup::secp384r1);
    Arc::new(lurkt_rustls::provider(&base))
});

static ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add(AUTHORITY.der().clone()).unwrap();
    Arc::new(roots)
});

/// The choice of a client whose records the fuzzer writes in full.
const RECORDS: u8 = 1;
/// The choice of a well-formed ClientHello whose tickets and extensions the fuzzer writes.
const HELLO: u8 = 2;
