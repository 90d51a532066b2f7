//! The Service's clock and rustls's, when they jump.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use lurkt::{AcceptError, Mode, Service};
use lurkt_crypto::Backend;
use lurkt_host::call_alone;
use lurkt_proto::{
    Reply, Request,
    admin::{Admin, KeySource, Settings},
};
use lurkt_service::Caller;
use lurkt_testkit::TestHost;
use rustls::{HandshakeKind::*, pki_types::UnixTime, time_provider::TimeProvider};

use crate::{
    fake,
    meter::{Held, capped},
    support::*,
};

capped!(the_services_clock_may_jump: 4, rustlss_clock_may_jump_within_a_handshake: 8);

fn the_services_clock_may_jump() {
    for (way, stateless) in [
        (Way::Acceptor, false),
        (Way::Acceptor, true),
        (Way::Plain, false),
    ] {
        let (service, clock) = clocked(stateless);
        let server = way.server(&service);
        let round = || {
            for (then, kind) in [
                (NOW + LIFETIME - 1, Resumed),
                (NOW + LIFETIME, Full),
                (NOW + 50 * YEAR, Full),
                (NOW - 1000, Resumed),
                (0, Resumed),
            ] {
                let client = Client::new(Mode::Active);
                clock.store(NOW, SeqCst);
                assert_eq!(server.kind(&client), Full);
                clock.store(then, SeqCst);
                assert_eq!(server.kind(&client), kind, "{way:?} at {then}");
                assert_eq!(server.kind(&client), Resumed);
            }
            // Past 2106 nothing stored lasts, and a plain config needs that between its calls.
            clock.store(u64::MAX, SeqCst);
            let outcome = block_on(server.attempt(&Client::new(Mode::Active)));
            assert_eq!(outcome.is_ok(), way == Way::Acceptor);
        };
        round();
        let before = Held::now();
        (0..3).for_each(|_| round());
        before.assert_regained(1024);
    }
}

fn rustlss_clock_may_jump_within_a_handshake() {
    let service = start(TestHost::InProcess.builder().ticket_capacity(64));
    for (way, mode) in cases() {
        let with_clock = |times: &'static [u64]| {
            let mut config = config(&service);
            config.time_provider = Arc::new(Jumping(times, AtomicUsize::new(0)));
            way.serve(&service, config)
        };
        let server = with_clock(&[NOW / 1000, 0, u64::MAX, 1, NOW]);
        let client = Client::new(mode);
        assert_eq!(server.kind(&client), Full);
        for _ in 0..5 {
            assert_eq!(server.kind(&client), Resumed);
        }
        let (error, _) = with_clock(&[]).answer(&client.hello());
        assert!(
            matches!(
                error,
                AcceptError::Tls(rustls::Error::FailedToGetCurrentTime)
            ),
            "{error}"
        );
    }
}

/// Gives the next of these times, in seconds, whenever it is asked.
#[derive(Debug)]
struct Jumping(&'static [u64], AtomicUsize);

impl TimeProvider for Jumping {
    fn current_time(&self) -> Option<UnixTime> {
        let seconds = self.0.iter().cycle().nth(self.1.fetch_add(1, SeqCst))?;
        Some(UnixTime::since_unix_epoch(Duration::from_secs(*seconds)))
    }
}

/// A Service with an active key, and its clock in milliseconds.
fn clocked(stateless_tickets: bool) -> (Service, Arc<AtomicU64>) {
    let settings = Settings {
        ticket_capacity: 4096,
        ticket_lifetime: (LIFETIME / 1000) as u32,
        stateless_tickets,
    };
    let service = lurkt_service::Service::new(Backend::aws_lc_rs(), settings);
    let clock = Arc::new(AtomicU64::new(NOW));
    let now = clock.clone();
    let call = move |request: &Request<'_>| {
        call_alone(request, |input, output| {
            Ok(service.call(Caller::Local, now.load(SeqCst), input, output)?)
        })
    };
    let identity = identity(Mode::Active);
    let Ok(Reply::Key(key)) = call(&Request::Admin(Admin::AddKey {
        name: "site",
        mode: Mode::Active,
        tls12: false,
        source: KeySource::Pkcs8(&identity.pkcs8),
        chain: vec![identity.chain[0].to_vec()],
    })) else {
        panic!("the key was refused");
    };
    (fake::service(vec![key], call), clock)
}

const NOW: u64 = 1_800_000_000_000;
const LIFETIME: u64 = 60_000;
const YEAR: u64 = 365 * 24 * 60 * 60 * 1000;
