//! The flags that set a key's rules, and how rules are printed.

use std::{collections::BTreeSet, num::NonZeroU32};

use clap::{ArgAction, Args};
use lurkt_proto::{
    CallError, Reply,
    admin::{Admin, Receipts, Rule, Rules},
    limits,
};
use serde::Serialize;

use crate::{
    client::Client,
    error::Result,
    policy::{Printed, Required},
};

/// The rules of a new key.
#[derive(Args)]
pub(crate) struct NewRules {
    /// Sign a receipt for each handshake; the Service must attest
    #[arg(long)]
    receipts: bool,
    /// Receipts, from which you can get a connection's secrets for this long, such as 15m or 2h
    #[arg(long, value_name = "DURATION", value_parser = window)]
    accountable: Option<Window>,
    /// Keep it out of backups and off replicas, for good
    #[arg(long)]
    never_leaves: bool,
    #[command(flatten)]
    required: Required,
}

impl NewRules {
    pub(super) fn rules(&self) -> Result<Rules> {
        Ok(Rules {
            never_leaves: self.never_leaves,
            receipts: receipts(self.receipts, self.accountable.and_then(|it| it.0)),
            engines: self.required.policy()?,
        })
    }
}

/// A change to one of a key's rules.
#[derive(Args)]
pub(crate) struct RuleChange {
    /// Whether each handshake gets a receipt
    #[arg(long, action = ArgAction::Set)]
    receipts: Option<bool>,
    /// For how long you can get a connection's secrets from its receipt, or off
    #[arg(long, value_name = "DURATION", value_parser = window)]
    accountable: Option<Window>,
    /// Keep it out of later backups and off replicas, for good
    #[arg(long)]
    never_leaves: bool,
    #[command(flatten)]
    required: Required,
}

impl RuleChange {
    /// The new value of the rule that the flags name. What they do not name stays as in `old`.
    pub(super) fn rule(&self, old: &Rules) -> Result<Rule> {
        let was_on = old.receipts != Receipts::Off;
        Ok(match (self.receipts, self.accountable) {
            (Some(true), _) if was_on => Rule::Receipts(old.receipts),
            (Some(on), _) => Rule::Receipts(receipts(on, None)),
            (None, Some(Window(window))) => Rule::Receipts(receipts(was_on, window)),
            (None, None) if self.never_leaves => Rule::NeverLeaves,
            (None, None) => Rule::Engines(self.required.policy()?),
        })
    }
}

pub(super) fn fetch(client: &Client, name: &str) -> Result<Rules> {
    Ok(fetch_with_uri(client, name)?.0)
}

/// A key's rules, and its URI if it is in a token.
pub(super) fn fetch_with_uri(client: &Client, name: &str) -> Result<(Rules, Option<String>)> {
    match client.admin(Admin::Rules { name }) {
        Ok(Reply::Rules(rules, _, uri)) => Ok((rules, uri)),
        Ok(_) => Err(CallError::BadReply.into()),
        Err(error) => Err(error.about(format!("key {name}"))),
    }
}

/// The names of the keys that never leave.
pub(super) fn never_leaving(client: &Client) -> Result<BTreeSet<String>> {
    let (mut names, mut after) = (BTreeSet::new(), String::new());
    loop {
        let Reply::Names(page) = client.admin(Admin::NeverLeaving { after: &after })? else {
            return Err(CallError::BadReply.into());
        };
        match page.last() {
            Some(last) => after.clone_from(last),
            None => return Ok(names),
        }
        names.extend(page);
    }
}

#[derive(Serialize)]
pub(super) struct Shown {
    never_leaves: bool,
    receipts: bool,
    accountable_seconds: Option<NonZeroU32>,
    require: Option<Printed>,
}

impl Shown {
    pub(super) fn of(rules: Rules) -> Self {
        Self {
            never_leaves: rules.never_leaves,
            receipts: rules.receipts != Receipts::Off,
            accountable_seconds: match rules.receipts {
                Receipts::Accountable { window } => Some(window),
                _ => None,
            },
            require: rules.engines.map(Printed),
        }
    }

    /// One line or more for each rule that is set.
    pub(super) fn lines(&self) -> Vec<String> {
        let receipts = self.receipts.then(|| match self.accountable_seconds {
            Some(window) => format!("Receipts: on, accountable for {window} s"),
            None => "Receipts: on".to_owned(),
        });
        let required = self.require.iter();
        let required = required.flat_map(|policy| policy.lines("Its Engines must prove"));
        let stays = (self.never_leaves)
            .then(|| "Never leaves: no new backup or replica gets it".to_owned());
        stays.into_iter().chain(receipts).chain(required).collect()
    }
}

fn receipts(on: bool, window: Option<NonZeroU32>) -> Receipts {
    match (on, window) {
        (_, Some(window)) => Receipts::Accountable { window },
        (true, None) => Receipts::On,
        (false, None) => Receipts::Off,
    }
}

/// Seconds, or off.
#[derive(Clone, Copy)]
struct Window(Option<NonZeroU32>);

fn window(text: &str) -> std::result::Result<Window, &'static str> {
    if text == "off" {
        return Ok(Window(None));
    }
    let seconds = crate::duration::parse(text).filter(|seconds| seconds.get() <= limits::WINDOW);
    (seconds.map(|seconds| Window(Some(seconds))))
        .ok_or("write a time from 1s to 24h with its unit, such as 90s, 15m or 2h; or off")
}
