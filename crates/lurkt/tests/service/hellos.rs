//! ClientHellos that do not parse strictly, and choices that the client did not offer.

use lurkt::{Mode, Refusal::*};
use lurkt_proto::{Group, Suite, hello::extension::*};
use lurkt_testkit::{
    TestHost, client_provider,
    forge::{BASE_POINT, ClientHello, codes, message, table, vector},
    on_every_host,
};

use crate::rig::{MODES, Rig};

on_every_host!(
    a_malformed_hello_is_refused,
    only_what_the_client_offered_is_chosen,
    a_retry_needs_a_first_hello_that_lacked_the_share,
    an_invalid_share_is_refused,
);

fn client() -> ClientHello {
    ClientHello::default()
}

fn changed(change: impl FnOnce(&mut ClientHello)) -> ClientHello {
    let mut client = client();
    change(&mut client);
    client
}

fn a_malformed_hello_is_refused(host: TestHost) {
    let rig = Rig::start(host);
    let whole = client().encode();
    let name = [vec![0], vector(2, b"localhost")].concat();
    let offering = client().offering(&[b"ticket"], &[&[0; 32]]);
    let mut malformed = vec![
        Vec::new(),
        whole[..whole.len() - 1].to_vec(),
        [&whole[..], &[0]].concat(),
        [&whole[..], &whole].concat(),
        message(1, &[&whole[4..], &[0]].concat()),
        message(2, &whole[4..]),
    ];
    let clients = [
        changed(|client| client.session_id.push(0)),
        changed(|client| client.suites.push(0)),
        changed(|client| client.compression = vec![1]),
        changed(|client| client.compression = vec![0, 1]),
        client().with(SUPPORTED_VERSIONS, vector(1, &[3, 4, 3])),
        client().with(SERVER_NAME, vector(2, &name.repeat(2))),
        client().with(SERVER_NAME, vector(2, &[&[1], &name[1..]].concat())),
        client().offering(&[b"one", b"two"], &[&[0; 32]]),
        offering.clone().with(0xfafa, Vec::new()),
    ];
    malformed.extend(clients.iter().map(ClientHello::encode));
    for index in 0..offering.extensions.len() {
        let mut client = offering.clone();
        client.extensions[index].1.push(0);
        malformed.push(client.encode());
    }

    for mode in MODES {
        let good = rig.call(mode).from(&offering);
        for hello in &malformed {
            let faulty = good.but(|call| call.hello = hello.clone());
            rig.refuses(&good, &faulty, MalformedHello);
        }

        let unknown = client().with(0xfafa, Vec::new());
        for extension in &unknown.extensions {
            let mut twice = unknown.clone();
            twice.extensions.insert(0, extension.clone());
            rig.refuses(&good.from(&unknown), &good.from(&twice), RepeatedExtension);
        }

        let shares = |second: Group| {
            let shares = [Group::X25519, second].map(|group| (group.code(), BASE_POINT.to_vec()));
            good.from(&client().with(KEY_SHARE, table(&shares)))
        };
        rig.refuses(&shares(Group::P256), &shares(Group::X25519), RepeatedShare);
    }
}

fn only_what_the_client_offered_is_chosen(host: TestHost) {
    let rig = Rig::start(host);
    for mode in MODES {
        let good = rig.call(mode);
        for client in [
            client().with(SUPPORTED_VERSIONS, codes(1, [0x0303])),
            client().without(SUPPORTED_VERSIONS),
            changed(|client| client.suites = Suite::Aes256Gcm.code().to_be_bytes().to_vec()),
            // The suite's bytes, but across two code points.
            changed(|client| client.suites = vec![0, 0x13, 0x01, 0]),
            client().with(SUPPORTED_GROUPS, codes(2, [Group::P256.code()])),
            client().sharing(Group::P256, &BASE_POINT),
            client().without(KEY_SHARE),
            client().with(SIGNATURE_ALGORITHMS, codes(2, [0x0804])),
            client().without(SIGNATURE_ALGORITHMS),
        ] {
            rig.refuses(&good, &good.from(&client), NotOffered);
        }
    }
}

fn a_retry_needs_a_first_hello_that_lacked_the_share(host: TestHost) {
    let rig = Rig::start(host);
    let first = client().sharing(Group::P256, &[4; 65]);
    for mode in MODES {
        let after = |first: Vec<u8>| rig.call(mode).but(|call| call.retried = Some(first));
        let good = after(first.encode());
        let trailing = [first.encode(), vec![0]].concat();
        let unoffered = first.clone().without(SUPPORTED_GROUPS).encode();
        rig.refuses(&good, &after(client().encode()), RepeatedShare);
        rig.refuses(&good, &after(trailing), MalformedHello);
        rig.refuses(&good, &after(unoffered), NotOffered);
    }
}

fn an_invalid_share_is_refused(host: TestHost) {
    let rig = Rig::start(host);
    for exchange in client_provider().kx_groups {
        let group = Group::from_code(exchange.name().into());
        let Some(group) = group.filter(|group| *group != Group::X448) else {
            continue;
        };
        let sharing = |share: &[u8]| {
            let call = rig.call(Mode::Active).from(&client().sharing(group, share));
            rig.ask(&call.but(|call| call.group = group).request())
        };
        let good = exchange.start().unwrap().pub_key().to_vec();
        assert!(sharing(&good).is_ok());

        // A point of low order, or one that is not on the curve.
        let mut degenerate = good.clone();
        degenerate[good.len() - 32..].fill(0);
        let mut invalid = vec![
            vec![],
            good[1..].to_vec(),
            [&good[..], &[0]].concat(),
            degenerate,
        ];
        if group == Group::X25519MlKem768 {
            // A coefficient past the modulus (FIPS 203, 7.2).
            invalid.push([&[0xff; 3], &good[3..]].concat());
        }
        for share in invalid {
            assert_eq!(sharing(&share).err(), Some(BadShare), "{group:?}");
        }
    }
}
