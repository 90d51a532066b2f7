//! Servers that read the ClientHello before they choose an acceptor.

use lurkt::{AcceptError, Acceptor, Greeting, Mode, Service, TlsStream};
use lurkt_testkit::{Counted, TestHost, on_every_host};
use rustls::{AlertDescription, HandshakeKind::*};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    hello::{picky, retrying},
    support::*,
};

on_every_host!(a_ping_is_one_call);

fn a_ping_is_one_call(host: TestHost) {
    let (service, calls) = Counted::wrap(&start(host.builder()));
    block_on(service.ping()).unwrap();
    assert_eq!(calls.take(), 1);
}

#[test]
fn a_hello_may_be_split_retried_and_resumed() {
    let service = start(TestHost::InProcess.builder());
    let picky = picky(&service);
    for mode in MODES {
        for (segment, record) in [(ROOMY, None), (1, None), (7, Some(32))] {
            for (service, client, first) in [
                (&service, Client::new(mode), Full),
                (&picky, retrying(mode), FullWithHelloRetryRequest),
            ] {
                let acceptor = service.acceptor(config(service)).unwrap();
                let client = client.edit(|config| config.max_fragment_size = record);
                let key = service.certified_key(&mode.to_string()).unwrap();
                for kind in [first, Resumed] {
                    let (near, far) = pipe(segment);
                    let accept = async {
                        let greeting = Greeting::read(far).await?;
                        assert_eq!(greeting.server_name(), Some(&*site(mode)));
                        let (stream, certified) = acceptor.accept_greeting(greeting).await?;
                        assert_eq!(certified.cert, key.cert);
                        Ok(stream)
                    };
                    let pair = block_on(meet(client.connect(near), accept));
                    assert_eq!(pair.unwrap().kind(), kind);
                }
            }
        }
    }
}

#[test]
fn the_name_is_in_lower_case_or_absent() {
    for (name, expected) in [("MiXed.Test", Some("mixed.test")), ("127.0.0.1", None)] {
        let (greeting, _) = greet(&Client::new(Mode::Active).to(name).hello());
        assert_eq!(greeting.unwrap().server_name(), expected);
    }
}

#[test]
fn the_name_is_the_one_that_rustls_reads() {
    let hello = Client::new(Mode::Active).to("abcdefg").hello();
    let at = hello.windows(7).position(|it| it == b"abcdefg").unwrap();
    let (mut random, mut names) = (fastrand::Rng::with_seed(2), 0);
    for _ in 0..2000 {
        let mut bytes = hello.clone();
        let letters = random
            .choice([&b"aZ1.-_"[..], b"1.", b"a.:*\0\xe9"])
            .unwrap();
        bytes[at..at + 7].fill_with(|| *random.choice(letters).unwrap());
        let mut parser = rustls::server::Acceptor::default();
        parser.read_tls(&mut &bytes[..]).unwrap();
        let accepted = parser.accept().ok().flatten();
        let bare = |name: &str| name.trim_end_matches('.').to_owned();
        let expected = accepted.map(|it| it.client_hello().server_name().map(bare));
        let greeting = greet(&bytes).0.ok();
        assert_eq!(
            greeting.map(|it| it.server_name().map(str::to_owned)),
            expected
        );
        names += usize::from(expected.flatten().is_some());
    }
    assert!(names > 100);
}

#[test]
fn a_refused_client_is_told_that_the_name_is_unknown() {
    let (near, far) = pipe(ROOMY);
    let refuse = async { Err(Greeting::read(far).await?.refuse().await) };
    let refused = block_on(meet(Client::new(Mode::Active).connect(near), refuse)).unwrap_err();
    assert_eq!(refused.alert(), Some(AlertDescription::UnrecognisedName));
    assert!(matches!(refused.server, AcceptError::UnknownName));
}

#[test]
fn what_is_no_hello_is_an_error() {
    let hello = Client::new(Mode::Active).hello();
    for len in [0, 1, 5, hello.len() - 1] {
        assert!(matches!(greet(&hello[..len]).0, Err(AcceptError::Io(_))));
    }
    let (greeting, mut near) = greet(b"GET / HTTP/1.1\r\n\r\n");
    assert!(matches!(greeting, Err(AcceptError::Tls(_))));
    assert_eq!(block_on(near.read_u8()).unwrap(), 21, "an alert");

    // A message of 65,535 bytes that comes one byte to a record.
    let bytes = [1, 0, 255, 255].into_iter().chain([0; 60_000]);
    let endless: Vec<_> = bytes.flat_map(|byte| [22, 3, 1, 0, 1, byte]).collect();
    assert!(matches!(greet(&endless).0, Err(AcceptError::TooMuchData)));
}

#[test]
fn a_damaged_hello_gets_no_stream_and_no_panic() {
    let service = start(TestHost::InProcess.builder());
    let acceptor = service.acceptor(config(&service)).unwrap();
    let (hello, mut random) = (
        Client::new(Mode::Active).hello(),
        fastrand::Rng::with_seed(1),
    );
    let mut greeted = 0;
    for _ in 0..300 {
        let mut bytes = hello.clone();
        bytes[random.usize(..hello.len().min(300))] = random.u8(..);
        bytes.extend((0..random.usize(..2) * 40).map(|_| random.u8(..)));
        if let (Ok(greeting), _near) = greet(&bytes) {
            greeted += 1;
            assert!(block_on(acceptor.accept_greeting(greeting)).is_err());
        }
    }
    assert!((1..300).contains(&greeted));
}

#[tokio::test(start_paused = true)]
async fn a_silent_client_misses_the_deadline() {
    let (_near, far) = pipe(ROOMY);
    assert!(matches!(
        Greeting::read(far).await,
        Err(AcceptError::Timeout)
    ));
}

#[test]
fn a_resolver_for_one_key_gives_no_other() {
    let (service, client) = (
        start(TestHost::InProcess.builder()),
        Client::new(Mode::Active),
    );
    let attempt = |key: &str| {
        let (acceptor, (near, far)) = (only(&service, key), pipe(ROOMY));
        block_on(meet(client.connect(near), accept(&acceptor, far)))
    };
    let wrong = attempt("passive").unwrap_err().client;
    assert!(wrong.to_string().contains("passive.test"), "{wrong}");
    assert!(attempt("absent").unwrap_err().alert().is_some());
    attempt("active").unwrap();
}

fn only(service: &Service, key: &str) -> Acceptor {
    let mut config = config(service);
    config.cert_resolver = service.resolver_for(key);
    service.acceptor(config).unwrap()
}

async fn accept(acceptor: &Acceptor, io: Pipe) -> Result<TlsStream<Pipe>, AcceptError> {
    Ok(acceptor.accept_greeting(Greeting::read(io).await?).await?.0)
}

/// What comes of a client that sends `bytes` and nothing more, and that client's end.
fn greet(bytes: &[u8]) -> (Result<Greeting<Pipe>, AcceptError>, Pipe) {
    block_on(async {
        let (mut near, far) = pipe(ROOMY);
        near.write_all(bytes).await.unwrap();
        near.shutdown().await.unwrap();
        (Greeting::read(far).await, near)
    })
}
