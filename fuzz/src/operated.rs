//! A host for a Service that serves links, and members' ends of those links, all in memory.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    pin::pin,
    sync::LazyLock,
    task::{Context, Poll, Waker},
};

use lurkt::link::{Connector, Identity};
use lurkt_crypto::Backend;
use lurkt_proto::{
    Answer, Buffer, KeyInfo, Refusal, Reply, Request,
    admin::Admin,
    frame, limits,
    link::{Grant, PublicKey, Role},
    operate::{Created, Operate, Stored},
};
use lurkt_service::Service;
use rustls::ClientConnection;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::fixture::{self, ED25519, MODES, NAMES};

pub(crate) type Records = BTreeMap<[u8; 16], Vec<u8>>;

pub(crate) struct Host {
    service: Service,
    key: PublicKey,
    links: u64,
    /// The records that the Service has had stored since it started.
    pub(crate) stored: Records,
    /// What becomes of its next records.
    pub(crate) disk: Stored,
}

/// The host's view of one link.
pub(crate) struct Link {
    id: u64,
    pub(crate) seated: bool,
    pub(crate) closed: bool,
}

impl Host {
    pub(crate) fn start<'a>(
        root: &[u8],
        records: impl IntoIterator<Item = &'a Vec<u8>>,
    ) -> Result<Self, Refusal> {
        let service = fixture::service(Backend::aws_lc_rs(), false);
        let operate = |request| fixture::ask(&service, &Request::Operate(request));
        operate(Operate::Unseal(root))?;
        operate(Operate::Load(
            records
                .into_iter()
                .map(|record| record.clone().into())
                .collect(),
        ))?;
        let Reply::Serving(key) = operate(Operate::Serve { protection: "none" })? else {
            panic!("the Service is not serving");
        };
        Ok(Self {
            service,
            key,
            links: 0,
            stored: Records::new(),
            disk: Stored::Durably,
        })
    }

    pub(crate) fn operate(&self, request: Operate<'_>) -> Answer {
        fixture::ask(&self.service, &Request::Operate(request))
    }

    pub(crate) fn link(&mut self) -> Link {
        self.links += 1;
        Link {
            id: self.links,
            seated: false,
            closed: false,
        }
    }

    /// Gives a link `bytes` in pieces of `size`, with every turn that follows. Returns its output.
    pub(crate) fn carry(&mut self, link: &mut Link, bytes: &[u8], size: usize) -> Vec<u8> {
        let mut output = Vec::new();
        for input in bytes.chunks(size.min(limits::LINK_INPUT)) {
            let mut next = (!link.closed).then_some(Operate::Link {
                link: link.id,
                input,
            });
            while let Some(request) = next.take() {
                let Ok(Reply::Turn(turn)) = self.operate(request) else {
                    panic!("a turn was refused");
                };
                for event in &turn.events {
                    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-/".contains(&byte);
                    assert!(event.subject.bytes().all(plain), "{event:?}");
                }
                output.extend(turn.output);
                link.seated |= turn.peer.is_some();
                link.closed |= turn.close;
                if let Some(record) = turn.store {
                    if self.disk != Stored::No {
                        self.stored.insert(record.id, record.bytes.into_vec());
                    }
                    next = Some(Operate::Stored(self.disk));
                } else if turn.more && !link.closed {
                    next = Some(Operate::Link {
                        link: link.id,
                        input: &[],
                    });
                }
            }
        }
        output
    }
}

/// A member's end of a link.
pub(crate) struct Peer {
    pub(crate) link: Link,
    pub(crate) tls: ClientConnection,
    pub(crate) hello: Vec<u8>,
}

impl Peer {
    /// Makes the link's handshake with lurkt's own client, and then takes over its connection.
    pub(crate) fn connect(host: &mut Host, identity: &Identity) -> Self {
        let (near, mut far) = tokio::io::duplex(1 << 16);
        let (connector, mut link) = (Connector::new(host.key, identity), host.link());
        let mut connecting = pin!(connector.over(near));
        assert!(poll(&mut connecting).is_pending());
        let (mut hello, mut finished) = (Vec::with_capacity(1 << 12), Vec::with_capacity(1 << 12));
        ready(far.read_buf(&mut hello)).unwrap();
        ready(far.write_all(&host.carry(&mut link, &hello, usize::MAX))).unwrap();
        let (_, tls) = ready(connecting).unwrap().into_inner();
        ready(far.read_buf(&mut finished)).unwrap();
        let mut peer = Self { link, tls, hello };
        peer.tls.set_buffer_limit(None);
        peer.send(host, &finished, usize::MAX);
        peer
    }

    /// The records that carry `plaintext`.
    pub(crate) fn encrypt(&mut self, plaintext: &[u8]) -> Vec<u8> {
        let mut records = Vec::new();
        self.tls.writer().write_all(plaintext).unwrap();
        while self.tls.wants_write() {
            self.tls.write_tls(&mut records).unwrap();
        }
        records
    }

    /// Sends records in pieces of `size`, and returns the plaintext that comes back.
    pub(crate) fn send(&mut self, host: &mut Host, records: &[u8], size: usize) -> Vec<u8> {
        let (output, mut plaintext) = (host.carry(&mut self.link, records, size), Vec::new());
        let mut output = &output[..];
        while !output.is_empty() && self.tls.read_tls(&mut output).is_ok_and(|len| len > 0) {
            assert!(self.tls.process_new_packets().is_ok() || self.link.closed);
            // It ends with an error when there is no more for now.
            let _ = self.tls.reader().read_to_end(&mut plaintext);
        }
        plaintext
    }

    /// `None` if the link has closed.
    pub(crate) fn ask(&mut self, host: &mut Host, request: &Request<'_>) -> Option<Answer> {
        let mut frames = Buffer::default();
        frame::write(&mut frames, 1, request);
        let records = self.encrypt(&frames);
        let answers = self.send(host, &records, usize::MAX);
        let answer = frame::Frame::first(&answers, limits::ANSWER).unwrap()?;
        Some(answer.decode().unwrap())
    }
}

/// A state that an operator has filled over a link.
pub(crate) struct State {
    pub(crate) root: Vec<u8>,
    /// The records after each change.
    pub(crate) history: Vec<Records>,
    pub(crate) keys: Vec<KeyInfo>,
}

impl State {
    pub(crate) fn records(&self) -> &Records {
        self.history.last().unwrap()
    }

    fn new() -> Self {
        let [engine, operator, limited, other, revoked, _] =
            MEMBERS.each_ref().map(Identity::public);
        let Created { root, record, .. } = create(operator);
        let mut records = Records::from([(record.id, record.bytes.into_vec())]);
        let mut host = Host::start(&root, records.values()).unwrap();
        let mut peer = Peer::connect(&mut host, &MEMBERS[OPERATOR]);
        let add = |name, key, keys, rate: u32| Admin::AddMember {
            name,
            key,
            role: Role::Engine(Grant {
                keys,
                rate: rate.try_into().ok(),
            }),
        };
        let members = [
            add("engine", engine, None, 0),
            add("limited", limited, Some(vec![NAMES[0].into()]), 2),
            add("revoked", revoked, None, 0),
            Admin::Revoke {
                tenant: None,
                name: "revoked",
            },
            Admin::AddTenant {
                tenant: "other",
                admin: "admin",
                key: other,
            },
        ];
        let (mut history, mut keys) = (vec![records.clone()], Vec::new());
        for request in MODES
            .map(|mode| ED25519.add(mode))
            .into_iter()
            .chain(members.map(Request::Admin))
        {
            if let Reply::Key(info) = peer.ask(&mut host, &request).unwrap().unwrap() {
                keys.push(info);
            }
            records.append(&mut host.stored);
            history.push(records.clone());
        }
        Self {
            root: root.into_vec(),
            history,
            keys,
        }
    }
}

/// A new state with only its operator.
pub(crate) fn create(operator: PublicKey) -> Created {
    let service = fixture::service(Backend::aws_lc_rs(), false);
    match fixture::ask(&service, &Request::Operate(Operate::Init(operator))) {
        Ok(Reply::Created(created)) => created,
        other => panic!("{other:?}"),
    }
}

fn poll<F: Future>(future: F) -> Poll<F::Output> {
    pin!(future).poll(&mut Context::from_waker(Waker::noop()))
}

fn ready<F: Future>(future: F) -> F::Output {
    let Poll::Ready(output) = poll(future) else {
        panic!("the link's handshake has stalled");
    };
    output
}

pub(crate) static STATE: LazyLock<State> = LazyLock::new(State::new);

/// An Engine, the operator, an Engine with a narrow grant, another tenant's administrator, a
/// revoked Engine and a stranger.
pub(crate) static MEMBERS: LazyLock<[Identity; 6]> = LazyLock::new(|| {
    ["01", "02", "03", "04", "05", "06"].map(|seed| seed.repeat(32).parse().unwrap())
});

pub(crate) const OPERATOR: usize = 1;
