//! Batches large enough for the vector path, inside the isolated host's sandbox.

#![cfg(feature = "multi-buffer")]

use lurkt::KeyKind;
use lurkt_proto::{Group, Reply};
use lurkt_testkit::{
    Authority, TestHost, client_provider,
    forge::{Call, ClientHello, Model},
};

#[tokio::test]
async fn multi_buffer_runs_in_the_isolated_host() {
    let groups = client_provider().kx_groups;
    for (kind, group) in [
        (KeyKind::P256, Group::X25519),
        (KeyKind::P384, Group::P384),
        (KeyKind::Ed25519, Group::X25519MlKem768),
        (KeyKind::Rsa2048, Group::P256),
    ] {
        let identity = Authority::shared().issue(kind, &["localhost"]);
        let service = TestHost::Isolated
            .builder()
            .key(identity.key())
            .start()
            .unwrap();
        let exchange = groups
            .iter()
            .find(|known| u16::from(known.name()) == group.code());
        let clients = [(); 64].map(|()| exchange.unwrap().start().unwrap());
        let calls = clients.each_ref().map(|client| {
            let hello = ClientHello::default().sharing(group, client.pub_key());
            Call::new(&service.keys()[0])
                .from(&hello)
                .but(|call| call.group = group)
        });

        // The runtime has one thread, so all are queued before its worker takes a batch.
        let pending = calls
            .each_ref()
            .map(|call| service.host().submit(&call.request()));
        for ((call, client), pending) in calls.iter().zip(clients).zip(pending) {
            let reply = pending.await.unwrap();
            let Reply::Handshake(opening, closing) = reply else {
                panic!("{reply:?}");
            };
            let shared = client.complete(&opening.share).unwrap();
            Model::check_with(call, &opening, &closing, shared.secret_bytes());
        }
    }
}
