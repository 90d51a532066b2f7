//! What the Engine may and may not send after the ServerHello.

use lurkt::{Key, KeyKind, Refusal::*};
use lurkt_proto::{Scheme, hello::extension::*, limits};
use lurkt_testkit::{
    Authority, TestHost,
    forge::{
        ClientHello, Extension, certificate, certificate_request, encrypted_extensions, message,
        protocols, table, vector,
    },
    on_every_host,
};

use crate::rig::{MODES, Rig};

on_every_host!(
    messages_come_once_in_order_and_whole,
    extensions_belong_in_their_message_and_answer_the_client,
    the_certificate_is_the_keys,
    the_scheme_fits_the_key,
    a_handshake_issues_few_tickets,
);

fn messages_come_once_in_order_and_whole(host: TestHost) {
    let rig = Rig::start(host);
    for mode in MODES {
        let good = rig.call(mode).asking_for_certificate();
        let first = &encrypted_extensions(&[])[..];
        let (request, leaf) = (&certificate_request(&[])[..], &good.certificate()[..]);
        let longer = |whole: &[u8]| message(whole[0], &[&whole[4..], &[0]].concat());
        let context = |whole: &[u8]| message(whole[0], &[&[1, 0], &whole[5..]].concat());
        let server_hello = &message(2, &[0; 40])[..];
        let flights: [&[&[u8]]; _] = [
            &[],
            &[first],
            &[leaf],
            &[first, request],
            &[leaf, first],
            &[request, first, leaf],
            &[first, leaf, request],
            &[first, first, leaf],
            &[first, request, request, leaf],
            &[first, leaf, leaf],
            &[server_hello, first, leaf],
            &[first, leaf, &message(20, &[0; 32])],
            &[first, leaf, &[0]],
            &[first, &leaf[..leaf.len() - 1]],
            &[&longer(first), leaf],
            &[first, &longer(request), leaf],
            &[first, &longer(leaf)],
            &[first, &context(request), leaf],
            &[first, &context(leaf)],
            &[first, &certificate(&[], &[])],
            // CompressedCertificate, whose contents the Service cannot see.
            &[first, &message(25, &leaf[4..])],
        ];
        for flight in flights {
            rig.refuses(&good, &good.sending(flight), MalformedFlight);
        }
        rig.refuses(&good, &good.but(|call| call.scheme = None), MalformedFlight);
    }
}

fn extensions_belong_in_their_message_and_answer_the_client(host: TestHost) {
    const STATUS_REQUEST: u16 = 5;
    const SERVER_CERTIFICATE_TYPE: u16 = 20;
    let rig = Rig::start(host);
    let client = ClientHello::default()
        .with(STATUS_REQUEST, vec![1, 0, 0, 0, 0])
        .with(SERVER_CERTIFICATE_TYPE, vector(1, &[0, 2]))
        .with(EARLY_DATA, Vec::new())
        .with(0xfafa, Vec::new());
    let alpn = |names| (ALPN, protocols(names));
    let staple = || (STATUS_REQUEST, [vec![1], vector(3, b"ocsp")].concat());
    let authorities = || (47, vector(2, &vector(2, b"name")));
    let (name, x509) = ((SERVER_NAME, vec![]), (SERVER_CERTIFICATE_TYPE, vec![0]));
    let share = (KEY_SHARE, table(&[(29, vec![0x51; 32])]));

    for mode in MODES {
        let base = rig.call(mode).from(&client);
        let with = |first: &[Extension], request: &[Extension], entry: &[Extension]| {
            let leaf = certificate(&[&base.key.chain[0]], entry);
            base.sending(&[
                &encrypted_extensions(first),
                &certificate_request(request),
                &leaf,
            ])
        };
        let all = [name.clone(), alpn(&["h2"]), x509.clone()];
        let good = with(&all, &[authorities()], &[staple()]);
        let refuses = |faulty, refusal| rig.refuses(&good, &faulty, refusal);

        for stray in [
            share.clone(),
            (PRE_SHARED_KEY, vec![0, 0]),
            (0xfafa, vec![]),
        ] {
            let stray = &[stray];
            refuses(with(stray, &[], &[]), ForbiddenExtension);
            refuses(with(&[], stray, &[]), ForbiddenExtension);
            refuses(with(&[], &[], stray), ForbiddenExtension);
        }
        refuses(with(&[staple()], &[], &[]), ForbiddenExtension);
        refuses(with(&[], &[], &[alpn(&["h2"])]), ForbiddenExtension);
        refuses(with(&[(EARLY_DATA, vec![])], &[], &[]), EarlyData);

        refuses(
            with(&[alpn(&["h2"]), alpn(&["h2"])], &[], &[]),
            RepeatedExtension,
        );
        refuses(
            with(&[], &[authorities(), authorities()], &[]),
            RepeatedExtension,
        );
        refuses(with(&[], &[], &[staple(), staple()]), RepeatedExtension);

        refuses(with(&[alpn(&["h3"])], &[], &[]), NotOffered);
        for code in [SERVER_NAME, ALPN, SERVER_CERTIFICATE_TYPE, STATUS_REQUEST] {
            refuses(good.from(&client.clone().without(code)), NotOffered);
        }

        refuses(
            with(&[alpn(&["h2", "http/1.1"])], &[], &[]),
            MalformedFlight,
        );
        refuses(with(&[(SERVER_NAME, vec![0])], &[], &[]), MalformedFlight);
        // A raw public key: the client would not read the leaf as the Service has.
        let raw = (SERVER_CERTIFICATE_TYPE, vec![2]);
        refuses(with(&[raw], &[], &[]), MalformedFlight);
    }
}

fn the_certificate_is_the_keys(host: TestHost) {
    let rig = Rig::start(host);
    let stranger = Authority::shared().issue(KeyKind::P256, &["localhost"]);
    let other = &stranger.chain[0][..];
    for mode in MODES {
        let base = rig.call(mode);
        let own = &base.key.chain[0][..];
        let with =
            |chain: &[&[u8]]| base.sending(&[&encrypted_extensions(&[]), &certificate(chain, &[])]);
        let mut renewed = own.to_vec();
        *renewed.last_mut().unwrap() ^= 1;
        let longer = [own, &[0]].concat();
        let chains: [&[&[u8]]; _] = [
            &[other],
            &[other, own],
            &[&longer],
            &[&base.key.spki],
            &[&[]],
        ];
        for chain in chains {
            rig.refuses(&with(&[&renewed, other]), &with(chain), WrongCertificate);
        }
    }
}

fn the_scheme_fits_the_key(host: TestHost) {
    let kinds = [
        KeyKind::P256,
        KeyKind::P384,
        KeyKind::Ed25519,
        KeyKind::Rsa2048,
    ];
    let identities = kinds.map(|kind| Authority::shared().issue(kind, &["localhost"]));
    let keys = identities.iter().zip(kinds);
    let rig = Rig::with(
        host,
        keys.map(|(id, kind)| Key::name(id.key(), kind.to_string())),
    );
    for kind in kinds {
        let good = rig.call(kind);
        for scheme in Scheme::ALL {
            let call = good.but(|call| call.scheme = Some(*scheme));
            match kind.schemes().contains(scheme) {
                true => assert!(!rig.accepts(&call)),
                false => rig.refuses(&good, &call, WrongScheme),
            }
        }
    }
}

fn a_handshake_issues_few_tickets(host: TestHost) {
    let rig = Rig::start(host);
    // The limit holds even for a client that takes no tickets.
    for client in [
        ClientHello::default(),
        ClientHello::default().without(PSK_MODES),
    ] {
        let most = rig
            .call("active")
            .from(&client)
            .but(|call| call.tickets = limits::TICKETS);
        rig.refuses(&most, &most.but(|call| call.tickets += 1), TooLarge);
    }
    for count in [0, 1, limits::TICKETS] {
        let (_, closing) = rig.handshake(&rig.call("active").but(|call| call.tickets = count));
        assert_eq!(closing.tickets.issued.len(), usize::from(count));
    }
}
