//! `lurkt admin`.

use clap::Subcommand;
use lurkt::link::format_key;
use lurkt_proto::{admin::Admin::AddMember, link::Role};
use serde::Serialize;

use super::member;
use crate::{args::Global, client::Client, enrol::Enrolment, error::Result};

#[derive(Subcommand)]
pub(crate) enum Admin {
    /// Add an administrator to your tenant, and write its credential
    Add {
        name: String,
        #[command(flatten)]
        enrolment: Enrolment,
    },
    /// List your tenant's administrators
    List,
    /// Cut another administrator off
    Revoke { name: String },
}

impl Admin {
    pub(crate) fn run(self, global: &Global) -> Result {
        let (client, output) = (&Client::open(global)?, global.output());
        match self {
            Self::Add { name, enrolment } => {
                member::add(client, output, &name, &enrolment, |key| AddMember {
                    name: &name,
                    key,
                    role: Role::Admin,
                })
            }
            Self::List => {
                let members = client.members(None)?.into_iter();
                let admins = members.filter(|member| member.role == Role::Admin);
                let rows = admins.map(|admin| Row {
                    name: admin.name,
                    revoked: admin.revoked,
                    public_key: format_key(admin.key),
                });
                let heading = ["NAME", "STATE", "PUBLIC KEY"];
                output.list(&rows.collect::<Vec<_>>(), heading, |row| {
                    [
                        row.name.clone(),
                        member::state(row.revoked),
                        row.public_key.clone(),
                    ]
                })
            }
            Self::Revoke { name } => member::revoke(client, output, &name, true),
        }
    }
}

#[derive(Serialize)]
struct Row {
    name: String,
    revoked: bool,
    public_key: String,
}
