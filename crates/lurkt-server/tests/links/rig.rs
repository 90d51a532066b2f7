//! A host that a test controls: it relays links in memory, and keeps records in a map.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use lurkt_crypto::Backend;
use lurkt_host::StateSecret;
use lurkt_proto::{
    Answer, Buffer, CallError, Refusal, Reply, Request,
    admin::{Admin, Settings},
    frame,
    link::PublicKey,
    operate::{Event, Operate, Stored, Turn},
};
use lurkt_service::{Caller, Service};
use lurkt_testkit::TestHost;

use crate::peer::{Link, Member};

pub(crate) struct Rig {
    launch: Box<dyn Fn() -> Channel>,
    channel: RefCell<Channel>,
    pub(crate) root: Vec<u8>,
    pub(crate) service: PublicKey,
    pub(crate) operator: Member,
    pub(crate) disk: RefCell<Disk>,
    /// What becomes of the next records. With `None` the Service is left waiting.
    pub(crate) storing: Cell<Option<Stored>>,
    pub(crate) next_link: Cell<u64>,
    /// Every request of the host's and every answer to it, encoded.
    pub(crate) seen: RefCell<Buffer>,
    pub(crate) events: RefCell<Vec<Event>>,
    /// The members whose links the Service has asked to have cut.
    pub(crate) cuts: RefCell<Vec<u64>>,
}

pub(crate) type Disk = BTreeMap<[u8; 16], Vec<u8>>;
type Channel = Box<dyn Fn(&Request<'_>) -> Answer>;

impl Rig {
    pub(crate) fn new(host: TestHost) -> Self {
        Self::with(host, Settings::default())
    }

    pub(crate) fn with(host: TestHost, settings: Settings) -> Self {
        Self::on(Box::new(move || {
            let host = host.operated(settings);
            Box::new(move |request| match host.call(request) {
                Ok(reply) => Ok(reply),
                Err(CallError::Refused(refusal)) => Err(refusal),
                Err(error) => panic!("the Service failed: {error}"),
            })
        }))
    }

    /// A Service that its host has not locked, and its clock, in milliseconds.
    pub(crate) fn clocked(settings: Settings) -> (Self, Rc<Cell<u64>>) {
        let clock = Rc::new(Cell::new(EPOCH));
        let shared = clock.clone();
        let rig = Self::on(Box::new(move || {
            let (clock, secret) = (shared.clone(), Box::new(StateSecret([7; 32].into())));
            let service = Service::new(Backend::aws_lc_rs(), settings).with_sealing(secret);
            Box::new(move |request| {
                let (mut input, mut output) = (Buffer::default(), Buffer::default());
                frame::write(&mut input, 0, request);
                service.call(Caller::Local, clock.get(), &input, &mut output)?;
                let answer = frame::Frame::first(&output, usize::MAX).unwrap();
                answer.unwrap().decode().unwrap()
            })
        }));
        (rig, clock)
    }

    fn on(launch: Box<dyn Fn() -> Channel>) -> Self {
        let (operator, channel) = (Member::new(), launch());
        let Ok(Reply::Created(created)) =
            channel(&Request::Operate(Operate::Init(operator.public)))
        else {
            panic!("no state was made");
        };
        let rig = Self {
            launch,
            channel: channel.into(),
            root: created.root.into_vec(),
            service: created.service,
            operator,
            disk: Disk::from([(created.record.id, created.record.bytes.into_vec())]).into(),
            storing: Some(Stored::Durably).into(),
            next_link: 0.into(),
            seen: RefCell::default(),
            events: RefCell::default(),
            cuts: RefCell::default(),
        };
        rig.load(&rig.root, &rig.records()).unwrap();
        rig
    }

    pub(crate) fn records(&self) -> Vec<Vec<u8>> {
        self.disk.borrow().values().cloned().collect()
    }

    /// Replaces the Service with a new one on the same records.
    #[track_caller]
    pub(crate) fn restart(&self) {
        self.restart_from(&self.root, &self.records()).unwrap();
    }

    pub(crate) fn restart_from(&self, root: &[u8], records: &[Vec<u8>]) -> Result<(), Refusal> {
        self.relaunch();
        self.load(root, records)
    }

    /// Replaces the Service with one that has no state.
    pub(crate) fn relaunch(&self) {
        *self.channel.borrow_mut() = (self.launch)();
    }

    fn load(&self, root: &[u8], records: &[Vec<u8>]) -> Result<(), Refusal> {
        self.operate(Operate::Unseal(root))?;
        for record in records {
            self.operate(Operate::Load(vec![record.clone().into()]))?;
        }
        let protection = "a test\u{1b}\n";
        self.operate(Operate::Serve { protection }).map(drop)
    }

    /// A request of the host's own.
    pub(crate) fn ask(&self, request: &Request<'_>) -> Answer {
        let answer = self.channel.borrow()(request);
        frame::encode(&mut self.seen.borrow_mut(), &(request, &answer));
        answer
    }

    pub(crate) fn operate(&self, request: Operate<'_>) -> Answer {
        self.ask(&Request::Operate(request))
    }

    /// Makes a request that gives a turn, and notes its events and its cut.
    pub(crate) fn turn(&self, request: Operate<'_>) -> Result<Turn, Refusal> {
        let Reply::Turn(turn) = self.operate(request)? else {
            panic!("not a turn");
        };
        assert!(!(turn.close && turn.more));
        self.events.borrow_mut().extend(turn.events.clone());
        self.cuts.borrow_mut().extend(turn.cut);
        Ok(turn)
    }

    pub(crate) fn connect(&self, member: &Member) -> Link<'_> {
        Link::open(self, member.config())
    }

    /// A link of the first operator's.
    pub(crate) fn admin(&self) -> Link<'_> {
        self.connect(&self.operator)
    }

    /// Creates a tenant, and gives its administrator, whose name is `boss`.
    pub(crate) fn add_tenant(&self, tenant: &str) -> Member {
        let boss = Member::new();
        let (admin, key) = ("boss", boss.public);
        self.admin()
            .admin(Admin::AddTenant { tenant, admin, key })
            .unwrap();
        boss
    }
}

/// Where a chosen clock starts. It is a whole number of minutes.
pub(crate) const EPOCH: u64 = 1_800_000_000_000;
