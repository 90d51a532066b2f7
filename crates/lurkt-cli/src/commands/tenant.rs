//! `lurkt tenant`.

use clap::Subcommand;
use lurkt_proto::{
    CallError, Reply,
    admin::Admin,
    link::{Member, OPERATOR_TENANT, Role},
};
use serde::Serialize;
use serde_json::json;

use super::member;
use crate::{
    args::Global,
    client::Client,
    enrol::Enrolment,
    error::{Exit, Result},
    fleet,
};

#[derive(Subcommand)]
pub(crate) enum Tenant {
    /// Add a tenant, and write the credential of its first administrator
    Add {
        name: String,
        #[command(flatten)]
        enrolment: Enrolment,
    },
    /// List the tenants
    List,
    /// Cut off all of a tenant's administrators and Engines, for good
    Revoke { name: String },
}

impl Tenant {
    pub(crate) fn run(self, global: &Global) -> Result {
        let (client, output) = (&Client::open(global)?, global.output());
        if client.status()?.tenant != OPERATOR_TENANT {
            return Err(Exit::Refused
                .because("only an operator manages tenants; use an operator's credential"));
        }
        match self {
            Self::Add { name, enrolment } => {
                enrolment.enrol(&name, client.service(), output, |key| {
                    let added = client.admin(Admin::AddTenant {
                        tenant: &name,
                        admin: FIRST_ADMIN,
                        key,
                    });
                    added
                        .map(drop)
                        .map_err(|error| error.about(format!("tenant {name}")))
                })
            }
            Self::List => {
                let Reply::Names(mut names) = client.admin(Admin::Tenants)? else {
                    return Err(CallError::BadReply.into());
                };
                names.sort_unstable();
                let rows = names.into_iter().map(|name| Row::fetch(client, name));
                let rows = rows.collect::<Result<Vec<_>>>()?;
                output.list(&rows, ["NAME", "ADMINS", "ENGINES"], |row| {
                    [
                        row.name.clone(),
                        row.admins.to_string(),
                        row.engines.to_string(),
                    ]
                })
            }
            Self::Revoke { name } => {
                revoke(client, &name).map_err(|error| error.about(format!("tenant {name}")))?;
                let line = format!("Revoked every administrator and Engine of {name}.");
                fleet::confirm(client, output, json!({ "revoked": name }), vec![line])
            }
        }
    }
}

#[derive(Serialize)]
struct Row {
    name: String,
    admins: usize,
    engines: usize,
}

impl Row {
    fn fetch(client: &Client, name: String) -> Result<Self> {
        let (admins, engines) = member::count(&client.members(Some(&name))?);
        Ok(Self {
            name,
            admins,
            engines,
        })
    }
}

/// Goes on until no member is left, since an administrator may be adding some meanwhile.
///
/// The first round takes in revoked members too, whose revocation may not have been stored.
fn revoke(client: &Client, name: &str) -> Result {
    if name == OPERATOR_TENANT {
        return Err(
            Exit::Refused.because("it is the operators' own; revoke its members one by one")
        );
    }
    let (tenant, mut unstored) = (Some(name), Ok(()));
    let mut members = client.members(tenant)?;
    while !members.is_empty() {
        members.sort_by_key(|member| member.role != Role::Admin);
        for Member { name, .. } in &members {
            match client.admin(Admin::Revoke { tenant, name }) {
                Err(error) if error.exit == Exit::NotStored => unstored = Err(error),
                outcome => drop(outcome?),
            }
        }
        members = client.members(tenant)?;
        members.retain(|member| !member.revoked);
    }
    unstored.map_err(|error| member::revocation_failed(client, error))
}

const FIRST_ADMIN: &str = "admin";
