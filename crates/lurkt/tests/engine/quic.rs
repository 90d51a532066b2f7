//! `rustls::quic` on a plain config.

use std::sync::Arc;

use lurkt::{Mode, Service};
use lurkt_testkit::{TestHost, on_every_host};
use rustls::{
    Error,
    HandshakeKind::{self, *},
    NamedGroup, ServerConfig,
    quic::{ClientConnection, Connection, KeyChange, Keys, ServerConnection, Space, Version},
};

use crate::{
    hello::{picky, retrying},
    support::*,
};

on_every_host!(
    each_connection_has_its_own_transport_parameters,
    a_hello_may_be_retried,
    an_aborted_handshake_leaves_nothing_behind,
);

fn each_connection_has_its_own_transport_parameters(host: TestHost) {
    let config = quic_config(&start(host.builder()));
    for mode in MODES {
        let client = Client::new(mode);
        assert_eq!(handshake(&config, &client, b"one"), Ok(Full));
        assert_eq!(handshake(&config, &client, b"another"), Ok(Resumed));
        assert_eq!(handshake(&config, &Client::new(mode), b"a third"), Ok(Full));
    }
}

fn a_hello_may_be_retried(host: TestHost) {
    let config = quic_config(&picky(&start(host.builder())));
    for mode in MODES {
        let client = retrying(mode);
        for kind in [FullWithHelloRetryRequest, Resumed] {
            assert_eq!(handshake(&config, &client, b"one"), Ok(kind));
        }
    }
}

fn an_aborted_handshake_leaves_nothing_behind(host: TestHost) {
    let base = with_groups(&[NamedGroup::X25519]);
    let config = quic_config(&start(host.builder()).with_base_provider(&base).unwrap());
    // One fails before the key exchange, and one after it.
    let doomed = [
        Client::on(Mode::Active, with_groups(&[NamedGroup::secp256r1])),
        Client::new(Mode::Active).edit(|config| config.alpn_protocols = vec![b"h3".to_vec()]),
    ];
    for mode in MODES {
        for doomed in &doomed {
            let client = Client::on(mode, base.clone());
            for kind in [Full, Resumed] {
                assert!(handshake(&config, doomed, b"aborted").is_err());
                assert_eq!(handshake(&config, &client, b"next"), Ok(kind));
            }
        }
    }
}

/// With 0-RTT turned on afterwards, as QUIC libraries do.
fn quic_config(service: &Service) -> Arc<ServerConfig> {
    let mut config = service.plain_config(config(service)).unwrap();
    Arc::make_mut(&mut config).max_early_data_size = u32::MAX;
    config
}

/// Checks that the client gets `parameters`, and that both ends have the same 1-RTT keys.
fn handshake(
    config: &Arc<ServerConfig>,
    client: &Client,
    parameters: &[u8],
) -> Result<HandshakeKind, Error> {
    let Client { config: own, name } = client.clone();
    let mut client = ClientConnection::new(own, Version::V1, name, b"client".into())?.into();
    let mut server = ServerConnection::new(config.clone(), Version::V1, parameters.into())?.into();
    let (mut client_sending, mut server_sending) = (Sending::default(), Sending::default());
    for _ in 0..3 {
        client_sending.send(&mut client, &mut server)?;
        server_sending.send(&mut server, &mut client)?;
    }
    assert!(!client.is_handshaking() && !server.is_handshaking());
    assert_eq!(client.quic_transport_parameters(), Some(parameters));
    assert_eq!(server.quic_transport_parameters(), Some(&b"client"[..]));

    let (client_keys, server_keys) = (client_sending.keys.unwrap(), server_sending.keys.unwrap());
    for (from, to) in [(&client_keys, &server_keys), (&server_keys, &client_keys)] {
        let mut packet = b"ping".to_vec();
        let tag = from.local.packet.encrypt_in_place(0, b"", &mut packet)?;
        packet.extend(tag.as_ref());
        assert_eq!(
            to.remote.packet.decrypt_in_place(0, b"", &mut packet)?,
            b"ping"
        );
    }
    Ok(client.handshake_kind().unwrap())
}

/// The packet space that one end writes in, and its 1-RTT keys.
#[derive(Default)]
struct Sending {
    space: Space,
    keys: Option<Keys>,
}

impl Sending {
    fn send(&mut self, from: &mut Connection, to: &mut Connection) -> Result<(), Error> {
        loop {
            let mut bytes = Vec::new();
            let change = from.write_hs(&mut bytes);
            if !bytes.is_empty() {
                to.read_hs_in_space(&bytes, self.space)?;
            }
            match change {
                Some(KeyChange::Handshake { .. }) => self.space = Space::Handshake,
                Some(KeyChange::OneRtt { keys, .. }) => {
                    (self.space, self.keys) = (Space::ApplicationData, Some(keys))
                }
                None if bytes.is_empty() => return Ok(()),
                None => {}
            }
        }
    }
}
