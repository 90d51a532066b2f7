//! An attested site, and servers that have its key but not its Service.

use std::{
    fmt::Debug,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use lurkt::{
    Acceptor, Mode, Service,
    attest::{
        AttestationKey, Claim, ConnectError, Connector, Evidence, Expectation, Kind, Policy, Quote,
        Subject, TestRoot, Verified,
    },
};
use lurkt_evidence::{Binding, Presentation, Proof, Role};
use lurkt_proto::{
    Buffer,
    attest::{Ask, Preamble},
    frame::{self, Frame},
};
use lurkt_testkit::{Flights, Identity, TestHost, client_provider};
use ring::signature::{Ed25519KeyPair, KeyPair};
use rustls::{ClientConfig, ConnectionCommon, HandshakeKind, ServerConfig, ServerConnection};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio_rustls::TlsAcceptor;

use crate::support::*;

/// The measurement of every honest Service and client.
pub(crate) const GOOD: [u8; 32] = [1; 32];

/// A Service with a key in each mode, and evidence of [`GOOD`].
pub(crate) fn attested(host: TestHost) -> Service {
    let service = start(host.builder());
    service.attest(Arc::new(TestRoot(GOOD))).unwrap();
    service
}

pub(crate) fn acceptor(service: &Service) -> Acceptor {
    service.acceptor(config(service)).unwrap()
}

pub(crate) fn expectation(kind: Kind, measurement: &[u8]) -> Expectation {
    Expectation {
        measurements: vec![measurement.into()],
        ..Expectation::new(kind)
    }
}

pub(crate) fn only(expectation: Expectation) -> Policy {
    Policy::new(vec![expectation]).unwrap()
}

pub(crate) fn good() -> Policy {
    only(expectation(Kind::Test, &GOOD))
}

pub(crate) fn client_config() -> ClientConfig {
    ClientConfig::clone(&Client::new(Mode::Active).config)
}

pub(crate) fn connector(policy: Policy) -> Connector {
    Connector::new(client_config(), policy)
}

/// How an attested connection went.
#[derive(Debug)]
pub(crate) struct Visit {
    pub(crate) verified: Verified,
    pub(crate) kind: HandshakeKind,
    pub(crate) protocol: Option<Vec<u8>>,
    /// Until the client could send.
    pub(crate) round_trips: usize,
}

/// Connects to the active key's site, and sends data both ways.
pub(crate) fn visit(connector: &Connector, server: &Acceptor) -> Result<Visit, ConnectError> {
    visit_site(connector, server, Mode::Active)
}

pub(crate) fn visit_site(
    connector: &Connector,
    server: &Acceptor,
    mode: Mode,
) -> Result<Visit, ConnectError> {
    let ((near, far), flights) = (pipe(ROOMY), Flights::default());
    let client = async {
        let name = site(mode).try_into().unwrap();
        let (mut stream, verified) = connector.connect(name, near).await?;
        let round_trips = flights.count();
        ask(&mut stream).await?;
        let connection = stream.get_ref().1;
        Ok(Visit {
            verified,
            kind: connection.handshake_kind().unwrap(),
            protocol: connection.alpn_protocol().map(Vec::from),
            round_trips,
        })
    };
    let server = async {
        let mut stream = server.accept(flights.watch(far)).await.ok()?;
        reply(&mut stream).await.ok()
    };
    block_on(async { tokio::join!(client, server).0 })
}

/// The claim that a client refused.
#[track_caller]
pub(crate) fn refused(result: Result<impl Debug, ConnectError>) -> Claim {
    match result {
        Err(ConnectError::Refused(refused)) => refused.claim(),
        other => panic!("the evidence was not refused: {other:?}"),
    }
}

/// The failure of TLS that a client reported.
#[track_caller]
pub(crate) fn tls_error(result: Result<impl Debug, ConnectError>) -> rustls::Error {
    match result {
        Err(ConnectError::Io(error)) => *error.into_inner().unwrap().downcast().unwrap(),
        other => panic!("TLS did not fail: {other:?}"),
    }
}

/// Stock rustls with this key.
pub(crate) fn stock(identity: &Identity) -> ServerConfig {
    ServerConfig::builder_with_provider(client_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(identity.chain.clone(), identity.private_key())
        .unwrap()
}

/// Connects to stock rustls, which sends what `first` gives and closes.
pub(crate) fn visit_impostor(
    connector: &Connector,
    config: &ServerConfig,
    first: impl AsyncFnOnce(&ServerConnection) -> Vec<u8>,
) -> Result<Verified, ConnectError> {
    let (near, far) = pipe(ROOMY);
    let client = connector.connect(site(Mode::Active).try_into().unwrap(), near);
    let server = async {
        let acceptor = TlsAcceptor::from(Arc::new(config.clone()));
        let mut stream = acceptor.accept(far).await.ok()?;
        let bytes = first(stream.get_ref().1).await;
        stream.write_all(&bytes).await.ok()?;
        stream.shutdown().await.ok()
    };
    Ok(block_on(async { tokio::join!(client, server).0 })?.1)
}

/// A client that asks for evidence, and leaves it in the stream.
pub(crate) fn asker() -> Client {
    Client::new(Mode::Active).edit(|config| config.alpn_protocols = vec![Ask::PROTOCOL.into()])
}

/// What `server` says first on a new connection.
pub(crate) async fn fetch(server: &Acceptor) -> Preamble {
    let (near, far) = pipe(ROOMY);
    let (client, _server) = tokio::join!(asker().connect(near), server.accept(far));
    read(&mut client.unwrap()).await
}

pub(crate) async fn read(stream: &mut (impl AsyncRead + Unpin)) -> Preamble {
    let mut bytes = Vec::new();
    loop {
        if let Some(frame) = Frame::first(&bytes, Preamble::MAX_LEN).unwrap() {
            return frame.decode().unwrap();
        }
        bytes.push(stream.read_u8().await.unwrap());
    }
}

pub(crate) fn encode(presentation: impl Into<Option<Presentation>>) -> Vec<u8> {
    let (mut bytes, presentation, asks) = (Buffer::default(), presentation.into(), false);
    frame::write(&mut bytes, Preamble::ID, &Preamble { presentation, asks });
    bytes.to_vec()
}

pub(crate) fn exporter<Side>(connection: &ConnectionCommon<Side>, role: Role) -> Binding {
    let exported = connection.export_keying_material([0; 32], role.label(), None);
    exported.unwrap()
}

/// Holds an attestation key with test evidence of [`GOOD`], and signs whatever it is asked to.
pub(crate) struct Forger {
    key: Ed25519KeyPair,
    pub(crate) evidence: Evidence,
}

impl Forger {
    pub(crate) fn new() -> Self {
        Self::aged(0)
    }

    /// With evidence that is so many seconds old.
    pub(crate) fn aged(age: i64) -> Self {
        let key = Ed25519KeyPair::from_seed_unchecked(&[9; 32]).unwrap();
        let subject = Subject {
            key: AttestationKey(key.public_key().as_ref().try_into().unwrap()),
            issued: (lurkt_host::now() / 1000).saturating_add_signed(-age),
        };
        let quote = Quote::test(GOOD, &subject.report_data());
        let evidence = Evidence { subject, quote };
        Self { key, evidence }
    }

    pub(crate) fn sign(&self, role: Role, binding: &Binding) -> Presentation {
        let signature = self.key.sign(&Proof::message(role, binding, false));
        let proof = Proof {
            signer: self.evidence.subject.key,
            accountable: false,
            signature: signature.as_ref().try_into().unwrap(),
        };
        let evidence = Some(self.evidence.clone());
        Presentation { proof, evidence }
    }

    /// What an honest server would present.
    pub(crate) fn present(&self, connection: &ServerConnection) -> Presentation {
        self.sign(Role::Server, &exporter(connection, Role::Server))
    }
}

/// Waits for `find` to give something.
#[track_caller]
pub(crate) fn eventually<T>(mut find: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = find() {
            return found;
        }
        assert!(Instant::now() < deadline, "it did not happen");
        thread::sleep(Duration::from_millis(100));
    }
}
