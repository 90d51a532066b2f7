//! Requests that use the tickets, claims and handles of earlier answers, and checks on the answers.

use std::{collections::HashMap, num::NonZero, sync::LazyLock};

use lurkt_crypto::Backend;
use lurkt_proto::{
    Answer, Block, Buffer, Closing, Group, KeyInfo, KeyKind, Mode, Nonce, Opening, Reply, Request,
    Scheme, Suite, TicketId, Tls12,
    admin::{Admin, KeySource},
    change::Change,
    fleet::{Application, Replicate, Standing},
    frame, hello, limits,
    link::{Grant, OPERATOR_TENANT, PublicKey, Role},
    operate::{Operate, Stored},
    time::{TimePolicy, TimeServer},
};
use lurkt_testkit::forge::{self, BASE_POINT, Call, ClientHello, Extension, Model, Session};

use crate::{
    fixture::{ED25519, MODES, NAMES, encode},
    input::{Input, long},
};

pub(crate) struct Requests {
    keys: Vec<KeyInfo>,
    /// Whether a key may have changed, so that a signature is no longer that of `keys`.
    rekeyed: bool,
    sent: u32,
    waiting: HashMap<u32, Sent>,
    sessions: Vec<(Call, Session)>,
    incomplete: Option<(Call, Model)>,
    claim: Option<(TicketId, Call)>,
    opened: Option<(TicketId, Call, Opening)>,
}

/// What it takes to check an answer, or to go on from it.
enum Sent {
    Whole(Call),
    Claim(Call),
    Open(Call),
    Close(Call, Opening),
    Other,
}

impl Requests {
    pub(crate) fn new(keys: Vec<KeyInfo>) -> Self {
        Self {
            keys,
            rekeyed: false,
            sent: 0,
            waiting: HashMap::new(),
            sessions: Vec::new(),
            incomplete: None,
            claim: None,
            opened: None,
        }
    }

    /// Up to four frames with true headers.
    pub(crate) fn batch(&mut self, input: &mut Input<'_>) -> Vec<u8> {
        let mut batch = Vec::new();
        for _ in 0..=input.byte() % 4 {
            let (mut body, mut sent) = self.request(input);
            if input.damage(&mut body) {
                sent = Sent::Other;
            }
            self.sent += 1;
            self.waiting.insert(self.sent, sent);
            let header = [&[frame::VERSION][..], &self.sent.to_be_bytes()].concat();
            batch.extend(forge::vector(4, &[header, body].concat()));
        }
        self.rekeyed |= decoded(&batch)
            .any(|request| matches!(request, Request::Admin(Admin::RemoveKey { .. })));
        batch
    }

    /// Stops the checks on answers, after frames from elsewhere that may have any id or effect.
    pub(crate) fn lose_track(&mut self) {
        self.rekeyed = true;
    }

    /// Asserts that a handshake's reply is what its client computes.
    pub(crate) fn answered(&mut self, id: u32, answer: Answer) {
        let (Some(sent), Ok(reply), false) = (self.waiting.remove(&id), answer, self.rekeyed)
        else {
            return;
        };
        match (sent, reply) {
            (Sent::Whole(call), Reply::Handshake(opening, closing))
            | (Sent::Close(call, opening), Reply::Closed(closing)) => {
                self.finished(call, &opening, &closing);
            }
            (Sent::Whole(call), Reply::Signed(signature)) => {
                assert_eq!((call.mode, call.key.mode), (Mode::Keyless, Mode::Keyless));
                assert!(Model::signs(&call, &call.share, &signature));
            }
            (Sent::Claim(call), Reply::Claimed(claim)) => self.claim = claim.map(|id| (id, call)),
            (Sent::Open(mut call), Reply::Opened(opening, handle)) => {
                call.offer = call.offer.filter(|_| opening.resumed);
                self.opened = Some((handle, call, opening));
            }
            (Sent::Other, _) => {}
            (_, reply) => panic!("the reply to another request: {reply:?}"),
        }
    }

    fn finished(&mut self, call: Call, opening: &Opening, closing: &Closing) {
        assert_eq!(call.mode, call.key.mode);
        let client = hello::ClientHello::parse(&call.hello).unwrap();
        // Only for the base point is the shared secret of an active key known here.
        if call.mode == Mode::Active && client.share(call.group.code()) != Some(&BASE_POINT) {
            return;
        }
        let model = Model::check(&call, opening, closing);
        let mut plain = Call::new(&call.key);
        plain.suite = call.suite;
        match closing.tickets.incomplete {
            true => self.incomplete = Some((plain, model)),
            false => self
                .sessions
                .extend(model.sessions.into_iter().map(|one| (plain.clone(), one))),
        }
    }

    fn request(&mut self, input: &mut Input<'_>) -> (Vec<u8>, Sent) {
        let other = |request: &Request<'_>| (encode(request), Sent::Other);
        match input.byte() % 16 {
            RAW => (input.long().to_vec(), Sent::Other),
            2 | 3 => {
                let call = self.resuming(input);
                (encode(&call.request()), Sent::Whole(call))
            }
            4 => {
                let (claim, call) = match self.claim.clone() {
                    Some((claim, call)) => (Some(claim), call),
                    None => (None, self.call(input)),
                };
                (encode(&call.open(claim)), Sent::Open(call))
            }
            5 if self.opened.is_some() => {
                let (handle, mut call, opening) = self.opened.take().unwrap();
                input.damage(&mut call.flight);
                (encode(&call.close(handle)), Sent::Close(call, opening))
            }
            6 => {
                let call = self.resuming(input);
                let ticket = call
                    .offer
                    .as_ref()
                    .map_or(&[][..], |offer| &offer.session.ticket);
                (encode(&Request::Claim(ticket)), Sent::Claim(call))
            }
            7 => other(&Request::Binder {
                claim: self
                    .claim
                    .as_ref()
                    .map_or(TicketId([0; 16]), |claim| claim.0),
                suite: *input.pick(Suite::ALL),
                hash: hash(input),
            }),
            8 => {
                let (hash, mut tickets) = (hash(input), Vec::new());
                if let Some((call, model)) = self.incomplete.take() {
                    for Session { ticket, .. } in &model.sessions {
                        tickets.push(TicketId(ticket[..].try_into().unwrap()));
                        self.sessions
                            .push((call.clone(), model.completed(ticket, &hash)));
                    }
                }
                other(&Request::Complete { tickets, hash })
            }
            9 => {
                let call = self.call(input);
                other(&Request::Tls12(Tls12 {
                    key: &call.key.name,
                    nonce: Nonce(call.nonce),
                    hello: &call.hello,
                    group: call.group,
                    share: &call.share,
                    scheme: *input.pick(Scheme::ALL),
                }))
            }
            10..=12 => other(input.pick(&OTHERS)),
            _ => {
                let call = self.call(input);
                (encode(&call.request()), Sent::Whole(call))
            }
        }
    }

    /// A good handshake with up to three changes. Changed extensions keep their lengths true.
    fn call(&self, input: &mut Input<'_>) -> Call {
        let (mut call, mut client) = (Call::new(input.pick(&self.keys)), ClientHello::default());
        let mut in_flight = [Vec::new(), Vec::new(), Vec::new()];
        let mut asks = false;
        for _ in 0..input.byte() % 4 {
            match input.byte() % 14 {
                0 => call.suite = *input.pick(Suite::ALL),
                1 => asks = true,
                2 => call.tickets = input.byte() % (limits::TICKETS + 2),
                3 => {
                    let (group, share) = input.pick(&SHARES);
                    let mut share = share.clone();
                    input.damage(&mut share);
                    client = client.sharing(*group, &share);
                    (call.group, call.share) = (*group, vec![4; group.server_share_len()]);
                }
                4 => call.retried = Some(client.clone().sharing(Group::X448, &[5; 56]).encode()),
                5 => call.mode = *input.pick(&MODES),
                6 => call.scheme = Scheme::ALL.get(usize::from(input.byte() % 9)).copied(),
                7 => client.extensions.push(extension(input)),
                8 => client = client.without(input.byte().into()),
                9 => {
                    let index = usize::from(input.byte()) % client.extensions.len();
                    input.damage(&mut client.extensions[index].1);
                }
                10 => in_flight[usize::from(input.byte() % 3)].push(extension(input)),
                11 => in_flight[0].push((hello::extension::ALPN, forge::protocols(&["h2"]))),
                12 => client.session_id = input.short().to_vec(),
                _ => call.secret = input.short().to_vec(),
            }
        }
        call.hello = client.encode();
        call.flight = forge::encrypted_extensions(&in_flight[0]);
        if asks {
            call.flight
                .extend(forge::certificate_request(&in_flight[1]));
        }
        call.flight
            .extend(forge::certificate(&[&call.key.chain[0]], &in_flight[2]));
        call
    }

    /// A handshake with a true binder for an earlier ticket, which may be spent or another key's.
    fn resuming(&self, input: &mut Input<'_>) -> Call {
        if self.sessions.is_empty() {
            return self.call(input);
        }
        let (mut call, mut session) = input.pick(&self.sessions).clone();
        if input.flag() {
            call = self.call(input);
        }
        input.damage(&mut session.ticket);
        let mut call = call.resuming(&session);
        input.damage(&mut call.offer.as_mut().unwrap().flight);
        call
    }
}

/// The ids of the whole frames at the start of `bytes`, sorted.
pub(crate) fn ids(bytes: &[u8]) -> Vec<u32> {
    let mut ids: Vec<_> = frame::split(bytes, usize::MAX)
        .flatten()
        .map(|frame| frame.id)
        .collect();
    ids.sort_unstable();
    ids
}

/// Whether a frame asks for a new RSA key, which takes up to seconds.
pub(crate) fn is_slow(frames: &[u8]) -> bool {
    decoded(frames).any(|request| match request {
        Request::Admin(Admin::AddKey {
            source: KeySource::Generate(kind),
            ..
        }) => {
            matches!(kind, KeyKind::Rsa2048 | KeyKind::Rsa3072 | KeyKind::Rsa4096)
        }
        _ => false,
    })
}

/// For each kind of request, the choices that make it a batch, and the same batch as frames.
pub(crate) fn samples(keys: &[KeyInfo]) -> Vec<(Vec<u8>, Vec<u8>)> {
    let session = Session {
        ticket: vec![1; 16],
        psk: vec![2; 32],
    };
    let calls: Vec<_> = (keys.iter().map(Call::new))
        .flat_map(|call| [call.asking_for_certificate(), call.resuming(&session), call])
        .collect();
    let handshakes = calls
        .iter()
        .flat_map(|call| [call.request(), call.open(None)]);
    let sample = |request: Request<'_>| {
        let mut frames = Buffer::default();
        frame::write(&mut frames, 1, &request);
        (
            [vec![0, RAW], long(&encode(&request))].concat(),
            frames.to_vec(),
        )
    };
    handshakes
        .chain(OTHERS.iter().cloned())
        .map(sample)
        .collect()
}

fn decoded(frames: &[u8]) -> impl Iterator<Item = Request<'_>> {
    frame::split(frames, usize::MAX)
        .flatten()
        .flat_map(|frame| frame.decode())
}

fn extension(input: &mut Input<'_>) -> Extension {
    (input.byte().into(), input.short().to_vec())
}

fn hash(input: &mut Input<'_>) -> Block {
    Block::new(&[6; 48][..*input.pick(&[32, 48, 0, 31])]).unwrap()
}

/// A valid client share for each group.
static SHARES: LazyLock<Vec<(Group, Vec<u8>)>> = LazyLock::new(|| {
    let groups = Backend::aws_lc_rs().provider().kx_groups.clone();
    let share = |group: &&dyn rustls::crypto::SupportedKxGroup| {
        Some((
            Group::from_code(group.name().into())?,
            group.start().ok()?.pub_key().to_vec(),
        ))
    };
    groups.iter().filter_map(share).collect()
});

/// The requests that are not part of a handshake.
static OTHERS: LazyLock<Vec<Request<'static>>> = LazyLock::new(|| {
    let (name, key, chain) = (NAMES[0], PublicKey([9; 32]), vec![ED25519.leaf.clone()]);
    let grant = Grant {
        keys: Some(vec![name.into()]),
        rate: 1.try_into().ok(),
    };
    let add = |source| Admin::AddKey {
        name: "new",
        mode: Mode::Active,
        tls12: false,
        source,
        chain: Vec::new(),
    };
    let admin = [
        add(KeySource::Generate(KeyKind::P256)),
        add(KeySource::Pkcs8(&ED25519.pkcs8)),
        add(KeySource::Sealed(b"lurkt-sealed\x01\0\0")),
        Admin::InstallChain { name, chain },
        Admin::SignX509 {
            name,
            body: b"\x30\x03\x02\x01\0",
        },
        Admin::Key { name },
        Admin::AllowTls12 { name, tls12: false },
        Admin::RemoveKey { name },
        Admin::AddMember {
            name: "revoked",
            key,
            role: Role::Engine(grant.clone()),
        },
        Admin::SetGrant {
            name: "engine",
            grant,
        },
        Admin::Revoke {
            tenant: None,
            name: "engine",
        },
        Admin::Revoke {
            tenant: Some("other"),
            name: "admin",
        },
        Admin::Members {
            tenant: None,
            after: "",
        },
        Admin::AddTenant {
            tenant: "new",
            admin: "admin",
            key,
        },
        Admin::Tenants,
        Admin::Seal { name },
        Admin::Lock,
        Admin::SetExpiry {
            name: "engine",
            expires: Some(1),
        },
        Admin::SetChallenges {
            name,
            challenges: Vec::new(),
        },
        Admin::SetTime(Some(TimePolicy {
            servers: vec![TimeServer {
                address: "time.test:5319".into(),
                key,
            }],
            quorum: NonZero::<u8>::MIN,
            max_age: NonZero::<u32>::MAX,
            handshakes: NonZero::<u32>::MIN,
        })),
        Admin::Overview,
        Admin::Backup(None),
        Admin::Restore {
            change: &REMOVAL,
            removed: true,
        },
        Admin::AllowReplicas,
        Admin::Fleet,
        Admin::Admit { id: name },
        Admin::SetStanding {
            id: name,
            standing: Standing::Drained,
        },
        Admin::SetAdmission(None),
    ];
    let replicate = [
        Replicate::Found { name },
        Replicate::Apply { name },
        Replicate::Join(&[0; 1200]),
        Replicate::Consider(Application {
            name: name.into(),
            share: vec![0; 1216],
            presentation: None,
        }),
        Replicate::Follow(&[2; 64]),
        Replicate::Report,
        Replicate::Hear(&[0; 64]),
        Replicate::Lease(u64::MAX),
    ];
    let operate = [
        Operate::Init(key),
        Operate::Serve { protection: "" },
        Operate::Link {
            link: 1,
            input: b"",
        },
        Operate::Stored(Stored::No),
        Operate::Restore(&REMOVAL),
        Operate::Restored(&ED25519.pkcs8),
        Operate::AskTime,
        Operate::TellTime {
            server: 0,
            packet: b"ROUGHTIM\x08\0\0\0\x01\0\0\0SREP",
        },
    ];
    [Request::Status, Request::Keys { after: "" }]
        .into_iter()
        .chain(admin.map(Request::Admin))
        .chain(operate.map(Request::Operate))
        .chain(replicate.map(Operate::Replicate).map(Request::Operate))
        .collect()
});

/// A part of a backup.
static REMOVAL: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let (tenant, name) = (OPERATOR_TENANT, "removed");
    Change::NoKey { tenant, name }.encode().to_vec()
});

/// The choice of a body that the fuzzer writes in full.
const RAW: u8 = 1;
