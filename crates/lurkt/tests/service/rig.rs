//! A Service with a key in each mode, and what the tests assert of its answers.

use lurkt::{Builder, CallError, Key, KeyKind, Mode, Refusal, Service};
use lurkt_proto::{Answer, Closing, Opening, Reply, Request, TicketId};
use lurkt_testkit::{
    Authority, TestHost,
    forge::{Call, Model, Session},
};

pub(crate) struct Rig(Service);

impl Rig {
    /// Its keys are `active`, `passive` and `keyless`, and `twin`: `active` by another name.
    pub(crate) fn start(host: TestHost) -> Self {
        let identities = [(); 3].map(|()| Authority::shared().issue(KeyKind::P256, &["localhost"]));
        let keys = identities.iter().zip(MODES);
        let keys = keys.map(|(identity, mode)| identity.key().name(mode.to_string()).mode(mode));
        Self::with(host, keys.chain([identities[0].key().name("twin")]))
    }

    pub(crate) fn with(host: TestHost, keys: impl IntoIterator<Item = Key>) -> Self {
        Self::built(keys.into_iter().fold(host.builder(), Builder::key))
    }

    pub(crate) fn built(builder: Builder) -> Self {
        Self(builder.start().unwrap())
    }

    /// A good full handshake for the key of this name.
    pub(crate) fn call(&self, name: impl ToString) -> Call {
        let (keys, name) = (self.0.keys(), name.to_string());
        Call::new(keys.iter().find(|key| key.name == name).unwrap())
    }

    pub(crate) fn ask(&self, request: &Request<'_>) -> Answer {
        self.0.host().call(request).map_err(|error| match error {
            CallError::Refused(refusal) => refusal,
            other => panic!("{other}"),
        })
    }

    #[track_caller]
    pub(crate) fn handshake(&self, call: &Call) -> (Opening, Closing) {
        match self.ask(&call.request()) {
            Ok(Reply::Handshake(opening, closing)) => (opening, closing),
            other => panic!("{other:?}"),
        }
    }

    /// Asserts that the reply is what the client expects, and says whether it resumes.
    #[track_caller]
    pub(crate) fn accepts(&self, call: &Call) -> bool {
        match self.ask(&call.request()) {
            Ok(Reply::Handshake(opening, closing)) if call.mode != Mode::Keyless => {
                Model::check(call, &opening, &closing);
                opening.resumed
            }
            Ok(Reply::Signed(signature)) if call.mode == Mode::Keyless => {
                assert!(Model::signs(call, &call.share, &signature));
                false
            }
            other => panic!("{other:?}"),
        }
    }

    /// Asserts that `faulty` is refused, and that `control`, which lacks the fault, is not.
    #[track_caller]
    pub(crate) fn refuses(&self, control: &Call, faulty: &Call, refusal: Refusal) {
        assert_eq!(self.ask(&faulty.request()).err(), Some(refusal));
        assert_eq!(self.accepts(control), control.offer.is_some());
        if faulty.mode != Mode::Keyless && faulty.offer.is_none() {
            assert_eq!(self.halves(faulty, None).err(), Some(refusal), "in halves");
            let (opening, closing) = self.halves(control, None).unwrap();
            Model::check(control, &opening, &closing);
        }
    }

    /// The first ticket of this handshake.
    pub(crate) fn session(&self, call: &Call) -> Session {
        let (opening, closing) = self.handshake(call);
        Model::check(call, &opening, &closing).sessions.remove(0)
    }

    pub(crate) fn claim(&self, session: &Session) -> Option<TicketId> {
        match self.ask(&Request::Claim(&session.ticket)) {
            Ok(Reply::Claimed(claim)) => claim,
            other => panic!("{other:?}"),
        }
    }

    pub(crate) fn open(
        &self,
        call: &Call,
        claim: Option<TicketId>,
    ) -> Result<(Opening, TicketId), Refusal> {
        match self.ask(&call.open(claim))? {
            Reply::Opened(opening, handle) => Ok((opening, handle)),
            other => panic!("{other:?}"),
        }
    }

    pub(crate) fn halves(
        &self,
        call: &Call,
        claim: Option<TicketId>,
    ) -> Result<(Opening, Closing), Refusal> {
        let (opening, handle) = self.open(call, claim)?;
        match self.ask(&call.close(handle))? {
            Reply::Closed(closing) => Ok((opening, closing)),
            other => panic!("{other:?}"),
        }
    }
}

pub(crate) const MODES: [Mode; 3] = [Mode::Active, Mode::Passive, Mode::Keyless];
