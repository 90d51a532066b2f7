//! Sizes just under and just over their limits, each under a cap on the heap.

use std::{fs, io::ErrorKind, time::Duration};

use lurkt::{AcceptError, Builder, CallError, Error, Key, KeyKind, Mode, Refusal};
use lurkt_crypto::Backend;
use lurkt_host::queue::{MAX_BYTES, Queue};
use lurkt_proto::{
    Buffer, Group, Request,
    admin::{Admin, KeySource, Settings},
    frame,
    hello::extension::{EARLY_DATA, KEY_SHARE, SUPPORTED_GROUPS},
    limits,
};
use lurkt_rustls::Accepting;
use lurkt_service::Caller;
use lurkt_testkit::{
    TestHost,
    forge::{ClientHello, codes, vector},
};
use rustls::AlertDescription::UnexpectedMessage;

use crate::{meter::capped, support::*};

capped!(
    a_client_hello: 3,
    all_that_a_client_sends_before_the_call: 3,
    tickets_of_a_handshake: 2,
    a_ticket_with_its_session: 2,
    frames_and_batches: 4,
    a_frame_to_the_isolated_host: 4,
    a_queue_of_large_calls: 96,
    names_and_chains: 2,
    files: 16,
    ticket_settings: 2,
);

fn a_client_hello() {
    let service = start(small());
    // rustls counts the records' headers too.
    for (len, served) in [(65_535 - 4 * 5, true), (65_536 + 4, false)] {
        let wire = records(&padded(client(), len));
        let stock = Server::stock(local_key_config(Mode::Active));
        for server in [
            stock,
            Way::Acceptor.server(&service),
            Way::Plain.server(&service),
        ] {
            assert_eq!(is_served(&server, &wire), served, "{len}");
        }
    }
}

fn all_that_a_client_sends_before_the_call() {
    let server = Way::Acceptor.server(&start(small()));
    let first = client()
        .with(KEY_SHARE, vec![0, 0])
        .with(EARLY_DATA, vec![]);
    let early_data = [23, 3, 3, 0, 1, 0].repeat(8000);
    let before = [records(&padded(first, 60_000)), early_data].concat();
    let wire = |total: usize| {
        let second = padded(client(), total - before.len() - 4 * 5);
        let wire = [&before[..], &records(&second)].concat();
        assert_eq!(wire.len(), total);
        wire
    };
    assert!(is_served(&server, &wire(Accepting::MAX_RECEIVED)));
    let (error, answer) = server.answer(&wire(Accepting::MAX_RECEIVED + 1));
    assert!(matches!(error, AcceptError::TooMuchData), "{error}");
    assert!(answer.ends_with(&alert(UnexpectedMessage)));
}

fn tickets_of_a_handshake() {
    let service = start(small());
    for way in ways() {
        for (asked, sent) in [(7, 7), (8, 8), (9, 8)] {
            let mut config = config(&service);
            config.send_tls13_tickets = asked;
            let pair = way
                .serve(&service, config)
                .connect(&Client::new(Mode::Active));
            assert_eq!(pair.client().tls13_tickets_received(), sent);
        }
    }
}

fn a_ticket_with_its_session() {
    let service = start(small());
    for way in ways() {
        // The rest of the ticket takes between 128 and 192 bytes.
        for (data, tickets) in [(16_384 - 192, 2), (16_384 - 128, 0)] {
            let (server, (near, far)) = (way.server(&service), pipe(ROOMY));
            let accept = server.accept_with(far, |connection| {
                connection.set_resumption_data(&vec![1; data])
            });
            let pair = block_on(meet(Client::new(Mode::Active).connect(near), accept)).unwrap();
            assert_eq!(pair.client().tls13_tickets_received(), tickets);
        }
    }
}

fn frames_and_batches() {
    let service = bare();
    let send = |input: &[u8]| service.call(Caller::Local, 0, input, &mut Buffer::default());
    for (over, outcome) in [(0, Ok(())), (1, Err(Refusal::TooLarge))] {
        assert_eq!(send(&frame_of(limits::FRAME + over)), outcome);
        let quarter = limits::BATCH_BYTES / 4;
        assert_eq!(
            send(&[frame_of(quarter).repeat(3), frame_of(quarter + over)].concat()),
            outcome
        );
        assert_eq!(
            send(&framed(&Request::Status).repeat(limits::BATCH_REQUESTS + over)),
            outcome
        );
    }
    assert_eq!(send(&[0xff; 16]), Err(Refusal::TooLarge));
}

fn a_frame_to_the_isolated_host() {
    let service = start(TestHost::Isolated.builder());
    for (over, error) in [(1, Some(CallError::Refused(Refusal::TooLarge))), (0, None)] {
        let request = Request::Claim(&vec![0; limits::FRAME - CLAIM + over]);
        assert_eq!(service.host().call(&request).err(), error);
        assert_eq!(
            block_on(async { service.host().submit(&request).await }).err(),
            error
        );
    }
}

fn a_queue_of_large_calls() {
    let mut queue = Queue::default();
    let request = Request::Claim(&vec![0; limits::FRAME - CLAIM]);
    for _ in 0..MAX_BYTES / limits::FRAME {
        queue.push(&request).unwrap();
    }
    assert_eq!(queue.push(&Request::Status).err(), Some(CallError::Busy));
}

fn names_and_chains() {
    let (service, identity) = (bare(), identity(Mode::Active));
    let add = |name: &str, padding: usize| {
        let request = Request::Admin(Admin::AddKey {
            name,
            mode: Mode::Active,
            tls12: false,
            source: KeySource::Pkcs8(&identity.pkcs8),
            chain: vec![identity.chain[0].to_vec(), vec![0; padding]],
        });
        let call =
            |input: &[u8], output: &mut _| Ok(service.call(Caller::Local, 0, input, output)?);
        lurkt_host::call_alone(&request, call).err()
    };
    // Each certificate also takes five bytes of framing.
    let room = limits::CHAIN - identity.chain[0].len() - 2 * 5;
    assert_eq!(add(&"n".repeat(limits::NAME), room), None);
    assert_eq!(
        add(&"n".repeat(limits::NAME + 1), 1),
        Some(Refusal::BadName.into())
    );
    assert_eq!(add("n", room + 1), Some(Refusal::TooLarge.into()));
}

fn files() {
    let identity = identity(Mode::Active);
    let (pem, path) = (
        fs::read(&identity.key_path).unwrap(),
        identity.key_path.with_extension("big"),
    );
    let is_too_large = |key: Key| match small().key(key).start() {
        Ok(_) => None,
        Err(error) => Some(error.to_string().contains("is over")),
    };
    for over in [0, 1] {
        let mut file = pem.clone();
        file.resize((2 << 20) + over, b' ');
        fs::write(&path, file).unwrap();
        assert_eq!(
            is_too_large(Key::files(&identity.cert_path, &path)),
            (over > 0).then_some(true)
        );
        // No host but an enclave opens a sealed key, so one within the limit fails for that reason.
        fs::write(&path, vec![0; (64 << 10) + over]).unwrap();
        assert_eq!(is_too_large(identity.key().sealed(&path)), Some(over > 0));
    }
    assert_eq!(
        is_too_large(Key::files(&identity.cert_path, "/dev/zero")),
        Some(true)
    );
    assert_eq!(is_too_large(identity.key().sealed("/dev/zero")), Some(true));
}

fn ticket_settings() {
    let builder = || small().key(Key::generate(KeyKind::P256, ["a.test"]));
    let too_many = builder().ticket_capacity((1 << 26) + 1).start();
    assert!(matches!(too_many, Err(Error::TicketCapacity(_))));
    let week = u64::from(limits::TICKET_LIFETIME);
    for (seconds, allowed) in [(0, false), (1, true), (week, true), (week + 1, false)] {
        let started = builder()
            .ticket_lifetime(Duration::from_secs(seconds))
            .start();
        assert_eq!(started.is_ok(), allowed);
    }
}

fn small() -> Builder {
    TestHost::InProcess.builder().ticket_capacity(64)
}

fn bare() -> lurkt_service::Service {
    let settings = Settings {
        ticket_capacity: 0,
        ..Settings::default()
    };
    lurkt_service::Service::new(Backend::aws_lc_rs(), settings)
}

fn client() -> ClientHello {
    let groups = codes(2, [Group::X25519.code()]);
    ClientHello::default().with(SUPPORTED_GROUPS, groups)
}

/// The message, padded to `len` bytes.
fn padded(hello: ClientHello, len: usize) -> Vec<u8> {
    let padding = vec![0; len - hello.encode().len() - 4];
    hello.with(21, padding).encode()
}

fn records(message: &[u8]) -> Vec<u8> {
    let record = |part| [vec![22, 3, 3], vector(2, part)].concat();
    message.chunks(1 << 14).flat_map(record).collect()
}

/// Whether the server sends its flight and then waits for more.
fn is_served(server: &Server, wire: &[u8]) -> bool {
    let (error, answer) = server.answer(wire);
    answer.len() > 500
        && matches!(error, AcceptError::Io(io) if io.kind() == ErrorKind::UnexpectedEof)
}

fn framed(request: &Request<'_>) -> Vec<u8> {
    let mut bytes = Buffer::default();
    frame::write(&mut bytes, 0, request);
    bytes.to_vec()
}

fn frame_of(len: usize) -> Vec<u8> {
    let frame = framed(&Request::Claim(&vec![0; len - CLAIM]));
    assert_eq!(frame.len(), len);
    frame
}

/// What a frame adds to a claim of over 16 KiB.
const CLAIM: usize = 13;
