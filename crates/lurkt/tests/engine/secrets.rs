//! What a server does with the secrets of its own connections.

use std::sync::{Arc, Mutex};

use lurkt_testkit::{Counted, TestHost, on_every_host};
use rustls::{HandshakeKind::*, KeyLog};

use crate::{
    hello::{picky, retrying},
    support::*,
};

on_every_host!(
    either_end_may_update_its_keys,
    exporters_equal_the_clients,
    the_key_log_has_the_clients_lines,
);

fn either_end_may_update_its_keys(host: TestHost) {
    let (service, calls) = Counted::wrap(&start(host.builder()));
    for (way, mode) in cases() {
        let mut pair = way.server(&service).connect(&Client::new(mode));
        calls.take();
        for _ in 0..2 {
            pair.client.get_mut().1.refresh_traffic_keys().unwrap();
            pair.talk();
            pair.server.get_mut().1.refresh_traffic_keys().unwrap();
            pair.talk();
        }
        pair.talk();
        assert_eq!(calls.take(), 0);
    }
}

fn exporters_equal_the_clients(host: TestHost) {
    let service = start(host.builder());
    for (way, mode) in cases() {
        let (server, client) = (way.server(&service), Client::new(mode));
        for kind in [Full, Resumed] {
            let pair = server.connect(&client);
            assert_eq!(pair.kind(), kind);
            for (len, context) in [(32, None), (64, Some(&b"context"[..])), (100, None)] {
                let (client, server) = (pair.client(), pair.server());
                let theirs = client.export_keying_material(vec![0; len], b"label", context);
                let ours = server.export_keying_material(vec![0; len], b"label", context);
                assert_eq!(ours.unwrap(), theirs.unwrap());
            }
        }
    }
}

fn the_key_log_has_the_clients_lines(host: TestHost) {
    let service = start(host.builder());
    for (way, mode) in cases() {
        for (service, client) in [
            (&service, Client::new(mode)),
            (&picky(&service), retrying(mode)),
        ] {
            let (ours, theirs) = (Arc::new(Log::default()), Arc::new(Log::default()));
            let mut config = config(service);
            config.key_log = ours.clone();
            let server = way.serve(service, config);
            let client = client.edit(|config| config.key_log = theirs.clone());
            for resumed in [false, true] {
                assert_eq!(server.kind(&client) == Resumed, resumed);
                let lines = theirs.take();
                assert_eq!(lines.len(), 5);
                assert_eq!(ours.take(), lines);
            }
        }
    }
}

#[derive(Debug, Default)]
struct Log(Mutex<Vec<String>>);

impl Log {
    fn take(&self) -> Vec<String> {
        let mut lines = std::mem::take(&mut *self.0.lock().unwrap());
        lines.sort();
        lines
    }
}

impl KeyLog for Log {
    fn log(&self, label: &str, client_random: &[u8], secret: &[u8]) {
        let line = format!("{label} {client_random:02x?} {secret:02x?}");
        self.0.lock().unwrap().push(line);
    }
}
