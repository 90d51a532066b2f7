//! `lurkt replica`.

use clap::{ArgGroup, Subcommand};
use lurkt::attest::{Claim, Policy, Refused};
use lurkt_evidence::Role;
use lurkt_proto::{
    CallError, Reply,
    admin::Admin,
    fleet::{self as proto, Application, Fleet, Sighting, Standing},
    link::OPERATOR_TENANT,
};
use serde::Serialize;
use serde_json::json;

use crate::{
    args::Global,
    client::Client,
    error::{Exit, Result},
    fleet::{self, label},
    output::{Output, or_dash},
    policy::{Printed, Required},
};

#[derive(Subcommand)]
pub(crate) enum Replica {
    /// List the replicas, and the applicants that wait
    List,
    /// Admit an applicant, which then gets every key
    #[command(mut_args(|flag| reword(flag, "Approve only an applicant")))]
    Approve {
        /// The id that `lurkt init --join` printed on the applicant's machine
        #[arg(value_parser = id)]
        id: String,
        #[command(flatten)]
        required: Required,
    },
    /// Set the evidence with which a replica joins without approval
    #[command(mut_args(|flag| reword(flag, "Admit any applicant")))]
    #[command(group(ArgGroup::new("policy_change").args(Required::FLAGS).required(true)))]
    Admit {
        #[command(flatten)]
        required: Required,
    },
    /// Send a replica's Engines to the other replicas
    Drain(Leaving),
    /// Let a drained replica serve again
    Resume {
        /// Its id, or its name if no other has it
        replica: String,
    },
    /// Take a replica out of the fleet for good; it still knows the keys
    Remove(Leaving),
    /// Let your tenant's keys go to the replicas that the operators choose, for good
    Allow,
}

impl Replica {
    pub(crate) fn run(self, global: &Global) -> Result {
        let (client, output) = (&Client::open(global)?, global.output());
        if !matches!(self, Self::List | Self::Allow) && client.status()?.tenant != OPERATOR_TENANT {
            return Err(Exit::Refused
                .because("only an operator manages replicas; use an operator's credential"));
        }
        match self {
            Self::List => list(client, output),
            Self::Approve { id, required } => approve(client, output, &id, required.policy()?),
            Self::Admit { required } => {
                let policy = required.policy()?;
                client.admin(Admin::SetAdmission(policy.clone()))?;
                let require = policy.map(Printed);
                let lines = admission(require.as_ref());
                output.show(&json!({ "require": require }), lines)
            }
            Self::Drain(leaving) => leaving.run(client, output, Standing::Drained),
            Self::Remove(leaving) => leaving.run(client, output, Standing::Removed),
            Self::Resume { replica } => {
                let replica = named(&fleet::fetch(client)?, &replica)?;
                set(client, output, &replica, Standing::Serving)
            }
            Self::Allow => {
                client.admin(Admin::AllowReplicas)?;
                let tenant = client.status()?.tenant;
                let line = format!("The keys of {tenant} may go to replicas.");
                output.show(&json!({ "allowed": tenant }), [line])
            }
        }
    }
}

/// A replica that is to stop serving.
#[derive(clap::Args)]
pub(crate) struct Leaving {
    /// Its id, or its name if no other has it
    replica: String,
    /// Go on even if no other replica is serving
    #[arg(long)]
    force: bool,
}

impl Leaving {
    fn run(self, client: &Client, output: Output, standing: Standing) -> Result {
        let fleet = fleet::fetch(client)?;
        let replica = named(&fleet, &self.replica)?;
        let serves = replica.standing == Standing::Serving;
        if serves && !self.force && !another_serves(client, &fleet, &replica)? {
            return Err(Exit::Refused.because(
                "no other replica is serving, so every handshake would fail; start or resume one, or give --force",
            ));
        }
        set(client, output, &replica, standing)
    }
}

/// Whether a replica other than `leaving` is to serve, and is alive and following the store.
fn another_serves(client: &Client, fleet: &Fleet, leaving: &proto::Replica) -> Result<bool> {
    let is_other = |it: &Sighting| {
        let is_private = it.replica.id == fleet.this && client.is_private();
        it.replica.id != leaving.id && it.replica.standing == Standing::Serving && !is_private
    };
    if !fleet.replicas.iter().any(is_other) {
        return Ok(false);
    }
    // A change that changes nothing, which only a live replica can confirm.
    let (id, standing) = (&leaving.id, leaving.standing);
    client.admin(Admin::SetStanding { id, standing })?;
    let fleet = fleet::fetch(client)?;
    let change = Some(fleet.sequence);
    let confirms = |it: &Sighting| is_other(it) && it.confirmed >= change;
    let covered = |fleet: &Fleet| fleet.replicas.iter().any(confirms);
    Ok(covered(&fleet::watch(client, fleet, covered)?))
}

/// The fleet, for `lurkt status`.
#[derive(Serialize)]
pub(super) struct Summary {
    replicas: Vec<Row>,
    require: Option<Printed>,
}

impl Summary {
    pub(super) fn fetch(client: &Client) -> Result<Option<Self>> {
        let Some(fleet) = fleet::find(client)? else {
            return Ok(None);
        };
        let Reply::Overview(overview) = client.admin(Admin::Overview)? else {
            return Err(CallError::BadReply.into());
        };
        Ok(Some(Self {
            replicas: Row::all(fleet),
            require: overview.service.admission.map(Printed),
        }))
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let rows = || self.replicas.iter();
        let count = |standing: &str| rows().filter(|row| row.standing == standing).count();
        let this = rows().find(|row| row.this);
        let mut lines = vec![
            this.map_or("Replica: removed".to_owned(), |row| {
                format!("Replica: {} ({}), {}", row.name, row.id, row.standing)
            }),
            format!(
                "Fleet: {} to serve, {} drained, {} behind, {} applying",
                count(&Standing::Serving.to_string()),
                count(&Standing::Drained.to_string()),
                rows().filter(|row| row.current == Some(false)).count(),
                count(APPLICANT),
            ),
        ];
        lines.extend(admission(self.require.as_ref()));
        lines
    }
}

/// The lines that say how replicas join.
fn admission(policy: Option<&Printed>) -> Vec<String> {
    match policy {
        Some(policy) => policy.lines("Replicas join by approval, or by proving"),
        None => vec!["Replicas join by approval only.".to_owned()],
    }
}

fn set(client: &Client, output: Output, replica: &proto::Replica, standing: Standing) -> Result {
    let id = &replica.id;
    client.admin(Admin::SetStanding { id, standing })?;
    let data = json!({ "id": id, "name": replica.name, "standing": standing.to_string() });
    let line = format!("{} is now {standing}.", label(replica));
    // A removed replica is no longer listed, so nothing is waited for.
    fleet::confirm_by(client, output, data, vec![line], |it| it.id == *id)
}

/// An id wins over a name, since an applicant chooses its own name.
fn named(fleet: &Fleet, text: &str) -> Result<proto::Replica> {
    let replicas = || fleet.replicas.iter();
    let found: Vec<_> = match replicas().find(|it| it.replica.id == text) {
        Some(one) => vec![one],
        None => replicas().filter(|it| it.replica.name == text).collect(),
    };
    match found[..] {
        [one] => Ok(one.replica.clone()),
        [] => Err(Exit::Refused.because(format!(
            "there is no replica {text}; see `lurkt replica list`"
        ))),
        _ => Err(Exit::Usage.because(format!(
            "several replicas have that name, so give an id: {}",
            fleet::labels(found)
        ))),
    }
}

fn approve(client: &Client, output: Output, id: &str, policy: Option<Policy>) -> Result {
    // The application may still be on its way through the store.
    let applies = |fleet: &Fleet| fleet.applicants.iter().any(|(other, _)| other == id);
    let joined = |fleet: &Fleet| fleet.replicas.iter().any(|it| it.replica.id == id);
    if joined(&fleet::watch(client, fleet::fetch(client)?, |it| {
        applies(it) || joined(it)
    })?) {
        return Err(Exit::Refused.because(format!("{id} has been admitted already")));
    }
    let application = match client.admin(Admin::Applicant { id })? {
        Reply::Application(application) if application.id() == id => application,
        _ => return Err(CallError::BadReply.into()),
    };
    if let Some(policy) = &policy {
        appraise(&application, policy)
            .map_err(|refused| Exit::Failed.because(refused).about("the applicant"))?;
    }
    client.admin(Admin::Admit { id })?;
    let name = &application.name;
    output.show(
        &json!({ "id": id, "name": name, "verified": policy.is_some() }),
        [format!("Approved {name} ({id}).")],
    )
}

/// Checks that the applicant's key share is in a Service that meets `policy`.
fn appraise(application: &Application, policy: &Policy) -> std::result::Result<(), Refused> {
    let missing = || Claim::Missing.because("run `lurkt init --join` with --attest");
    let presentation = application.presentation.as_ref().ok_or_else(missing)?;
    let now = lurkt_host::now() / 1000;
    let claims = (presentation.evidence.as_ref().ok_or_else(missing)?).verify(now)?;
    (presentation.proof).check(&claims, Role::Replica, &application.binding())?;
    policy.check(&claims, now)
}

#[derive(Serialize)]
struct Row {
    id: String,
    name: String,
    standing: String,
    /// Whether it is the one that answered.
    this: bool,
    /// Whether it has confirmed that one's latest change.
    current: Option<bool>,
    /// Milliseconds since the Unix epoch, by its own clock.
    reported: Option<u64>,
}

impl Row {
    /// The replicas, and then the applicants.
    fn all(fleet: Fleet) -> Vec<Self> {
        let replicas = fleet.replicas.into_iter().map(|it| Row {
            this: it.replica.id == fleet.this,
            current: Some(it.confirmed >= Some(fleet.sequence)),
            reported: it.reported,
            standing: it.replica.standing.to_string(),
            id: it.replica.id,
            name: it.replica.name,
        });
        let applicants = fleet.applicants.into_iter().map(|(id, name)| Row {
            id,
            name,
            standing: APPLICANT.to_owned(),
            this: false,
            current: None,
            reported: None,
        });
        let mut rows: Vec<_> = replicas.chain(applicants).collect();
        rows.sort_by_key(|row| (row.current.is_none(), row.name.clone()));
        rows
    }
}

fn list(client: &Client, output: Output) -> Result {
    let rows = Row::all(fleet::fetch(client)?);
    let ago = |time| format!("{} s ago", lurkt_host::now().saturating_sub(time) / 1000);
    output.list(&rows, ["ID", "NAME", "STANDING", "STATE", "HEARD"], |row| {
        [
            row.id.clone(),
            row.name.clone(),
            row.standing.clone(),
            or_dash(row.current.map(|is| if is { "current" } else { "behind" })),
            match row.this {
                true => "this one".to_owned(),
                false => or_dash(row.reported.map(ago)),
            },
        ]
    })
}

/// Anyone who can write to the store can apply under any name, so only a whole id will do.
fn id(text: &str) -> std::result::Result<String, &'static str> {
    let id = <[u8; 16] as hex::FromHex>::from_hex(text);
    id.map(hex::encode).map_err(|_| {
        "give the 32 hexadecimal digits that `lurkt init --join` printed on the applicant's machine"
    })
}

/// Makes the help of [`Required`] speak of applicants.
fn reword(flag: clap::Arg, subject: &str) -> clap::Arg {
    let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
    flag.help(help.replace("Serve only an Engine", subject))
}

const APPLICANT: &str = "applicant";
