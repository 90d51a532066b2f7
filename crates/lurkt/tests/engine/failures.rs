//! A Service that fails, and clients that stall or send nonsense.

use std::{
    io::ErrorKind,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicIsize, Ordering},
    },
    task::Poll,
    time::Duration,
};

use lurkt::{AcceptError, CallError, KeyInfo, Mode, Protection, Refusal, Service};
use lurkt_host::{Host, Pending};
use lurkt_proto::{Reply, Request};
use lurkt_testkit::{Counted, TestHost, on_every_host};
use rustls::{AlertDescription, HandshakeKind::*, NamedGroup};
use tokio::io::AsyncWriteExt;

use crate::{
    calls,
    hello::{picky, retrying},
    support::*,
};

on_every_host!(
    a_failed_call_is_an_internal_error,
    a_plain_config_reports_a_failed_call,
    a_plain_resumption_does_not_outlive_a_failed_call,
    an_invalid_share_is_an_illegal_parameter,
    nonsense_never_reaches_the_service,
    a_message_behind_the_hello_is_unexpected,
    an_endless_hello_is_cut_off,
);

fn a_failed_call_is_an_internal_error(host: TestHost) {
    let service = start(host.builder());
    for error in [
        CallError::Busy,
        CallError::Timeout,
        CallError::Unavailable("gone".into()),
        CallError::BadReply,
        Refusal::UnknownKey.into(),
    ] {
        let (service, faulty) = Faulty::wrap(&service, error.clone());
        for mode in MODES {
            for (service, client) in [
                (&service, Client::new(mode)),
                (&picky(&service), retrying(mode)),
            ] {
                let server = Way::Acceptor.server(service);
                faulty.fail_call(0);
                let refused = server.refuse(&client);
                assert_eq!(refused.alert(), Some(AlertDescription::InternalError));
                assert!(matches!(refused.server, AcceptError::Service(cause) if cause == error));
                server.connect(&client);
            }
        }
    }
}

fn a_plain_config_reports_a_failed_call(host: TestHost) {
    let (service, faulty) = Faulty::wrap(&start(host.builder()), CallError::Busy);
    let server = Way::Plain.server(&service);
    for mode in MODES {
        for call in 0..calls::expected(Way::Plain, mode)[0] {
            faulty.fail_call(call);
            let refused = server.refuse(&Client::new(mode));
            assert!(
                matches!(refused.cause(), AcceptError::Service(CallError::Busy)),
                "{refused:?}"
            );
            assert_eq!(server.kind(&Client::new(mode)), Full);
        }
    }
}

fn a_plain_resumption_does_not_outlive_a_failed_call(host: TestHost) {
    let (service, faulty) = Faulty::wrap(&start(host.builder()), CallError::Busy);
    let (server, client) = (Way::Plain.server(&service), Client::new(Mode::Active));
    server.connect(&client);
    // Without the first call, the ticket is merely unknown.
    faulty.fail_call(0);
    assert_eq!(server.kind(&client), Full);
    for call in 1..4 {
        faulty.fail_call(call);
        server.refuse(&client);
        assert_eq!(server.kind(&client), Resumed);
    }
}

fn an_invalid_share_is_an_illegal_parameter(host: TestHost) {
    let service = start(host.builder());
    for (way, mode) in cases() {
        let mut hello = Client::on(mode, with_groups(&[NamedGroup::X25519])).hello();
        let header = [0, 51, 0, 38, 0, 36, 0, 29, 0, 32];
        let share = hello.windows(10).position(|bytes| bytes == header).unwrap() + 10;
        // A point of low order (RFC 8446, 7.4.2).
        hello[share..share + 32].fill(0);
        let (_, answer) = way.server(&service).answer(&hello);
        assert_eq!(answer, alert(AlertDescription::IllegalParameter));
    }
}

fn nonsense_never_reaches_the_service(host: TestHost) {
    let (service, calls) = Counted::wrap(&start(host.builder()));
    let hello = Client::new(Mode::Active).hello();
    for way in ways() {
        let server = way.server(&service);
        let (error, answer) = server.answer(b"GET / HTTP/1.1\r\n\r\n");
        assert!(matches!(error, AcceptError::Tls(_)), "{error}");
        assert_eq!(answer, alert(AlertDescription::DecodeError));
        for len in [0, 3, hello.len() - 1] {
            let (error, answer) = server.answer(&hello[..len]);
            assert!(matches!(error, AcceptError::Io(io) if io.kind() == ErrorKind::UnexpectedEof));
            assert_eq!(answer, b"");
        }
    }
    assert_eq!(calls.take(), 0);
}

/// A message must not span a change of keys (RFC 8446, 5.1).
fn a_message_behind_the_hello_is_unexpected(host: TestHost) {
    let service = start(host.builder());
    for (way, mode) in cases() {
        let mut hello = Client::new(mode).hello();
        hello.extend([20, 0]);
        let len = u16::try_from(hello.len() - 5).unwrap();
        hello[3..5].copy_from_slice(&len.to_be_bytes());
        let (_, answer) = way.server(&service).answer(&hello);
        assert_eq!(answer, alert(AlertDescription::UnexpectedMessage));
    }
}

fn an_endless_hello_is_cut_off(host: TestHost) {
    let server = Way::Acceptor.server(&start(host.builder()));
    // A ClientHello of the largest size, in records of one byte.
    let mut bytes = vec![22, 3, 1, 0, 4, 1, 0, 0xff, 0xff];
    bytes.extend([22, 3, 1, 0, 1, 0].repeat(0xfffe));
    let (error, answer) = server.answer(&bytes);
    assert!(matches!(error, AcceptError::TooMuchData), "{error}");
    assert_eq!(answer, alert(AlertDescription::UnexpectedMessage));
}

/// A paused clock would also expire the calls to a Service in another process.
#[tokio::test(start_paused = true)]
async fn a_client_that_stalls_misses_the_deadline() {
    let service = start(TestHost::InProcess.builder());
    let default = service.acceptor(config(&service)).unwrap();
    let short = default.clone().with_deadline(Duration::from_secs(2));
    let hello = Client::new(Mode::Active).hello();
    for (acceptor, seconds) in [(default, 10), (short, 2)] {
        for sent in [0, 100, hello.len()] {
            let (mut near, far) = pipe(ROOMY);
            let mut accept = pin!(acceptor.accept(far));
            assert!(poll_once(accept.as_mut()).is_pending());
            tokio::time::advance(Duration::from_secs(seconds - 1)).await;
            // Progress does not move the deadline.
            near.write_all(&hello[..sent]).await.unwrap();
            assert!(poll_once(accept.as_mut()).is_pending());
            tokio::time::advance(Duration::from_millis(1002)).await;
            assert!(matches!(
                poll_once(accept),
                Poll::Ready(Err(AcceptError::Timeout))
            ));
        }
    }
}

/// A host that fails one chosen call.
struct Faulty {
    inner: Arc<dyn Host>,
    error: CallError,
    countdown: AtomicIsize,
}

impl Faulty {
    fn wrap(service: &Service, error: CallError) -> (Service, Arc<Self>) {
        let faulty = Arc::new(Self {
            inner: service.host().clone(),
            error,
            countdown: AtomicIsize::new(-1),
        });
        (Service::on(faulty.clone()), faulty)
    }

    /// Fails the call that comes after `index` others.
    fn fail_call(&self, index: usize) {
        self.countdown.store(index as isize, Ordering::SeqCst);
    }
}

impl Host for Faulty {
    fn protection(&self) -> Protection {
        self.inner.protection()
    }

    fn keys(&self) -> Arc<Vec<KeyInfo>> {
        self.inner.keys()
    }

    fn submit(&self, request: &Request<'_>) -> Pending {
        self.call(request).into()
    }

    fn call(&self, request: &Request<'_>) -> Result<Reply, CallError> {
        match self.countdown.fetch_sub(1, Ordering::SeqCst) {
            0 => Err(self.error.clone()),
            _ => self.inner.call(request),
        }
    }
}
