//! Clients that attest.

use std::sync::Arc;

use lurkt::{
    AcceptError, Acceptor, Mode,
    attest::{Attester, AttestingConnector, Claim, TestRoot, Verified, Verifier},
};
use lurkt_evidence::{Presentation, Role};
use lurkt_testkit::{TestHost, on_every_host};
use rustls::{ClientConnection, HandshakeKind::*, pki_types::ServerName};
use tokio::io::AsyncWriteExt;

use crate::{rig::*, support::*};

on_every_host!(
    both_ends_attest_on_full_and_resumed_connections,
    reflected_and_replayed_evidence_is_refused,
);

fn both_ends_attest_on_full_and_resumed_connections(host: TestHost) {
    let server = acceptor(&attested(host));
    let client = connector(good()).attest(attester(GOOD));
    for kind in [Full, Resumed] {
        let verified = demand(&server, async |io| {
            let (mut stream, _) = client.connect(name(), io).await.unwrap();
            ask(&mut stream).await.unwrap();
            assert_eq!(stream.get_ref().1.handshake_kind(), Some(kind));
        });
        assert_eq!(verified.unwrap().claims().measured().measurement, GOOD);
    }
    // It sends nothing to a server that does not ask.
    visit(&client, &server).unwrap();
}

/// The server's policy would take the Service's own measurement.
fn reflected_and_replayed_evidence_is_refused(host: TestHost) {
    let (server, forger) = (acceptor(&attested(host)), Forger::new());
    let answering = |answer: &mut dyn FnMut(Presentation, &ClientConnection) -> Presentation| {
        demand(&server, async |io| {
            let mut stream = asker().connect(io).await.unwrap();
            let theirs = read(&mut stream).await;
            assert!(theirs.asks);
            let ours = answer(theirs.presentation.unwrap(), stream.get_ref().1);
            stream.write_all(&encode(ours)).await.unwrap();
            let _ = ask(&mut stream).await;
        })
    };
    let mut recorded = None;
    let honest = answering(&mut |_, connection| {
        let binding = exporter(connection, Role::Client);
        recorded.insert(forger.sign(Role::Client, &binding)).clone()
    });
    honest.unwrap();
    assert_eq!(claim(answering(&mut |theirs, _| theirs)), Claim::Binding);
    assert_eq!(
        claim(answering(&mut |_, _| recorded.take().unwrap())),
        Claim::Binding
    );
}

#[test]
fn a_client_can_attest_to_a_service_that_does_not() {
    let server = acceptor(&start(TestHost::InProcess.builder()));
    let claiming = |measurement| {
        let client = AttestingConnector::new(client_config(), attester(measurement));
        demand(&server, async |io| {
            let _ = ask(&mut client.connect(name(), io).await.unwrap()).await;
        })
    };
    claiming(GOOD).unwrap();
    assert_eq!(claim(claiming([2; 32])), Claim::Measurement);
}

#[test]
fn a_client_without_evidence_is_refused() {
    let server = acceptor(&attested(TestHost::InProcess));
    let ordinary = demand(&server, async |io| {
        Client::new(Mode::Active).connect(io).await.unwrap_err();
    });
    assert_eq!(claim(ordinary), Claim::Missing);
    let verifying = demand(&server, async |io| {
        assert_eq!(
            refused(connector(good()).connect(name(), io).await),
            Claim::Missing
        );
    });
    verifying.unwrap_err();
    for first in [encode(None), b"GET / HTTP/1.1\r\n".into()] {
        let result = demand(&server, async |io| {
            let mut stream = asker().connect(io).await.unwrap();
            read(&mut stream).await;
            stream.write_all(&first).await.unwrap();
            ask(&mut stream).await.unwrap_err();
        });
        assert_eq!(claim(result), Claim::Missing);
    }
}

#[test]
fn a_client_shows_nothing_to_a_service_that_it_refuses() {
    let server = acceptor(&start(TestHost::InProcess.builder()));
    let client = connector(good()).attest(attester(GOOD));
    let result = demand(&server, async |io| {
        assert_eq!(refused(client.connect(name(), io).await), Claim::Missing);
    });
    result.unwrap_err();
}

/// Has `server` demand evidence of [`GOOD`] from `client`, and answer its data.
fn demand(server: &Acceptor, client: impl AsyncFnOnce(Pipe)) -> Result<Verified, AcceptError> {
    let (near, far) = pipe(ROOMY);
    let server = async {
        let (mut stream, verified) = server.accept_attested(far, &Verifier::new(good())).await?;
        reply(&mut stream).await.unwrap();
        Ok(verified)
    };
    block_on(async { tokio::join!(client(near), server).1 })
}

#[track_caller]
fn claim(result: Result<Verified, AcceptError>) -> Claim {
    match result {
        Err(AcceptError::Evidence(refused)) => refused.claim(),
        other => panic!("the evidence was not refused: {other:?}"),
    }
}

fn attester(measurement: [u8; 32]) -> Attester {
    Attester::start(Arc::new(TestRoot(measurement))).unwrap()
}

fn name() -> ServerName<'static> {
    site(Mode::Active).try_into().unwrap()
}
