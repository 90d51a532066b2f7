//! The Service's transcript and key schedule agree with a client's.

use lurkt::Mode;
use lurkt_proto::{Group, Suite};
use lurkt_testkit::{
    TestHost, client_provider,
    forge::{ClientHello, Model},
    on_every_host,
};

use crate::rig::Rig;

on_every_host!(in_every_suite_full_resumed_and_retried, in_every_group,);

fn in_every_suite_full_resumed_and_retried(host: TestHost) {
    let rig = Rig::start(host);
    let first = ClientHello::default().sharing(Group::P256, &[4; 65]);
    for mode in [Mode::Passive, Mode::Active] {
        for suite in Suite::ALL {
            for retried in [None, Some(first.encode())] {
                let full = rig
                    .call(mode)
                    .but(|call| (call.suite, call.retried) = (*suite, retried));
                // A resumed handshake's own ticket works too.
                let resumed = full.resuming(&rig.session(&full));
                let (opening, closing) = rig.handshake(&resumed);
                assert!(opening.resumed);
                let model = Model::check(&resumed, &opening, &closing);
                assert!(rig.accepts(&full.resuming(&model.sessions[0])));
            }
        }
    }
}

fn in_every_group(host: TestHost) {
    let rig = Rig::start(host);
    for group in [
        Group::X25519MlKem768,
        Group::X25519,
        Group::P256,
        Group::P384,
    ] {
        let mut groups = client_provider().kx_groups.into_iter();
        let exchange = groups.find(|other| other.name() == group.code().into());
        let ephemeral = exchange.unwrap().start().unwrap();
        let mut client = ClientHello::default().sharing(group, ephemeral.pub_key());
        client.session_id.clear();
        let call = rig
            .call(Mode::Active)
            .from(&client)
            .but(|call| call.group = group);
        let (opening, closing) = rig.handshake(&call);
        assert_eq!(opening.share.len(), group.server_share_len());
        let shared = ephemeral.complete(&opening.share).unwrap();
        Model::check_with(&call, &opening, &closing, shared.secret_bytes());
    }
}
