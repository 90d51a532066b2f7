//! Handshakes in memory, once for each process, so that a rustls whose hooks have changed fails
//! at start-up and not in front of clients.

use std::{
    error::Error,
    io::{Read, Write},
    sync::{Arc, LazyLock},
};

use lurkt_crypto::Backend;
use lurkt_host::Key;
use lurkt_proto::KeyKind;
use lurkt_rustls::{Accepting, Engine, Step};
use rustls::{
    ClientConfig, ClientConnection, ConnectionCommon, HandshakeKind, NamedGroup, RootCertStore,
    ServerConnection, crypto::CryptoProvider,
};

use crate::{Host, Service};

type Outcome<T> = Result<T, Box<dyn Error>>;

pub(crate) fn passed() -> Result<(), crate::Error> {
    static RESULT: LazyLock<Result<(), String>> =
        LazyLock::new(|| run().map_err(|error| error.to_string()));
    RESULT.clone().map_err(crate::Error::SelfTest)
}

fn run() -> Outcome<()> {
    let key = Key::generate(KeyKind::P256, [NAME]);
    let service = Service::builder()
        .host(Host::InProcess)
        .ticket_capacity(16)
        .key(key)
        .start()?;
    // The client's first share is one that the server lacks, so it is asked to retry.
    let service = service.with_base_provider(&provider(&[NamedGroup::secp256r1]))?;
    let engine = || {
        service.engine(
            service
                .config_builder()
                .with_no_client_auth()
                .with_cert_resolver(service.resolver()),
        )
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        service
            .keys()
            .into_iter()
            .flat_map(|key| key.chain)
            .map(Into::into),
    );
    let client = || -> Outcome<_> {
        let provider = Arc::new(provider(&[NamedGroup::X25519, NamedGroup::secp256r1]));
        let builder =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        Ok(Arc::new(
            builder
                .with_root_certificates(roots.clone())
                .with_no_client_auth(),
        ))
    };

    let (accepted, plain, plain_engine) = (client()?, client()?, engine()?);
    for kind in [
        HandshakeKind::FullWithHelloRetryRequest,
        HandshakeKind::Resumed,
    ] {
        // A new Engine each time, so that it resumes from another Engine's ticket.
        let mut client = ClientConnection::new(accepted.clone(), NAME.try_into()?)?;
        let server = accept(&service, &engine()?, &mut client)?;
        talk(client, server, kind)?;

        let client = ClientConnection::new(plain.clone(), NAME.try_into()?)?;
        talk(
            client,
            ServerConnection::new(plain_engine.plain_config())?,
            kind,
        )?;
    }
    Ok(())
}

fn provider(groups: &[NamedGroup]) -> CryptoProvider {
    let mut provider = CryptoProvider::clone(Backend::aws_lc_rs().provider());
    provider
        .kx_groups
        .retain(|group| groups.contains(&group.name()));
    provider
}

fn accept(
    service: &Service,
    engine: &Engine,
    client: &mut ClientConnection,
) -> Outcome<ServerConnection> {
    let mut accepting = Accepting::new(engine);
    while let Step::Read(retry) = accepting
        .receive(&output(client)?)
        .map_err(|failure| failure.error)?
    {
        if retry.is_empty() {
            return Err("the handshake stalled".into());
        }
        input(client, &retry)?;
    }
    let request = accepting.request().map_err(|failure| failure.error)?;
    let reply = request
        .map(|request| service.host().call(&request))
        .transpose()?;
    Ok(accepting
        .finish(reply, |_| ())
        .map_err(|failure| failure.error)?)
}

/// Finishes the handshake and checks that data gets through.
fn talk(
    mut client: ClientConnection,
    mut server: ServerConnection,
    kind: HandshakeKind,
) -> Outcome<()> {
    client.writer().write_all(b"ping")?;
    for _ in 0..4 {
        input(&mut server, &output(&mut client)?)?;
        input(&mut client, &output(&mut server)?)?;
    }
    let mut received = [0; 4];
    server.reader().read_exact(&mut received)?;
    match (&received, client.handshake_kind()) {
        (b"ping", Some(actual)) if actual == kind => Ok(()),
        (_, actual) => Err(format!("expected {kind:?}, got {actual:?}").into()),
    }
}

fn output<Side>(connection: &mut ConnectionCommon<Side>) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    while connection.wants_write() {
        connection.write_tls(&mut bytes)?;
    }
    Ok(bytes)
}

fn input<Side>(connection: &mut ConnectionCommon<Side>, mut bytes: &[u8]) -> Outcome<()> {
    while !bytes.is_empty() && connection.read_tls(&mut bytes)? > 0 {
        connection.process_new_packets()?;
    }
    Ok(())
}

const NAME: &str = "self-test.invalid";

#[test]
fn the_hook_order_is_as_expected() {
    run().unwrap();
}
