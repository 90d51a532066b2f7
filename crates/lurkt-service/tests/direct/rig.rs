//! An unlocked Service with a key in each mode.

use lurkt_crypto::Backend;
use lurkt_proto::{
    Answer, Buffer, KeyInfo, KeyKind, Mode, Refusal, Reply, Request, TicketId,
    admin::{Admin, KeySource, Settings},
    frame,
};
use lurkt_service::{Caller, Service};
use lurkt_testkit::{
    Authority,
    forge::{Call, Model, Session},
};

pub(crate) struct Rig {
    service: Service,
    keys: Vec<KeyInfo>,
}

/// A caller at a moment.
#[derive(Clone, Copy)]
pub(crate) struct Client<'a> {
    service: &'a Service,
    caller: Caller,
    now: u64,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with(Backend::aws_lc_rs(), Settings::default())
    }

    pub(crate) fn with(crypto: Backend, settings: Settings) -> Self {
        Self::on(Service::new(crypto, settings))
    }

    pub(crate) fn on(service: Service) -> Self {
        let mut rig = Self {
            service,
            keys: Vec::new(),
        };
        for mode in [Mode::Active, Mode::Passive, Mode::Keyless] {
            let identity = Authority::shared().issue(KeyKind::P256, &["localhost"]);
            let added = rig.local().ask(&Request::Admin(Admin::AddKey {
                tls12: false,
                name: &mode.to_string(),
                mode,
                source: KeySource::Pkcs8(&identity.pkcs8),
                chain: vec![identity.chain[0].to_vec()],
            }));
            match added {
                Ok(Reply::Key(info)) => rig.keys.push(info),
                other => panic!("{other:?}"),
            }
        }
        rig
    }

    /// A good full handshake for the key in this mode.
    pub(crate) fn call(&self, mode: Mode) -> Call {
        Call::new(self.keys.iter().find(|key| key.mode == mode).unwrap())
    }

    pub(crate) fn local(&self) -> Client<'_> {
        Client {
            service: &self.service,
            caller: Caller::Local,
            now: 1_800_000_000_000,
        }
    }

    pub(crate) fn engine(&self, id: u64) -> Client<'_> {
        Client {
            caller: Caller::Engine(id),
            ..self.local()
        }
    }
}

impl Client<'_> {
    pub(crate) fn after(mut self, milliseconds: u64) -> Self {
        self.now = self.now.saturating_add(milliseconds);
        self
    }

    pub(crate) fn exchange(self, input: &[u8], output: &mut Buffer) -> Result<(), Refusal> {
        self.service.call(self.caller, self.now, input, output)
    }

    /// The answers to a batch, by id.
    pub(crate) fn send(self, input: &[u8]) -> Result<Vec<Answer>, Refusal> {
        let mut output = Buffer::default();
        let result = self.exchange(input, &mut output);
        assert!(result.is_ok() || output.is_empty());
        let mut frames: Vec<_> = frame::split(&output, usize::MAX)
            .map(Result::unwrap)
            .collect();
        frames.sort_by_key(|frame| frame.id);
        result.map(|()| frames.iter().map(|frame| frame.decode().unwrap()).collect())
    }

    pub(crate) fn ask(self, request: &Request<'_>) -> Answer {
        self.send(&batch([request.clone()])).unwrap().remove(0)
    }

    /// Asserts that the handshake succeeds as the client expects, and says whether it resumes.
    #[track_caller]
    pub(crate) fn handshake(self, call: &Call) -> (bool, Model) {
        match self.ask(&call.request()) {
            Ok(Reply::Handshake(opening, closing)) => {
                (opening.resumed, Model::check(call, &opening, &closing))
            }
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    pub(crate) fn resumes(self, call: &Call, session: &Session) -> bool {
        self.handshake(&call.resuming(session)).0
    }

    pub(crate) fn session(self, call: &Call) -> Session {
        self.handshake(call).1.sessions.remove(0)
    }

    pub(crate) fn claim(self, session: &Session) -> Option<TicketId> {
        match self.ask(&Request::Claim(&session.ticket)) {
            Ok(Reply::Claimed(claim)) => claim,
            other => panic!("{other:?}"),
        }
    }

    pub(crate) fn open(self, call: &Call, claim: Option<TicketId>) -> Result<TicketId, Refusal> {
        match self.ask(&call.open(claim))? {
            Reply::Opened(_, handle) => Ok(handle),
            other => panic!("{other:?}"),
        }
    }
}

/// Frames whose ids count from zero.
pub(crate) fn batch<'a>(requests: impl IntoIterator<Item = Request<'a>>) -> Buffer {
    let mut input = Buffer::default();
    for (request, id) in requests.into_iter().zip(0..) {
        frame::write(&mut input, id, &request);
    }
    input
}
