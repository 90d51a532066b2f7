//! What someone who can read the server's memory finds there after real handshakes.

mod key;
mod psk;
mod search;

use std::collections::BTreeSet;
use std::fs;

use rustls::HandshakeKind;
use tokio::process::Command;

use self::psk::PskRecorder;
use self::search::{Needle, search};
use crate::support::{Client, KeyFiles, KeyType, Protocol, Server, file_server};

#[tokio::test]
async fn the_server_holds_neither_key_nor_psk() {
    for key_type in KeyType::ALL {
        let found = secrets_in_memory(key_type, |_, _| {}).await;
        assert!(found.is_empty(), "{key_type:?}: found {found:?}");
    }
}

/// The control: the same search does find secrets where they are.
#[tokio::test]
async fn with_a_local_key_the_server_holds_both() {
    for key_type in KeyType::ALL {
        let found = secrets_in_memory(key_type, |server, _| {
            server.arg("--local-key");
        })
        .await;
        assert!(found.contains(&Secret::Key), "{key_type:?}: {found:?}");
        assert!(found.contains(&Secret::Psk), "{key_type:?}: {found:?}");
    }
}

/// The control for PEM text, which even a server with a local key does not keep.
#[tokio::test]
async fn the_search_finds_planted_pem_text() {
    let found = secrets_in_memory(KeyType::P256, |server, pem_text| {
        server.env("PLANTED", pem_text);
    })
    .await;
    assert!(found.contains(&Secret::KeyAsPem), "{found:?}");
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum Secret {
    Key,
    KeyAsPem,
    Psk,
}

/// `adjust` gets the server's command and the text of its key file.
async fn secrets_in_memory(key_type: KeyType, adjust: fn(&mut Command, &str)) -> BTreeSet<Secret> {
    let keys = KeyFiles::new(key_type);
    let pem_text = fs::read_to_string(keys.key()).unwrap();
    let mut command = file_server();
    adjust(command.args(keys.flags()), &pem_text);
    let server = Server::start(&mut command).await;

    let recorder = PskRecorder::new();
    let client = Client::with_provider(&server, Protocol::Http1, recorder.provider());
    for expected in [
        HandshakeKind::Full,
        HandshakeKind::Resumed,
        HandshakeKind::Resumed,
    ] {
        let reply = client.get("/").await;
        assert_eq!(reply.status(), 200);
        assert_eq!(reply.extensions().get(), Some(&expected));
    }
    let _open_during_the_search = client.connect().await;

    let psks = recorder.psks();
    assert!(psks.len() >= 3, "each connection should bring a ticket");
    let mut needles = key::needles(key_type, &pem_text);
    needles.extend(psks.iter().flat_map(|psk| Needle::pieces(Secret::Psk, psk)));
    search(server.pid(), &needles)
}
