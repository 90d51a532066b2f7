//! Clients: lawful ones of every taste, and damaged ones.

use std::{collections::HashMap, sync::LazyLock};

use fastrand::Rng;
use lurkt_proto::hello::extension::*;
use lurkt_testkit::{
    client_provider,
    forge::{ClientHello, codes, message, protocols, table, vector},
};
use ring::digest::{SHA256, digest};

use crate::{
    answer::{Answer, End, HANDSHAKE},
    site::{Site, Way},
    ticket::Ticket,
};

/// One client, which behaves the same to every server but for the ticket that it got from each.
pub(crate) struct Case {
    pub(crate) hello: ClientHello,
    pub(crate) offer: Option<Offer>,
    pub(crate) damaged: bool,
    /// Whether the damage is to the bytes on the wire, and not to the fields of the hello.
    garbled: bool,
    seed: u64,
}

/// How a ticket is offered.
pub(crate) struct Offer {
    /// How many unknown identities come before it.
    pub(crate) index: usize,
    /// The length of a false binder.
    pub(crate) false_binder: Option<usize>,
}

impl Case {
    pub(crate) fn generate(rng: &mut Rng) -> Self {
        let offer = chance(rng, 30).then(|| Offer {
            index: usize::from(chance(rng, 15)),
            false_binder: chance(rng, 20).then(|| pick(rng, &[32, 32, 32, 48, 49, 255])),
        });
        let mut hello = lawful(rng, offer.is_some());
        let damaged = chance(rng, 40);
        // Tickets differ in length between servers, so the same byte would not be the same field.
        let garbled = damaged && offer.is_none() && chance(rng, 40);
        if damaged && !garbled {
            damage(rng, &mut hello);
        }
        Self {
            hello,
            offer,
            damaged,
            garbled,
            seed: rng.u64(..),
        }
    }

    /// Sends the hello and, if the server asks for one, a second.
    pub(crate) fn play(&self, site: &Site, way: Way) -> Answer {
        let rng = &mut Rng::with_seed(self.seed);
        let ticket = self.offer.as_ref().map(|_| Ticket::get(site, way));
        let mut first = self.encode(&self.hello, ticket.as_ref(), &[]);
        let garble_records = self.garbled && chance(rng, 20);
        if self.garbled && !garble_records {
            mutate(rng, &mut first);
        }
        let mut wire = records(rng, &first);
        if garble_records {
            mutate(rng, &mut wire);
        }
        if self
            .hello
            .extensions
            .iter()
            .any(|(code, _)| *code == EARLY_DATA)
        {
            wire.extend([vec![23, 3, 3], vector(2, &[0xed; 40])].concat());
        }
        let mut sent = segments(rng, &wire);
        let answer = site.answer(way, sent.clone());
        let (Some(retry), End::Silence) = (&answer.retry, &answer.end) else {
            return answer;
        };

        let at = retry
            .windows(4)
            .rposition(|bytes| bytes == [0, 51, 0, 2])
            .unwrap();
        let group = u16::from_be_bytes([retry[at + 4], retry[at + 5]]);
        let mut second = self
            .hello
            .clone()
            .without(EARLY_DATA)
            .with(KEY_SHARE, shares(&[group]));
        match rng.u8(..10) {
            0 => second = self.hello.clone(),
            1 => damage(rng, &mut second),
            2 => {
                let other = [pick(rng, &GROUPS[..4])];
                second = second
                    .with(SUPPORTED_GROUPS, codes(2, other))
                    .with(KEY_SHARE, shares(&other));
            }
            _ => {}
        }
        let before = [
            message(254, digest(&SHA256, &first).as_ref()),
            retry.clone(),
        ]
        .concat();
        let second = self.encode(&second, ticket.as_ref(), &before);
        let change_cipher_spec = [20, 3, 3, 0, 1, 1].repeat(rng.usize(..2));
        let wire = [change_cipher_spec, records(rng, &second)].concat();
        sent.extend(segments(rng, &wire));
        site.answer(way, sent)
    }

    /// The message, with a binder that also covers the transcript `before` it.
    fn encode(&self, hello: &ClientHello, ticket: Option<&Ticket>, before: &[u8]) -> Vec<u8> {
        let (Some(offer), Some(ticket)) = (&self.offer, ticket) else {
            return hello.encode();
        };
        let identities = [&[16; 40][..], &ticket.identity];
        let with = |binder: &[u8]| {
            let (binders, from) = ([&[0; 32][..], binder], 1 - offer.index);
            hello
                .clone()
                .offering(&identities[from..], &binders[from..])
                .encode()
        };
        if let Some(len) = offer.false_binder {
            return with(&vec![1; len]);
        }
        let blank = with(&[0; 32]);
        let truncated = &blank[..blank.len() - 2 - 33 * (1 + offer.index)];
        with(&ticket.binder(&[before, truncated].concat()))
    }
}

fn lawful(rng: &mut Rng, resuming: bool) -> ClientHello {
    let mut suites = some(rng, 70, &SUITES);
    if resuming && chance(rng, 85) {
        suites.insert(0, 0x1301);
    }
    let groups = some(rng, 50, &GROUPS);
    let shared: Vec<_> = groups.iter().copied().filter(|_| chance(rng, 70)).collect();
    let alpn = pick(
        rng,
        &[
            &["h2"][..],
            &["http/1.1", "h2"],
            &["x", "http/1.1"],
            &["h2", "h2"],
            &["h3"],
        ],
    );
    let other_name = pick(rng, &["LOCALhost", "other.test", "localhost.", "127.0.0.1"]);
    let name = if chance(rng, 85) {
        "localhost"
    } else {
        other_name
    };
    let mut names = [vec![0], vector(2, name.as_bytes())].concat();
    if chance(rng, 5) {
        names.extend([9, 0, 1, 0]);
    }
    let tls13 = resuming || chance(rng, 85);
    let versions: &[u16] = match tls13 {
        true => pick(
            rng,
            &[&[0x0304][..], &[0x0304, 0x0303], &[0x7a7a, 0x0303, 0x0304]],
        ),
        false => pick(rng, &[&[0x0303][..], &[0x0303, 0x0302], &[0x0302]]),
    };
    let modes = pick(rng, &[&[1][..], &[1], &[1], &[0, 1], &[7, 1], &[0]]);
    let extensions = [
        (
            if tls13 { 100 } else { 30 },
            SUPPORTED_VERSIONS,
            codes(1, versions.to_vec()),
        ),
        (98, SUPPORTED_GROUPS, codes(2, groups)),
        (98, KEY_SHARE, shares(&shared)),
        (98, SIGNATURE_ALGORITHMS, codes(2, some(rng, 85, &SCHEMES))),
        (90, SERVER_NAME, vector(2, &names)),
        (40, ALPN, protocols(alpn)),
        (95, PSK_MODES, vector(1, modes)),
        (10, EARLY_DATA, vec![]),
        (10, 1, vec![2]),                      // max_fragment_length
        (30, 5, vec![1, 0, 0, 0, 0]),          // status_request
        (30, 11, vec![1, 0]),                  // ec_point_formats
        (5, 19, vec![2, 2, 0]),                // client_certificate_type
        (5, 20, vec![2, 2, 0]),                // server_certificate_type
        (20, 21, vec![0; rng.usize(..6000)]),  // padding
        (70, 23, vec![]),                      // extended_master_secret
        (20, 27, vec![2, 0, 2]),               // compress_certificate
        (20, 35, vec![]),                      // session_ticket
        (5, 44, vector(2, b"cookie")),         // cookie
        (10, 58, vec![3, 1]),                  // ticket_request
        (20, 0xff01, vec![0]),                 // renegotiation_info
        (30, 0x4a4a, vec![0; rng.usize(..3)]), // GREASE
    ];
    let mut extensions: Vec<_> = extensions
        .into_iter()
        .filter(|(percent, ..)| chance(rng, *percent))
        .map(|(_, code, body)| (code, body))
        .collect();
    rng.shuffle(&mut extensions);
    ClientHello {
        session_id: vec![7; pick(rng, &[0, 5, 32, 32])],
        suites: suites.into_iter().flat_map(u16::to_be_bytes).collect(),
        compression: if !tls13 && chance(rng, 20) {
            vec![1, 0]
        } else {
            vec![0]
        },
        extensions,
    }
}

fn damage(rng: &mut Rng, hello: &mut ClientHello) {
    let at = rng.usize(..hello.extensions.len());
    let mut replace = |code, body| *hello = hello.clone().with(code, body);
    match rng.u8(..14) {
        0 => replace(KEY_SHARE, shares(&[29, 23, 29])),
        1 => replace(KEY_SHARE, table(&GROUPS.map(|group| (group, vec![0; 32])))),
        2 => {
            let tail = pick(
                rng,
                &[&[0, 0, 1, b'a'][..], &[9], &[9, 0, 0, 0, 0, 1, b'a']],
            );
            replace(
                SERVER_NAME,
                vector(2, &[b"\0\0\x09localhost", tail].concat()),
            );
        }
        3 => *hello = hello.clone().offering(&[b"a", b"b"], &[&[0; 32]]),
        4 => mutate(rng, &mut hello.session_id),
        5 => mutate(rng, &mut hello.suites),
        6 => mutate(rng, &mut hello.compression),
        7 => drop(hello.extensions.remove(at)),
        8 => hello.extensions.push(hello.extensions[at].clone()),
        9 => hello.extensions[at].0 = rng.u16(..60),
        _ => mutate(rng, &mut hello.extensions[at].1),
    }
}

/// Favours the start, where the lengths are.
fn mutate(rng: &mut Rng, bytes: &mut Vec<u8>) {
    let reach = pick(rng, &[8, 150, usize::MAX]);
    let at = rng.usize(..=bytes.len().min(reach));
    match (rng.u8(..6), bytes.get_mut(at)) {
        (0, Some(_)) => bytes.truncate(at),
        (1, Some(byte)) => *byte = 0,
        (2, Some(byte)) => *byte = byte.wrapping_add(1),
        (3 | 4, Some(byte)) => *byte ^= 1 << rng.u8(..8),
        _ => bytes.insert(at, rng.u8(..)),
    }
}

fn records(rng: &mut Rng, message: &[u8]) -> Vec<u8> {
    let parts = message.chunks(pick(rng, &[3, 100, 1 << 14, 1 << 14]));
    parts
        .flat_map(|part| [vec![HANDSHAKE, 3, 3], vector(2, part)].concat())
        .collect()
}

fn segments(rng: &mut Rng, wire: &[u8]) -> Vec<Vec<u8>> {
    wire.chunks(pick(rng, &[61, 1400, usize::MAX]))
        .map(<[u8]>::to_vec)
        .collect()
}

/// The body of a `key_share` extension. The share of a group that no server has is arbitrary.
fn shares(groups: &[u16]) -> Vec<u8> {
    static SHARES: LazyLock<HashMap<u16, Vec<u8>>> = LazyLock::new(|| {
        let groups = client_provider().kx_groups.into_iter();
        groups
            .map(|group| {
                (
                    group.name().into(),
                    group.start().unwrap().pub_key().to_vec(),
                )
            })
            .collect()
    });
    let share = |group: &u16| (*group, SHARES.get(group).cloned().unwrap_or(vec![1; 8]));
    table(&groups.iter().map(share).collect::<Vec<_>>())
}

/// Each of `all` with this chance, in any order.
fn some(rng: &mut Rng, percent: u8, all: &[u16]) -> Vec<u16> {
    let mut some: Vec<_> = all
        .iter()
        .copied()
        .filter(|_| chance(rng, percent))
        .collect();
    rng.shuffle(&mut some);
    some
}

fn pick<T: Copy>(rng: &mut Rng, all: &[T]) -> T {
    all[rng.usize(..all.len())]
}

fn chance(rng: &mut Rng, percent: u8) -> bool {
    rng.u8(..100) < percent
}

const SUITES: [u16; 10] = [
    0x1301, 0x1302, 0x1303, 0x1304, 0xc02b, 0xc02f, 0xc030, 0xcca9, 0x00ff, 0x2a2a,
];
/// The four that the servers have come first.
const GROUPS: [u16; 7] = [0x11ec, 29, 23, 24, 25, 256, 0x3a3a];
const SCHEMES: [u16; 9] = [
    0x0403, 0x0503, 0x0804, 0x0805, 0x0806, 0x0807, 0x0401, 0x0501, 0x0201,
];
