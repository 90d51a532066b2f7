//! The far end of a link. It shares no code with the Engine's, and can be set up wrongly.

use std::{
    io::{Read, Write},
    num::NonZeroU32,
    sync::Arc,
};

use lurkt_crypto::Backend;
use lurkt_proto::{
    Answer, Buffer, KeyInfo, KeyKind, Mode, Refusal, Reply, Request,
    admin::{Admin, KeySource},
    frame, limits,
    link::{self, Grant, PROTOCOL, PublicKey, Role, Status},
    operate::{Operate, Peer, Stored, Turn},
};
use lurkt_testkit::{
    Authority, Identity, client_provider,
    forge::{Call, Model, Session},
};
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, Error, NamedGroup, SignatureScheme,
    SupportedProtocolVersion,
    client::{
        AlwaysResolvesClientRawPublicKeys,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
    sign::CertifiedKey,
    version::TLS13,
};

use crate::rig::Rig;

/// The key of an Engine or administrator.
#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) public: PublicKey,
    pub(crate) key: CertifiedKey,
}

impl Member {
    pub(crate) fn new() -> Self {
        let crypto = Backend::aws_lc_rs();
        let key = crypto
            .load(&crypto.generate(KeyKind::Ed25519).unwrap())
            .unwrap();
        Self {
            public: PublicKey::from_spki(key.spki()).unwrap(),
            key: CertifiedKey::new(vec![key.spki().to_vec().into()], key.signer().clone()),
        }
    }

    pub(crate) fn config(&self) -> ClientConfig {
        self.config_with(&TLS13, NamedGroup::X25519MLKEM768)
    }

    pub(crate) fn config_with(
        &self,
        version: &'static SupportedProtocolVersion,
        group: NamedGroup,
    ) -> ClientConfig {
        let mut provider = client_provider();
        provider.kx_groups.retain(|other| other.name() == group);
        let key = AlwaysResolvesClientRawPublicKeys::new(self.key.clone().into());
        let mut config = ClientConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&[version])
            .unwrap()
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyService))
            .with_client_cert_resolver(Arc::new(key));
        config.alpn_protocols = vec![PROTOCOL.to_vec()];
        config
    }
}

pub(crate) struct Link<'a> {
    rig: &'a Rig,
    pub(crate) id: u64,
    pub(crate) tls: ClientConnection,
    /// Who the Service has said that this is.
    pub(crate) peer: Option<Peer>,
    /// Whether the Service has closed it.
    pub(crate) closed: bool,
    received: Vec<u8>,
}

impl<'a> Link<'a> {
    /// A link on which nothing has been sent.
    pub(crate) fn new(rig: &'a Rig, config: ClientConfig) -> Self {
        let mut tls = ClientConnection::new(config.into(), "service".try_into().unwrap()).unwrap();
        tls.set_buffer_limit(None);
        Self {
            rig,
            id: rig.next_link.replace(rig.next_link.get() + 1),
            tls,
            peer: None,
            closed: false,
            received: Vec::new(),
        }
    }

    /// A link whose handshake has gone as far as it can.
    pub(crate) fn open(rig: &'a Rig, config: ClientConfig) -> Self {
        let mut link = Self::new(rig, config);
        link.flush();
        link
    }

    /// The TLS records that are waiting to be sent.
    pub(crate) fn output(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        while self.tls.wants_write() {
            self.tls.write_tls(&mut bytes).unwrap();
        }
        bytes
    }

    pub(crate) fn flush(&mut self) {
        while self.tls.wants_write() {
            let bytes = self.output();
            self.relay(&bytes);
        }
    }

    /// Gives bytes to the Service as an honest host does.
    pub(crate) fn relay(&mut self, bytes: &[u8]) {
        for mut input in bytes.chunks(limits::LINK_INPUT) {
            while !self.closed {
                let link = self.id;
                let turn = self.rig.turn(Operate::Link { link, input }).unwrap();
                if !self.follow(turn) {
                    break;
                }
                input = &[];
            }
        }
    }

    /// Does what a turn says, and tells whether another is due.
    pub(crate) fn follow(&mut self, turn: Turn) -> bool {
        self.peer = turn.peer.or(self.peer.take());
        self.closed |= turn.close;
        let mut output = &turn.output[..];
        while !output.is_empty()
            && self.tls.read_tls(&mut output).is_ok()
            && self.tls.process_new_packets().is_ok()
        {
            // It ends with an error once there is no more to read.
            let _ = self.tls.reader().read_to_end(&mut self.received);
        }
        let Some(record) = turn.store else {
            return turn.more;
        };
        let Some(stored) = self.rig.storing.get() else {
            return false;
        };
        if stored != Stored::No {
            self.rig
                .disk
                .borrow_mut()
                .insert(record.id, record.bytes.into_vec());
        }
        self.follow(self.rig.turn(Operate::Stored(stored)).unwrap())
    }

    /// Sends bytes inside TLS, and gives every answer so far with its id.
    pub(crate) fn send(&mut self, bytes: &[u8]) -> Vec<(u32, Answer)> {
        self.tls.writer().write_all(bytes).unwrap();
        self.flush();
        let received = std::mem::take(&mut self.received);
        let frames = frame::split(&received, limits::ANSWER).map(Result::unwrap);
        frames
            .map(|frame| (frame.id, frame.decode().unwrap()))
            .collect()
    }

    /// The answer to a request, or the reason that the Service gave for closing the link.
    #[track_caller]
    pub(crate) fn ask(&mut self, request: &Request<'_>) -> Answer {
        let [(id, answer)] = self.send(&framed(request)).try_into().unwrap();
        assert_eq!(id == 0, self.closed);
        answer
    }

    #[track_caller]
    pub(crate) fn admin(&mut self, request: Admin<'_>) -> Answer {
        self.ask(&Request::Admin(request))
    }

    #[track_caller]
    pub(crate) fn status(&mut self) -> Result<Status, Refusal> {
        match self.ask(&Request::Status)? {
            Reply::Status(status) => Ok(status),
            other => panic!("{other:?}"),
        }
    }

    /// Imports a new key, and gives a good handshake for it.
    #[track_caller]
    pub(crate) fn add_key(&mut self, name: &str) -> Call {
        self.import(name, &identity()).unwrap()
    }

    #[track_caller]
    pub(crate) fn import(&mut self, name: &str, identity: &Identity) -> Result<Call, Refusal> {
        match self.admin(import(name, Mode::Active, identity))? {
            Reply::Key(key) => Ok(Call::new(&key)),
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    pub(crate) fn add_member(&mut self, name: &str, role: Role) -> Result<Member, Refusal> {
        let member = Member::new();
        let key = member.public;
        self.admin(Admin::AddMember { name, key, role })
            .map(|_| member)
    }

    /// Adds an Engine that may use all of the tenant's keys.
    #[track_caller]
    pub(crate) fn add_engine(&mut self, name: &str) -> Member {
        self.add_member(name, Role::Engine(ALL)).unwrap()
    }

    #[track_caller]
    pub(crate) fn revoke(&mut self, name: &str) -> Result<(), Refusal> {
        self.admin(Admin::Revoke { tenant: None, name }).map(drop)
    }

    /// Checks a handshake as its client would, and says whether it resumed.
    #[track_caller]
    pub(crate) fn handshake(&mut self, call: &Call) -> Result<(bool, Model), Refusal> {
        match self.ask(&call.request())? {
            Reply::Handshake(opening, closing) => {
                Ok((opening.resumed, Model::check(call, &opening, &closing)))
            }
            other => panic!("{other:?}"),
        }
    }

    /// Why a handshake is refused, if it is.
    #[track_caller]
    pub(crate) fn refusal(&mut self, call: &Call) -> Option<Refusal> {
        self.handshake(call).err()
    }

    #[track_caller]
    pub(crate) fn session(&mut self, call: &Call) -> Session {
        self.handshake(call).unwrap().1.sessions.remove(0)
    }

    #[track_caller]
    pub(crate) fn resumes(&mut self, call: &Call, session: &Session) -> bool {
        self.handshake(&call.resuming(session)).unwrap().0
    }

    pub(crate) fn key_pages(&mut self) -> Vec<Vec<KeyInfo>> {
        pages(
            |key: &KeyInfo| &key.name,
            |after| match self.ask(&Request::Keys { after }) {
                Ok(Reply::Keys(page)) => page,
                other => panic!("{other:?}"),
            },
        )
    }

    pub(crate) fn member_pages(&mut self, tenant: Option<&str>) -> Vec<Vec<link::Member>> {
        pages(
            |member: &link::Member| &member.name,
            |after| match self.admin(Admin::Members { tenant, after }) {
                Ok(Reply::Members(page)) => page,
                other => panic!("{other:?}"),
            },
        )
    }

    /// The names of the keys that it may see, sorted.
    pub(crate) fn keys(&mut self) -> Vec<String> {
        sorted(self.key_pages().into_iter().flatten().map(|key| key.name))
    }

    /// The names of a tenant's members, sorted.
    pub(crate) fn members(&mut self, tenant: Option<&str>) -> Vec<String> {
        sorted(
            self.member_pages(tenant)
                .into_iter()
                .flatten()
                .map(|member| member.name),
        )
    }
}

impl Drop for Link<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // The Service may have been replaced by one without a state.
            let _ = self.rig.operate(Operate::Unlink(self.id));
        }
    }
}

/// A request as a frame. All have one id, as the first requests of an administrator's links do.
pub(crate) fn framed(request: &Request<'_>) -> Vec<u8> {
    let mut bytes = Buffer::default();
    frame::write(&mut bytes, 1, request);
    bytes.to_vec()
}

pub(crate) fn identity() -> Identity {
    Authority::shared().issue(KeyKind::P256, &["localhost"])
}

pub(crate) fn import<'a>(name: &'a str, mode: Mode, identity: &'a Identity) -> Admin<'a> {
    Admin::AddKey {
        name,
        mode,
        tls12: false,
        source: KeySource::Pkcs8(&identity.pkcs8),
        chain: vec![identity.chain[0].to_vec()],
    }
}

/// Pads a key's chain to `len` bytes in a Certificate message.
pub(crate) fn pad_chain(key: &KeyInfo, len: usize) -> Admin<'_> {
    let leaf = key.chain[0].clone();
    let padding = vec![0; len - leaf.len() - 10];
    Admin::InstallChain {
        name: &key.name,
        chain: vec![leaf, padding],
    }
}

pub(crate) fn only(keys: &[impl ToString]) -> Grant {
    Grant {
        keys: Some(keys.iter().map(ToString::to_string).collect()),
        rate: None,
    }
}

pub(crate) fn rated(rate: u32) -> Grant {
    Grant {
        keys: None,
        rate: NonZeroU32::new(rate),
    }
}

pub(crate) const ALL: Grant = Grant {
    keys: None,
    rate: None,
};

fn pages<T>(name: impl Fn(&T) -> &String, mut page: impl FnMut(&str) -> Vec<T>) -> Vec<Vec<T>> {
    let mut pages: Vec<Vec<T>> = Vec::new();
    loop {
        let last = pages.last().and_then(|page| page.last());
        match page(last.map_or("", |last| name(last))) {
            page if page.is_empty() => return pages,
            page => pages.push(page),
        }
    }
}

fn sorted(names: impl Iterator<Item = String>) -> Vec<String> {
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
}

#[derive(Debug)]
struct AnyService;

impl ServerCertVerifier for AnyService {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}
