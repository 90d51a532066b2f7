//! `lurkt engine`.

use std::num::NonZeroU32;

use clap::{ArgGroup, Subcommand};
use lurkt::link::format_key;
use lurkt_proto::{
    CallError, Reply,
    admin::{Admin, Terms},
    link::{Grant, Member, Role},
};
use serde::Serialize;

use super::member;
use crate::{
    args::Global,
    client::Client,
    enrol::Enrolment,
    error::{Exit, Result},
    output::{Output, or_dash},
    policy::{Printed, Required},
};

#[derive(Subcommand)]
pub(crate) enum Engine {
    /// Authorise an Engine, and write the file that it needs
    Add {
        name: String,
        /// The keys that it may use, or '*' for all of the tenant's, now and later
        #[arg(long, value_name = "A,B", required = true, value_delimiter = ',')]
        keys: Vec<String>,
        /// The most handshakes a second [default: none]
        #[arg(long, value_name = "N", value_parser = rate)]
        rate: Option<Rate>,
        #[command(flatten)]
        required: Required,
        #[command(flatten)]
        enrolment: Enrolment,
    },
    /// Change an Engine's keys and rate, or what it must prove, on its open links too
    #[command(group(ArgGroup::new("change").args(Required::FLAGS).required(true).multiple(true)))]
    #[command(group(ArgGroup::new("policy_change").args(Required::FLAGS).conflicts_with_all(["keys", "rate"])))]
    Set {
        name: String,
        /// The keys that it may use from now on, or '*'
        #[arg(long, value_name = "A,B", value_delimiter = ',', group = "change")]
        keys: Option<Vec<String>>,
        /// The most handshakes a second, or none
        #[arg(long, value_name = "N", value_parser = rate, group = "change")]
        rate: Option<Rate>,
        #[command(flatten)]
        required: Required,
    },
    /// Show an Engine, and what it must prove
    Show { name: String },
    /// List the Engines
    List,
    /// Cut an Engine off, at once and for good
    Revoke { name: String },
}

impl Engine {
    pub(crate) fn run(self, global: &Global) -> Result {
        let (client, output) = (&Client::open(global)?, global.output());
        match self {
            Self::Add {
                name,
                keys,
                rate,
                required,
                enrolment,
            } => {
                let grant = Grant {
                    keys: existing(client, keys)?,
                    rate: rate.and_then(|rate| rate.0),
                };
                let (name, policy) = (&name, required.policy()?);
                let terms = Terms {
                    policy,
                    expires: None,
                };
                member::add(client, output, name, &enrolment, |key| {
                    // A Service of 0.1.0 knows only the plain request.
                    match terms == Terms::default() {
                        true => Admin::AddMember {
                            name,
                            key,
                            role: Role::Engine(grant),
                        },
                        false => Admin::AddEngine {
                            name,
                            key,
                            grant,
                            terms,
                        },
                    }
                })
            }
            Self::Set {
                name,
                keys,
                rate,
                required,
            } => {
                let mut engine = member::find(client, &name, false)?;
                if engine.revoked {
                    let message =
                        format!("{name} is revoked; add it again with `lurkt engine add`");
                    return Err(Exit::Refused.because(message));
                }
                if keys.is_none() && rate.is_none() {
                    let (name, policy) = (&name, required.policy()?);
                    client.admin(Admin::SetPolicy { name, policy })?;
                    return show(client, output, &engine);
                }
                if let Role::Engine(grant) = &mut engine.role {
                    if let Some(keys) = keys {
                        grant.keys = existing(client, keys)?;
                    }
                    grant.rate = rate.map_or(grant.rate, |rate| rate.0);
                    let grant = grant.clone();
                    client.admin(Admin::SetGrant { name: &name, grant })?;
                }
                match output.json {
                    true => output.show(&Row::of(&engine), []),
                    false => list(output, &[engine]),
                }
            }
            Self::Show { name } => show(client, output, &member::find(client, &name, false)?),
            Self::List => list(output, &client.members(None)?),
            Self::Revoke { name } => member::revoke(client, output, &name, false),
        }
    }
}

/// Handshakes a second, or no limit.
#[derive(Clone, Copy)]
pub(crate) struct Rate(Option<NonZeroU32>);

fn rate(text: &str) -> std::result::Result<Rate, &'static str> {
    let limit = (text != "none").then(|| text.parse()).transpose();
    limit
        .map(Rate)
        .map_err(|_| "write a whole number from 1 up, or none")
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    keys: Vec<String>,
    rate: Option<NonZeroU32>,
    revoked: bool,
    public_key: String,
}

impl<'a> Row<'a> {
    fn of(member: &'a Member) -> Option<Self> {
        let Role::Engine(grant) = &member.role else {
            return None;
        };
        Some(Self {
            name: &member.name,
            keys: grant.keys.clone().unwrap_or_else(|| vec![ALL.to_owned()]),
            rate: grant.rate,
            revoked: member.revoked,
            public_key: format_key(member.key),
        })
    }
}

fn show(client: &Client, output: Output, engine: &Member) -> Result {
    #[derive(Serialize)]
    struct Shown<'a> {
        #[serde(flatten)]
        row: Row<'a>,
        require: Option<Printed>,
    }
    let reply = client.admin(Admin::Terms { name: &engine.name })?;
    let (Some(row), Reply::Terms(terms)) = (Row::of(engine), reply) else {
        return Err(CallError::BadReply.into());
    };
    let require = terms.policy.map(Printed);
    let mut lines = vec![
        format!("Engine {}: {}", row.name, member::state(row.revoked)),
        format!("Keys: {}", row.keys.join(",")),
        format!("Rate: {}", or_dash(row.rate)),
    ];
    lines.extend(match &require {
        Some(policy) => policy.lines("Must prove"),
        None => vec!["Must prove: nothing".to_owned()],
    });
    output.show(&Shown { row, require }, lines)
}

fn list(output: Output, members: &[Member]) -> Result {
    let rows: Vec<_> = members.iter().filter_map(Row::of).collect();
    output.list(&rows, ["NAME", "STATE", "RATE", "KEYS"], |row| {
        let state = member::state(row.revoked);
        [
            row.name.to_owned(),
            state,
            or_dash(row.rate),
            row.keys.join(","),
        ]
    })
}

/// The keys of a grant. The Service takes any name, so a slip would otherwise go unnoticed.
fn existing(client: &Client, names: Vec<String>) -> Result<Option<Vec<String>>> {
    let names: Vec<_> = names.iter().map(|name| name.trim().to_owned()).collect();
    if names.iter().any(|name| name == ALL) {
        return match names.len() {
            1 => Ok(None),
            _ => Err(Exit::Usage.because("--keys takes either '*' or names, not both")),
        };
    }
    for name in &names {
        client.admin(Admin::Key { name }).map_err(|error| {
            let error = error.about(format!("key {name}"));
            match error.exit {
                Exit::Refused => {
                    error.advise("see `lurkt key list`, or write --keys '*' with its quotes")
                }
                _ => error,
            }
        })?;
    }
    Ok(Some(names))
}

const ALL: &str = "*";
