//! Administrators, Engines and clients that verify a real server's Service, and Engines that attest.

use std::{sync::Arc, time::Duration};

use lurkt::{
    AcceptError, Acceptor, CallError, Error, Mode, Refusal, Remote,
    attest::{Attester, Claim, Connector, Expectation, Policy, TestRoot},
    link::{Address, Credential, Session},
};
use lurkt_proto::{Answer, Buffer, Request, admin::Admin, frame, link::PROTOCOL};
use lurkt_server::{Host, Options};
use lurkt_testkit::{Counted, client_provider};
use rustls::{
    ClientConfig, DigitallySignedStruct, DistinguishedName, HandshakeKind, ServerConfig,
    SignatureScheme,
    client::danger::HandshakeSignatureValid,
    pki_types::{CertificateDer, UnixTime},
    server::{
        AlwaysResolvesServerRawPublicKeys,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, duplex},
    net::TcpListener,
};
use tokio_rustls::TlsAcceptor;

use crate::{
    evidence::{BAD, GOOD, PROVE, expectation, expecting},
    live::*,
    peer::{Member, framed, identity, import},
};

#[tokio::test]
async fn an_administrator_sends_no_key_until_evidence_passes() {
    let site = identity();
    let add = Request::Admin(import("site", Mode::Active, &site));
    let session = async |live: &Live| {
        let credential = live.credential(&live.operator, live.tcp());
        Session::open(&credential).await.unwrap()
    };
    let (bare, live) = (Live::new(&identity()).await, Live::with(attesting()).await);
    let missing = session(&bare).await.verify(&expecting(GOOD)).await;
    assert_eq!(unattested(missing), Claim::Missing);

    let mut session = session(&live).await;
    let hardware = format!("sgx:{}", "01".repeat(32)).parse().unwrap();
    for (policy, claim) in [
        (expecting(BAD), Claim::Measurement),
        (hardware, Claim::Kind),
    ] {
        assert_eq!(unattested(session.verify(&policy).await), claim);
        assert_eq!(unattested(session.call(&add).await), claim);
    }
    session.verify(&expecting(GOOD)).await.unwrap();
    assert!(session.keys().await.unwrap().is_empty());
    session.call(&add).await.unwrap();
    assert_eq!(session.keys().await.unwrap().len(), 1);
}

/// The relay's key is the one in the administrator's credential.
#[tokio::test]
async fn a_relay_that_passes_on_true_evidence_gets_no_key() {
    let (live, relay, site) = (Live::with(attesting()).await, Member::new(), identity());
    let direct = live.credential(&live.operator, live.tcp());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let credential = Credential {
        addresses: vec![Address::Tcp(listener.local_addr().unwrap().to_string())],
        service: relay.public,
        identity: live.operator.clone(),
    };
    let mut config = ServerConfig::builder_with_provider(client_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(Arc::new(AnyMember))
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(
            relay.key.into(),
        )));
    config.alpn_protocols = vec![PROTOCOL.into()];
    let relay = async {
        let socket = listener.accept().await.unwrap().0;
        let mut stream = TlsAcceptor::from(Arc::new(config))
            .accept(socket)
            .await
            .unwrap();
        let mut upstream = Session::open(&direct).await.unwrap();
        upstream.verify(&expecting(GOOD)).await.unwrap();
        let (mut answer, mut received) = (Buffer::default(), Vec::new());
        frame::write(
            &mut answer,
            1,
            &Answer::Ok(upstream.call(&PROVE).await.unwrap()),
        );
        stream.write_all(&answer).await.unwrap();
        let _ = stream.read_to_end(&mut received).await;
        received
    };
    let administrator = async {
        let mut session = Session::open(&credential).await.unwrap();
        assert_eq!(
            unattested(session.verify(&expecting(GOOD)).await),
            Claim::Binding
        );
        let add = Request::Admin(import("site", Mode::Active, &site));
        assert_eq!(unattested(session.call(&add).await), Claim::Binding);
    };
    assert_eq!(tokio::join!(relay, administrator).0, framed(&PROVE));
}

#[tokio::test]
async fn an_engine_starts_only_on_the_service_that_it_expects() {
    let (bare, live) = (Live::new(&identity()).await, with_site(attesting()).await);
    for (live, name, measurement, claim) in [
        (&bare, "a", GOOD, Some(Claim::Missing)),
        (&live, "b", BAD, Some(Claim::Measurement)),
        (&live, "c", GOOD, None),
    ] {
        let remote = Remote::new(live.enrol(name, live.tcp()).await);
        match start(remote.expect(expecting(measurement))).await {
            Ok(service) if claim.is_none() => visit(&acceptor(&service)).await.unwrap(),
            Err(Error::Connect(error)) => assert_eq!(Some(unattested(Err::<(), _>(error))), claim),
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test]
async fn clients_verify_a_remote_service_through_its_engine() {
    for host in [Host::InProcess, Host::Isolated] {
        let live = with_site(Options {
            host,
            ..attesting()
        })
        .await;
        let (service, calls) = Counted::wrap(&live.engine("engine").await);
        let (acceptor, config) = (acceptor(&service), Client::new("localhost").0);
        let connector = Connector::new(ClientConfig::clone(&config), expecting(GOOD));
        for expected in [(HandshakeKind::Full, 2), (HandshakeKind::Resumed, 1)] {
            let (near, far) = duplex(1 << 16);
            let connecting = connector.connect("localhost".try_into().unwrap(), near);
            let (client, server) = tokio::join!(connecting, acceptor.accept(far));
            let (mut client, mut server) = (client.unwrap().0, server.unwrap());
            server.write_u8(7).await.unwrap();
            assert_eq!(client.read_u8().await.unwrap(), 7);
            let kind = client.get_ref().1.handshake_kind().unwrap();
            assert_eq!((kind, calls.take()), expected);
        }
    }
}

/// Three Engines start together. When one side's evidence is not renewed, its Engine stops; the
/// Engine for which both are renewed goes on.
#[tokio::test(flavor = "multi_thread")]
async fn a_link_lasts_only_while_both_sides_renew_their_evidence() {
    let (second, hour) = (Duration::from_secs(1), Duration::from_secs(3600));
    let brief = Policy::new(vec![Expectation {
        max_age: 8,
        ..expectation(GOOD)
    }])
    .unwrap();
    let engine = async |of_service, of_engine| {
        let live = with_site(Options {
            attest_interval: of_service,
            ..attesting()
        })
        .await;
        let remote = Remote::new(live.enrol("engine", live.tcp()).await).expect(brief.clone());
        let (name, policy) = ("engine", Some(brief.clone()));
        live.admin(Admin::SetPolicy { name, policy }).await;
        let attester = Attester::start_every(Arc::new(TestRoot(GOOD)), of_engine).unwrap();
        let acceptor = acceptor(&start(remote.attest(attester)).await.unwrap());
        visit(&acceptor).await.unwrap();
        (live, acceptor)
    };
    let renewed = engine(second, second).await;
    let (stale_service, stale_engine) = (engine(hour, second).await, engine(second, hour).await);
    let failure = async |acceptor: &Acceptor| loop {
        tokio::time::sleep(Duration::from_millis(200)).await;
        visit(&renewed.1).await.unwrap();
        if let Err(AcceptError::Service(error)) = visit(acceptor).await {
            break error;
        }
    };
    let failures = async {
        (
            failure(&stale_service.1).await,
            failure(&stale_engine.1).await,
        )
    };
    let (service, engine) = tokio::time::timeout(PATIENCE, failures).await.unwrap();
    assert_eq!(unattested(Err::<(), _>(service)), Claim::Age);
    assert_eq!(engine, Refusal::Evidence(Claim::Age).into());
    visit(&renewed.1).await.unwrap();
}

#[tokio::test]
async fn an_engine_that_must_attest_does_not_start_without() {
    let live = Live::new(&identity()).await;
    let remote = Remote::new(live.enrol("engine", live.tcp()).await);
    let (name, policy) = ("engine", Some(expecting(GOOD)));
    live.admin(Admin::SetPolicy { name, policy }).await;
    let claiming = |it| {
        remote
            .clone()
            .attest(Attester::start(Arc::new(TestRoot(it))).unwrap())
    };
    for (remote, claim) in [
        (remote.clone(), Claim::Missing),
        (claiming(BAD), Claim::Measurement),
    ] {
        let error = start(remote).await.unwrap_err();
        let expected = Refusal::Evidence(claim).into();
        assert!(
            matches!(&error, Error::Connect(found) if *found == expected),
            "{error}"
        );
    }
    visit(&acceptor(&start(claiming(GOOD)).await.unwrap()))
        .await
        .unwrap();
}

fn attesting() -> Options {
    Options {
        host: Host::InProcess,
        attest: Some(Arc::new(TestRoot(GOOD))),
        ..Options::default()
    }
}

async fn with_site(options: Options) -> Live {
    let live = Live::with(options).await;
    live.admin(import("site", Mode::Active, &identity())).await;
    live
}

/// The claim of the Service's that a member refused.
#[track_caller]
fn unattested(result: Result<impl std::fmt::Debug, CallError>) -> Claim {
    match result {
        Err(CallError::Unattested(refused)) => refused.claim(),
        other => panic!("the evidence was not refused: {other:?}"),
    }
}

#[derive(Debug)]
struct AnyMember;

impl ClientCertVerifier for AnyMember {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        unreachable!("links use TLS 1.3")
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}
