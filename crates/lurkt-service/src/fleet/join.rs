//! How a replica joins: it offers a key share, and a replica answers with the root, encrypted to
//! that share, once a record says that it has been admitted.

use alloc::{collections::BTreeMap, string::String, vec::Vec};

use lurkt_crypto::parcel::{self, Recipient};
use lurkt_evidence::{Presentation, Role};
use lurkt_proto::{
    Refusal, Reply,
    change::Change,
    fleet::{Application, Replica, Standing},
    limits,
    operate::{Action, Event},
};

use super::Fleet;
use crate::{
    Service,
    admin::Plan,
    link::appraise,
    require,
    state::{Root, State},
    tenant::check_name,
};

/// This Service's own application.
pub(crate) struct Joining {
    recipient: Recipient,
    id: String,
}

/// Others' applications, each with the host's time when it last showed it.
#[derive(Default)]
pub(crate) struct Applicants(BTreeMap<String, (Application, u64)>);

impl Applicants {
    pub(crate) fn get(&self, id: &str) -> Result<Application, Refusal> {
        let (application, _) = self.0.get(id).ok_or(Refusal::UnknownReplica)?;
        Ok(application.clone())
    }

    pub(super) fn names(&self) -> Vec<(String, String)> {
        let applicants = self.0.iter();
        (applicants.map(|(id, (it, _))| (id.clone(), it.name.clone()))).collect()
    }

    pub(super) fn expire(&mut self, now: u64) {
        self.0.retain(|_, (_, shown)| now.abs_diff(*shown) < SHOWN);
    }
}

impl Fleet {
    /// The change that admits an applicant.
    pub(crate) fn admit(&self, application: &Application) -> Result<Plan, Refusal> {
        let id = application.id();
        require(self.replica(&id).is_none(), Refusal::NameTaken)?;
        require(self.present().len() < limits::REPLICAS, Refusal::Quota)?;
        let replica = Replica {
            id,
            name: application.name.clone(),
            standing: Standing::Serving,
        };
        Ok(Plan::after(&Change::Replica(replica), Reply::Done))
    }
}

impl Service {
    pub(super) fn apply_to_join(&self, name: &str) -> Result<Reply, Refusal> {
        check_name(name)?;
        let recipient = Recipient::new(&self.crypto)?;
        let mut application = Application {
            name: name.into(),
            share: recipient.share().to_vec(),
            presentation: None,
        };
        if let Some(endorsed) = self.endorsed() {
            application.presentation = Some(Presentation {
                proof: endorsed.prove(Role::Replica, &application.binding(), false)?,
                evidence: Some(endorsed.evidence.clone()),
            });
        }
        let id = application.id();
        *self.joining.lock() = Some(Joining { recipient, id });
        Ok(Reply::Application(application.into()))
    }

    /// Anyone can answer with a root, but only a fleet can with one that has its identity. The
    /// host compares that.
    pub(super) fn join(&self, welcome: &[u8]) -> Result<Reply, Refusal> {
        let Joining { recipient, id } = self.joining.lock().take().ok_or(Refusal::BadHandle)?;
        let root = recipient.open(welcome, CONTEXT).ok_or(Refusal::BadSeal)?;
        let root = Root {
            replica: Some(&id),
            ..Root::decode(&root)?
        };
        root.seal(self)
    }

    /// `now` is the host's word.
    pub(super) fn consider(&self, now: u64, application: Application) -> Result<Reply, Refusal> {
        let state = self.state()?;
        let (fleet, id) = (state.fleet()?, application.id());
        check_name(&application.name)?;
        let evidence = (application.presentation.as_ref()).and_then(|it| it.evidence.as_ref());
        require(
            application.share.len() <= 2048 && evidence.is_none_or(|it| it.quote.fits()),
            Refusal::TooLarge,
        )?;
        if let Some(replica) = fleet.replica(&id) {
            fleet.applicants.lock().0.remove(&id);
            require(replica.standing != Standing::Removed, Refusal::Drained)?;
            let root = state.root()?.encode();
            let welcome = parcel::seal(&self.crypto, &application.share, CONTEXT, root)?;
            return Ok(Reply::Bytes(welcome.into()));
        }
        if attested(state, &application, now).is_ok() {
            let event = Event {
                action: Action::AdmitReplica,
                subject: id,
                refusal: None,
            };
            // The policy is checked again while no change can come between.
            let plan =
                || attested(state, &application, now).and_then(|()| fleet.admit(&application));
            return self.change_unasked(event, plan).map(Reply::Turn);
        }
        let mut applicants = fleet.applicants.lock();
        applicants.expire(now);
        let room = applicants.0.len() < limits::APPLICANTS || applicants.0.contains_key(&id);
        require(room, Refusal::Quota)?;
        applicants.0.insert(id, (application, now));
        Ok(Reply::Done)
    }
}

/// Refuses an applicant that the operators' policy does not admit.
fn attested(state: &State, application: &Application, now: u64) -> Result<(), Refusal> {
    let policy = state.settings().admission.ok_or(Refusal::Forbidden)?;
    let presentation = application.presentation.as_ref();
    let presentation = presentation.ok_or(Refusal::Forbidden)?;
    let time = state.clock.read(now);
    require(time.trusted, Refusal::NoTime)?;
    let now = time.now / 1000;
    let claims = appraise(presentation, Role::Replica, &application.binding(), now)?;
    (policy.check(&claims, now)).map_err(|refused| Refusal::Evidence(refused.claim()))
}

const CONTEXT: &[u8] = b"lurkt welcome 1";

/// For how many milliseconds an application is remembered.
const SHOWN: u64 = 30_000;
