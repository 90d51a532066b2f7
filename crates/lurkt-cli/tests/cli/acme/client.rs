//! A TLS client that, like a CA, takes any certificate whose key signed the handshake.

use std::{
    io,
    net::{SocketAddr, TcpStream},
    sync::Arc,
};

use lurkt_testkit::Credulous;
use rustls::{ClientConfig, ClientConnection, StreamOwned, crypto::aws_lc_rs::default_provider};

pub(super) type Stream = StreamOwned<ClientConnection, TcpStream>;

pub(super) const ACME: &str = "acme-tls/1";

pub(super) fn connect(address: SocketAddr, name: &str, protocols: &[&str]) -> io::Result<Stream> {
    let provider = default_provider();
    let verifier = Credulous::new(&provider, None);
    let mut config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = protocols.iter().map(|&id| id.into()).collect();
    let name = name.to_owned().try_into().unwrap();
    let mut connection = ClientConnection::new(config.into(), name).unwrap();
    let mut socket = TcpStream::connect(address)?;
    while connection.is_handshaking() {
        connection.complete_io(&mut socket)?;
    }
    Ok(StreamOwned::new(connection, socket))
}

pub(super) fn leaf(stream: &Stream) -> Vec<u8> {
    stream.conn.peer_certificates().unwrap()[0].to_vec()
}
