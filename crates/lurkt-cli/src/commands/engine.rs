//! `lurkt engine`.

use std::num::NonZeroU32;

use clap::{ArgGroup, Subcommand};
use lurkt::link::format_key;
use lurkt_proto::{
    CallError, Refusal, Reply, Request,
    admin::{Admin, Terms},
    link::{Grant, Member, Role},
};
use serde::Serialize;

use super::member;
use crate::{
    args::Global,
    certificate::date_of,
    client::Client,
    duration,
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
        /// End its grant after this long, such as 12h or 30d [default: never]
        #[arg(long, value_name = "DURATION", value_parser = life)]
        expires: Option<Life>,
        #[command(flatten)]
        required: Required,
        #[command(flatten)]
        enrolment: Enrolment,
    },
    /// Change an Engine's keys, rate and expiry, or what it must prove, on its open links too
    #[command(group(ArgGroup::new("change").args(Required::FLAGS).required(true).multiple(true)))]
    #[command(group(ArgGroup::new("policy_change").args(Required::FLAGS).conflicts_with_all(["keys", "rate", "expires"])))]
    Set {
        name: String,
        /// The keys that it may use from now on, or '*'
        #[arg(long, value_name = "A,B", value_delimiter = ',', group = "change")]
        keys: Option<Vec<String>>,
        /// The most handshakes a second, or none
        #[arg(long, value_name = "N", value_parser = rate, group = "change")]
        rate: Option<Rate>,
        /// End its grant this long from now, such as 12h or 30d, or never
        #[arg(long, value_name = "DURATION", value_parser = life, group = "change")]
        expires: Option<Life>,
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
                expires,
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
                    expires: expires.and_then(Life::end),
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
                expires,
                required,
            } => {
                let mut engine = member::find(client, &name, false)?;
                if engine.revoked {
                    let message =
                        format!("{name} is revoked; add it again with `lurkt engine add`");
                    return Err(Exit::Refused.because(message));
                }
                let regrant = keys.is_some() || rate.is_some();
                if !regrant && expires.is_none() {
                    let (name, policy) = (&name, required.policy()?);
                    client.admin(Admin::SetPolicy { name, policy })?;
                    return show(client, output, &engine);
                }
                if regrant && let Role::Engine(grant) = &mut engine.role {
                    if let Some(keys) = keys {
                        grant.keys = existing(client, keys)?;
                    }
                    grant.rate = rate.map_or(grant.rate, |rate| rate.0);
                    let grant = grant.clone();
                    client.admin(Admin::SetGrant { name: &name, grant })?;
                }
                if let Some(life) = expires {
                    let (name, expires) = (&name, life.end());
                    client.admin(Admin::SetExpiry { name, expires })?;
                }
                match output.json {
                    true => output.show(&Row::of(&engine, &terms(client, &name)?), []),
                    false => list(client, output, &[engine]),
                }
            }
            Self::Show { name } => show(client, output, &member::find(client, &name, false)?),
            Self::List => list(client, output, &client.members(None)?),
            Self::Revoke { name } => member::revoke(client, output, &name, false),
        }
    }
}

/// The tenant's Engines that are not revoked and whose grants never end.
pub(super) fn endless(client: &Client) -> Result<Vec<String>> {
    let members = client.members(None)?;
    let rows = rows(client, &members)?.into_iter();
    let endless = rows.filter(|row| !row.revoked && row.expires.is_none());
    Ok(endless.map(|row| row.name.to_owned()).collect())
}

/// The seconds for which a grant lasts, or for ever.
#[derive(Clone, Copy)]
pub(crate) struct Life(Option<NonZeroU32>);

impl Life {
    /// By this machine's clock, because the Service's may be its host's word.
    fn end(self) -> Option<u64> {
        self.0.map(|seconds| now() + u64::from(seconds.get()))
    }
}

fn life(text: &str) -> std::result::Result<Life, &'static str> {
    let wrong = "write a time with its unit, such as 90s, 15m, 12h or 30d; or never";
    let seconds = (text != "never").then(|| duration::parse(text).ok_or(wrong));
    seconds.transpose().map(Life)
}

fn now() -> u64 {
    lurkt_host::now() / 1000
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
    expires: Option<String>,
    expired: bool,
    public_key: String,
}

impl<'a> Row<'a> {
    fn of(member: &'a Member, terms: &Terms) -> Option<Self> {
        let Role::Engine(grant) = &member.role else {
            return None;
        };
        Some(Self {
            name: &member.name,
            keys: grant.keys.clone().unwrap_or_else(|| vec![ALL.to_owned()]),
            rate: grant.rate,
            revoked: member.revoked,
            expires: terms.expires.map(date_of),
            expired: terms.expires.is_some_and(|end| end <= now()),
            public_key: format_key(member.key),
        })
    }

    fn state(&self) -> String {
        match self.expired && !self.revoked {
            true => "expired".to_owned(),
            false => member::state(self.revoked),
        }
    }
}

fn terms(client: &Client, name: &str) -> Result<Terms> {
    match client.call(&Request::Admin(Admin::Terms { name })) {
        Ok(Reply::Terms(terms)) => Ok(terms),
        // A Service of 0.1.0 knows neither the request nor terms.
        Err(CallError::Refused(Refusal::MalformedRequest)) => Ok(Terms::default()),
        other => Err(other.err().unwrap_or(CallError::BadReply).into()),
    }
}

fn rows<'a>(client: &Client, members: &'a [Member]) -> Result<Vec<Row<'a>>> {
    let mut rows = Vec::new();
    for engine in members.iter().filter(|member| member.role != Role::Admin) {
        rows.extend(Row::of(engine, &terms(client, &engine.name)?));
    }
    Ok(rows)
}

fn show(client: &Client, output: Output, engine: &Member) -> Result {
    #[derive(Serialize)]
    struct Shown<'a> {
        #[serde(flatten)]
        row: Row<'a>,
        require: Option<Printed>,
    }
    let terms = terms(client, &engine.name)?;
    let row = Row::of(engine, &terms).ok_or(CallError::BadReply)?;
    let require = terms.policy.map(Printed);
    let mut lines = vec![
        format!("Engine {}: {}", row.name, row.state()),
        format!("Keys: {}", row.keys.join(",")),
        format!("Rate: {}", or_dash(row.rate)),
        format!("Expires: {}", row.expires.as_deref().unwrap_or("never")),
    ];
    lines.extend(match &require {
        Some(policy) => policy.lines("Must prove"),
        None => vec!["Must prove: nothing".to_owned()],
    });
    output.show(&Shown { row, require }, lines)
}

fn list(client: &Client, output: Output, members: &[Member]) -> Result {
    let heading = ["NAME", "STATE", "RATE", "KEYS", "EXPIRES"];
    output.list(&rows(client, members)?, heading, |row| {
        [
            row.name.to_owned(),
            row.state(),
            or_dash(row.rate),
            row.keys.join(","),
            or_dash(row.expires.as_ref()),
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
