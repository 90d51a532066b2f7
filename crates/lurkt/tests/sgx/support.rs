//! What the tests share.

use std::{path::Path, sync::Arc};

use lurkt::{Builder, Enclave, Error, Host, Key, KeyKind, Service};
use lurkt_testkit::client_provider;
use rustls::{ClientConfig, ClientConnection, ConnectionCommon, RootCertStore, ServerConnection};

pub(crate) const NAME: &str = "localhost";

pub(crate) fn on(enclave: Enclave) -> Builder {
    Service::builder()
        .host(Host::Sgx(enclave))
        .ticket_capacity(64)
}

pub(crate) fn generated() -> Key {
    Key::generate(KeyKind::P256, [NAME])
}

/// Starts a Service whose one key is sealed in `file`, and gives the public key.
pub(crate) fn open(enclave: Enclave, file: &Path) -> Result<Vec<u8>, Error> {
    let service = on(enclave).key(generated().sealed(file)).start()?;
    Ok(service.keys().remove(0).spki)
}

#[track_caller]
pub(crate) fn assert_fails<T>(result: Result<T, impl ToString>, cause: impl ToString) {
    let (error, cause) = (
        result.err().expect("it must fail").to_string(),
        cause.to_string(),
    );
    assert!(error.contains(&cause), "{error:?} lacks {cause:?}");
}

/// Shows that the Service has the private half of its first key, by a full handshake.
#[track_caller]
pub(crate) fn assert_serves(service: &Service) {
    let mut roots = RootCertStore::clone(&lurkt_testkit::Authority::shared().roots());
    roots
        .add(service.keys()[0].chain[0].clone().into())
        .unwrap();
    let client = ClientConfig::builder_with_provider(Arc::new(client_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let server = service
        .config_builder()
        .with_no_client_auth()
        .with_cert_resolver(service.resolver());
    let mut client = ClientConnection::new(Arc::new(client), NAME.try_into().unwrap()).unwrap();
    let mut server = ServerConnection::new(service.plain_config(server).unwrap()).unwrap();
    for _ in 0..3 {
        pass(&mut client, &mut server);
        pass(&mut server, &mut client);
    }
    assert!(!client.is_handshaking() && !server.is_handshaking());
}

fn pass<A, B>(from: &mut ConnectionCommon<A>, to: &mut ConnectionCommon<B>) {
    let mut bytes = Vec::new();
    while from.wants_write() {
        from.write_tls(&mut bytes).unwrap();
    }
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        to.read_tls(&mut rest).unwrap();
        to.process_new_packets().unwrap();
    }
}

/// A key whose certificate takes about 40 KB, as does each list of the keys.
pub(crate) fn bulky() -> Key {
    let hosts = (0..1000).map(|n| format!("{n:030}.example"));
    Key::generate(KeyKind::P256, [NAME.to_owned()].into_iter().chain(hosts))
}
