//! Evidence that is bound to its connection, but is not what the client expects.

use std::{sync::Arc, time::Duration};

use lurkt::{
    Mode,
    attest::{Claim, Expectation, Kind, TestRoot},
};
use lurkt_testkit::{TestHost, on_every_host};

use crate::{rig::*, support::*};

on_every_host!(
    a_wrong_measurement_is_refused_and_named,
    test_evidence_meets_no_policy_for_hardware,
);

fn a_wrong_measurement_is_refused_and_named(host: TestHost) {
    let server = acceptor(&attested(host));
    let client = connector(only(expectation(Kind::Test, &[2; 32])));
    for _ in 0..2 {
        assert_eq!(refused(visit(&client, &server)), Claim::Measurement);
    }
    let error = visit(&client, &server).unwrap_err().to_string();
    let detail = format!("expected {}, found {}", "02".repeat(32), "01".repeat(32));
    assert!(error.ends_with(&detail), "{error}");
    visit(&connector(good()), &server).unwrap();
}

fn test_evidence_meets_no_policy_for_hardware(host: TestHost) {
    let server = acceptor(&attested(host));
    for kind in Kind::ALL {
        let policy = format!("{kind}:{}", "01".repeat(kind.digest_len()));
        let result = visit(&connector(policy.parse().unwrap()), &server);
        match kind {
            Kind::Test => drop(result.unwrap()),
            _ => assert_eq!(refused(result), Claim::Kind),
        }
    }
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[ignore = "needs the rig that enclave/check builds"]
fn a_simulated_enclave_is_not_sgx() {
    let service = start(TestHost::Enclave.builder());
    service
        .attest(Arc::new(lurkt::attest::SimulatedEnclave))
        .unwrap();
    let server = acceptor(&service);
    let evidence = block_on(fetch(&server)).presentation.unwrap().evidence;
    let claims = evidence.unwrap().verify(0).unwrap();
    let client = |kind| connector(only(expectation(kind, &claims.measured().measurement)));
    assert_eq!(refused(visit(&client(Kind::Sgx), &server)), Claim::Kind);
    visit(&client(Kind::Test), &server).unwrap();
}

#[test]
fn test_evidence_under_the_name_of_hardware_does_not_verify() {
    let config = stock(&identity(Mode::Active));
    for kind in Kind::ALL {
        let mut forger = Forger::new();
        forger.evidence.quote.kind = kind;
        let client = connector(only(expectation(kind, &vec![1; kind.digest_len()])));
        let result = visit_impostor(&client, &config, async |it| encode(forger.present(it)));
        match kind {
            Kind::Test => drop(result.unwrap()),
            _ => assert!(matches!(
                refused(result),
                Claim::Malformed | Claim::Unsupported
            )),
        }
    }
}

#[test]
fn evidence_must_be_neither_old_nor_from_the_future() {
    let (config, client) = (stock(&identity(Mode::Active)), connector(good()));
    let aged = |age| {
        let forger = Forger::aged(age);
        visit_impostor(&client, &config, async |it| encode(forger.present(it)))
    };
    for (within, beyond) in [(3500, 3700), (-200, -400)] {
        aged(within).unwrap();
        assert_eq!(refused(aged(beyond)), Claim::Age);
    }
}

#[test]
fn evidence_that_a_client_has_accepted_still_grows_old() {
    let brief = Expectation {
        max_age: 5,
        ..expectation(Kind::Test, &GOOD)
    };
    let service = start(TestHost::InProcess.builder());
    let (server, client) = (acceptor(&service), connector(only(brief)));
    service.attest(Arc::new(TestRoot(GOOD))).unwrap();
    visit(&client, &server).unwrap();
    let error = eventually(|| visit(&client, &server).err());
    assert_eq!(refused(Err::<(), _>(error)), Claim::Age);
    visit(&connector(good()), &server).unwrap();
}

#[test]
fn a_ticket_does_not_carry_evidence_over() {
    let service = start(TestHost::InProcess.builder());
    let endorse = |measurement| {
        let (root, interval) = (TestRoot(measurement), Duration::ZERO);
        lurkt::attest::endorse(&**service.host(), &root, interval).unwrap();
    };
    let (server, client) = (acceptor(&service), connector(good()));
    endorse(GOOD);
    let error = eventually(|| {
        let result = visit(&client, &server);
        endorse([2; 32]);
        result.err()
    });
    assert_eq!(refused(Err::<(), _>(error)), Claim::Measurement);
}
