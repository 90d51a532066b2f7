//! The key's owner sets its mode, and each mode gives the Engine only its due.

use lurkt::{Mode, Refusal::*};
use lurkt_proto::{
    Answer, Buffer, Group, Nonce, Reply, Request, Tls12, frame, hello::extension::KEY_SHARE,
};
use lurkt_testkit::{
    TestHost, client_provider,
    forge::{ClientHello, Model, encrypted_extensions, message},
    on_every_host,
};
use rustls::NamedGroup;

use crate::rig::{MODES, Rig};

on_every_host!(
    a_request_names_a_key_and_keeps_to_its_mode,
    an_active_key_signs_no_share_of_the_engines,
    an_active_reply_holds_no_secret_but_the_connections,
);

fn a_request_names_a_key_and_keeps_to_its_mode(host: TestHost) {
    let rig = Rig::start(host);
    for mode in MODES {
        let good = rig.call(mode);
        for other in MODES.into_iter().filter(|other| *other != mode) {
            let faulty = good.but(|call| call.mode = other);
            assert_eq!(rig.ask(&faulty.request()).err(), Some(WrongMode));
            assert_eq!(rig.open(&faulty, None).err(), Some(WrongMode));
        }
        rig.refuses(&good, &good.but(|call| call.key.name.push('2')), UnknownKey);
    }

    for good in [rig.call(Mode::Passive), rig.call(Mode::Keyless)] {
        for len in [0, 31, 33, 65_536 + 32] {
            rig.refuses(&good, &good.but(|call| call.share.resize(len, 0)), BadShare);
        }
    }

    // A keyless key has no key schedule here, so it has no tickets and no halves.
    let keyless = rig.call(Mode::Keyless);
    let session = rig.session(&rig.call(Mode::Active));
    rig.refuses(&keyless, &keyless.resuming(&session), WrongMode);
    assert_eq!(rig.open(&keyless, None).err(), Some(WrongMode));
}

/// Each place in a request where a share could go.
fn an_active_key_signs_no_share_of_the_engines(host: TestHost) {
    let rig = Rig::start(host);
    let good = rig.call(Mode::Active);
    let entry = [&[0, 29, 0, 32], &good.share[..]].concat();
    let server_hello = message(2, &entry);
    let extension = encrypted_extensions(&[(KEY_SHARE, entry)]);
    for (faulty, refusal) in [
        (good.but(|call| call.mode = Mode::Passive), WrongMode),
        (
            good.but(|call| call.hello.extend(&server_hello)),
            MalformedHello,
        ),
        (
            good.but(|call| call.retried = Some(server_hello.clone())),
            MalformedHello,
        ),
        (
            good.sending(&[&server_hello, &good.flight]),
            MalformedFlight,
        ),
        (
            good.sending(&[&extension, &good.certificate()]),
            ForbiddenExtension,
        ),
    ] {
        rig.refuses(&good, &faulty, refusal);
    }

    let older = Request::Tls12(Tls12 {
        key: &good.key.name,
        nonce: Nonce(good.nonce),
        hello: &good.hello,
        group: good.group,
        share: &good.share,
        scheme: good.scheme.unwrap(),
    });
    assert_eq!(rig.ask(&older).err(), Some(lurkt::Refusal::Tls12));
}

fn an_active_reply_holds_no_secret_but_the_connections(host: TestHost) {
    let rig = Rig::start(host);
    let mut groups = client_provider().kx_groups.into_iter();
    let x25519 = groups.find(|group| group.name() == NamedGroup::X25519);
    let mut session = None;
    for resumed in [false, true] {
        let ephemeral = x25519.unwrap().start().unwrap();
        let client = ClientHello::default().sharing(Group::X25519, ephemeral.pub_key());
        let call = match &session {
            Some(session) => rig.call(Mode::Active).resuming_from(client, session),
            None => rig.call(Mode::Active).from(&client),
        };
        let (opening, closing) = rig.handshake(&call);
        assert_eq!(opening.resumed, resumed);
        let shared = ephemeral.complete(&opening.share).unwrap();
        let mut model = Model::check_with(&call, &opening, &closing, shared.secret_bytes());

        let (handshake, application) = (&opening.handshake, &closing.application);
        let mut due = vec![
            &opening.share[..],
            &closing.exporter,
            &closing.tickets.issued[0],
        ];
        for traffic in [handshake, application] {
            due.extend([&*traffic.hash, &traffic.client, &traffic.server]);
        }
        if let Some(signature) = &closing.signature {
            due.extend([&*signature.hash, &signature.bytes]);
        }
        let due: usize = due.iter().map(|field| 1 + field.len()).sum();
        let mut bytes = Buffer::default();
        frame::encode(&mut bytes, &Answer::Ok(Reply::Handshake(opening, closing)));
        // The rest is tags, flags and the tickets' lifetime, with no room for another secret.
        assert!(bytes.len() - due < 16, "{} bytes more", bytes.len() - due);

        let psk = &model.sessions[0].psk;
        for secret in [
            shared.secret_bytes(),
            &model.handshake,
            &model.master,
            &model.resumption,
            psk,
        ] {
            assert!(!bytes.windows(16).any(|part| *part == secret[..16]));
        }
        session = model.sessions.pop();
    }
}
