//! The limits of a member's end of a link, against a scripted Service and on a paused clock.

use std::pin::pin;

use lurkt_crypto::Backend;
use lurkt_host::queue::{MAX_BYTES, MAX_CALLS};
use lurkt_proto::{Answer, Buffer, KeyKind, Mode, frame, limits, link::Status};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig, crypto::CryptoProvider,
    pki_types::PrivatePkcs8KeyDer,
};
use tempfile::TempDir;
use tokio::{
    io::{AsyncWriteExt, DuplexStream},
    net::UnixListener,
    time::{Instant, sleep_until, timeout},
};
use tokio_rustls::{TlsAcceptor, TlsConnector, server::TlsStream};

use super::{
    calls::{CALL, Call},
    link::{CHALLENGES, EVIDENCE},
    *,
};
use crate::{
    attest::Claim,
    link::{Identity, Session, Socket, Stream},
};

#[test]
fn only_so_many_calls_and_bytes_wait() {
    let ticket = vec![0; limits::FRAME - 13];
    let call = |request| Call::new(request, TIMEOUT).unwrap().0;
    let (small, large) = (Request::Status, Request::Claim(&ticket));
    assert_eq!(call(&large).frame.len(), limits::FRAME);
    for (request, most) in [(&small, MAX_CALLS), (&large, MAX_BYTES / limits::FRAME)] {
        let mut calls = Calls::default();
        for _ in 0..most {
            calls.push(call(request)).unwrap();
        }
        assert_eq!(calls.push(call(&small)), Err(CallError::Busy));
        calls.pop().unwrap();
        assert_eq!(calls.push(call(request)), Ok(()));
    }
}

#[test]
fn a_runtimes_calls_wake_the_link_together_and_hold_up_no_others() {
    let shared = link().0.shared;
    shared.update(0, |route| {
        (route.links, route.keys) = (1, Some(Arc::default()))
    });
    let woken = || pin!(shared.wake[0].notified()).enable();
    let submit = |runtime| drop(shared.submit(&Request::Status, runtime));
    let runtime = || tokio::runtime::Builder::new_current_thread().build();
    let (idle, busy) = (runtime().unwrap(), runtime().unwrap());
    assert!(woken());

    submit(Some(idle.handle().clone()));
    for _ in 0..2 {
        (0..3).for_each(|_| submit(Some(busy.handle().clone())));
        assert_eq!(busy.metrics().num_alive_tasks(), 1);
        assert!(!woken());
        while busy.metrics().num_alive_tasks() > 0 {
            busy.block_on(tokio::task::yield_now());
        }
        assert!(woken());
    }
    submit(Some(idle.handle().clone()));
    submit(None);
    assert!(woken());
}

#[tokio::test(start_paused = true)]
async fn an_answer_frame_is_only_so_long() {
    for (over, error) in [(0, closed()), (1, CallError::BadReply)] {
        // It answers a call that has expired, so the body is not read.
        let mut bytes = Buffer::default();
        frame::write(&mut bytes, CALL, &vec![0u8; limits::ANSWER + over - 12]);
        assert_eq!(bytes.len(), limits::ANSWER + over);
        assert_eq!(hear(&link().0, &bytes).await, error);
    }
}

#[tokio::test(start_paused = true)]
async fn an_administrators_answer_is_only_so_long() {
    for (over, error) in [(0, None), (1, Some(CallError::BadReply))] {
        let names = Reply::Names(vec!["n".repeat(limits::ANSWER + over - 15)]);
        let mut bytes = Buffer::default();
        frame::write(&mut bytes, 1, &Answer::Ok(names));
        assert_eq!(bytes.len(), limits::ANSWER + over);
        let (near, mut far) = pair().await;
        far.write_all(&bytes).await.unwrap();
        far.flush().await.unwrap();
        let outcome = Session::over(near).call(&Request::Status).await;
        assert_eq!(outcome.err(), error);
    }
}

#[tokio::test(start_paused = true)]
async fn an_engine_lists_only_so_many_keys() {
    for (count, error, listed) in [
        (32_768, closed(), Some(32_768)),
        (32_769, CallError::BadReply, None),
    ] {
        let key = |number: usize| KeyInfo {
            name: number.to_string(),
            kind: KeyKind::P256,
            mode: Mode::Active,
            tls12: false,
            spki: Vec::new(),
            chain: Vec::new(),
        };
        let keys: Vec<_> = (0..count).map(key).collect();
        let pages = keys.chunks(4096).map(<[_]>::to_vec).chain([Vec::new()]);
        let mut bytes = Buffer::default();
        for reply in [status()].into_iter().chain(pages.map(Reply::Keys)) {
            frame::write(&mut bytes, 1, &Answer::Ok(reply));
        }
        let (link, _) = link();
        assert_eq!(hear(&link, &bytes).await, error);
        let keys = link.shared.state().routes[0].keys.clone();
        assert_eq!(keys.map(|keys| keys.len()), listed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_that_does_not_know_the_request_has_no_challenges() {
    for (refusal, error) in [
        (Refusal::MalformedRequest, closed()),
        (Refusal::Unauthorised, Refusal::Unauthorised.into()),
    ] {
        let mut bytes = Buffer::default();
        for reply in [status(), Reply::Keys(Vec::new())] {
            frame::write(&mut bytes, 1, &Answer::Ok(reply));
        }
        frame::write(&mut bytes, CHALLENGES, &Answer::Err(refusal));
        assert_eq!(hear(&link().0, &bytes).await, error);
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_that_does_not_know_the_request_has_no_evidence() {
    let mut bytes = Buffer::default();
    frame::write(
        &mut bytes,
        EVIDENCE,
        &Answer::Err(Refusal::MalformedRequest),
    );
    let (mut link, _) = link();
    assert_eq!(hear(&link, &bytes).await, closed());
    let policy = format!("test:{}", "00".repeat(32)).parse().unwrap();
    Arc::get_mut(&mut link.shared).unwrap().terms.verifier = Some(Verifier::new(policy));
    let error = hear(&link, &bytes).await;
    assert!(
        matches!(&error, CallError::Unattested(it) if it.claim() == Claim::Missing),
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_silent_service_is_given_up_at_the_first_tick_after_two_seconds() {
    let ((link, _), (near, _far)) = (link(), pair().await);
    let (error, _) = ends_after(Duration::from_millis(2250), link.serve(near)).await;
    assert_eq!(error, CallError::Timeout);
}

#[tokio::test(start_paused = true)]
async fn an_administrators_call_waits_150_seconds() {
    let (near, _far) = pair().await;
    let mut session = Session::over(near);
    let outcome = ends_after(Duration::from_secs(150), session.call(&Request::Status)).await;
    assert_eq!(outcome.err(), Some(CallError::Timeout));
}

#[tokio::test(start_paused = true)]
async fn connecting_takes_an_engine_three_seconds_and_an_administrator_five() {
    let folder = TempDir::new().unwrap();
    let _never_accepts = UnixListener::bind(folder.path().join("link")).unwrap();
    let credential = credential(&folder);
    let outcome = ends_after(Duration::from_secs(5), Session::open(&credential)).await;
    let cause = format!("{}: no answer", credential.addresses[0]);
    assert_eq!(outcome.err(), Some(CallError::Unavailable(cause)));

    let failure = assert_attempts_end_at(credential, &[3000]).await;
    assert_eq!(failure, Some(CallError::Timeout));
}

#[tokio::test(start_paused = true)]
async fn pauses_between_attempts_double_up_to_a_second() {
    let folder = TempDir::new().unwrap();
    let times = [0, 100, 300, 700, 1500, 2500, 3500];
    let failure = assert_attempts_end_at(credential(&folder), &times).await;
    assert!(matches!(failure, Some(CallError::Unavailable(_))));
}

/// Keeps a link until the last of `times`, in milliseconds, and returns why it is down.
async fn assert_attempts_end_at(credential: Credential, times: &[u64]) -> Option<CallError> {
    let (link, changes) = link();
    let (shared, start) = (link.shared.clone(), Instant::now());
    let connector = Connector::new(credential.service, &credential.identity);
    tokio::spawn(link.keep(credential.addresses[0].clone(), connector));
    for &time in times {
        let end = start + Duration::from_millis(time);
        if time > 0 {
            sleep_until(end - MARGIN).await;
            assert!(changes.try_recv().is_err(), "before {time} ms");
        }
        sleep_until(end + MARGIN).await;
        assert!(changes.try_recv().is_ok(), "after {time} ms");
    }
    shared.state().routes[0].failure.clone()
}

async fn ends_after<T>(limit: Duration, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    assert!(timeout(limit - MARGIN, &mut work).await.is_err(), "early");
    timeout(2 * MARGIN, work).await.expect("late")
}

/// Why a link ends whose Service sends `bytes` and closes it.
async fn hear(link: &Link, bytes: &[u8]) -> CallError {
    let (near, mut far) = pair().await;
    far.write_all(bytes).await.unwrap();
    far.shutdown().await.unwrap();
    link.serve(near).await.0
}

fn status() -> Reply {
    Reply::Status(Status {
        tenant: "default".into(),
        name: "edge".into(),
        admin: false,
        generation: 0,
        protection: String::new(),
    })
}

fn closed() -> CallError {
    CallError::Unavailable("it closed the link".into())
}

/// The only link of the only route, and word of each change to that route.
fn link() -> (Link, mpsc::Receiver<()>) {
    let (changed, changes) = mpsc::sync_channel(1);
    let shared = Arc::new(Shared {
        state: Mutex::new(State {
            calls: Calls::default(),
            gathering: None,
            routes: vec![Route::new(Address::Unix("unused".into()))],
        }),
        wake: vec![Notify::new()],
        keys: ArcSwap::default(),
        changed,
        terms: Default::default(),
    });
    let link = Link {
        shared,
        route: 0,
        lists_keys: true,
    };
    (link, changes)
}

fn credential(folder: &TempDir) -> Credential {
    let identity = Identity::generate().unwrap();
    Credential {
        addresses: vec![Address::Unix(folder.path().join("link"))],
        service: identity.public(),
        identity,
    }
}

/// Both ends of a TLS connection in memory, with room for all that a test writes.
async fn pair() -> (Stream, TlsStream<DuplexStream>) {
    let provider = Arc::new(CryptoProvider::clone(Backend::aws_lc_rs().provider()));
    let site = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(site.signing_key.serialize_der());
    let server = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![site.cert.der().clone()], key.into())
        .unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(site.cert.der().clone()).unwrap();
    let client = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let (near, far) = tokio::io::duplex(2 * limits::ANSWER);
    let near: Box<dyn Socket> = Box::new(near);
    tokio::try_join!(
        TlsConnector::from(Arc::new(client)).connect("localhost".try_into().unwrap(), near),
        TlsAcceptor::from(Arc::new(server)).accept(far),
    )
    .unwrap()
}

const MARGIN: Duration = Duration::from_millis(10);
