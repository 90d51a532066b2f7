//! The flags that give a policy: what you expect of a Service, and what it requires of Engines.

use std::path::{Path, PathBuf};

use clap::{ArgMatches, Args, parser::ValueSource};
use lurkt::attest::{BadPolicy, Policy, load_policy, policy_text};
use serde::{Serialize, Serializer, ser::Error as _};

use crate::error::{Exit, Result};

/// What the Service must prove.
#[derive(Args)]
pub(crate) struct Expected {
    /// Go on only if the Service proves this measurement; repeat it to accept several
    #[arg(
        long,
        global = true,
        env = "LURKT_EXPECT",
        value_name = "KIND:MEASUREMENT",
        value_delimiter = ','
    )]
    expect: Vec<Policy>,
    /// Go on only if the Service's evidence meets the policy in this file
    #[arg(long, global = true, env = "LURKT_POLICY", value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Whether it is from the command line, and not the environment.
    #[arg(skip)]
    pub(crate) is_flag: bool,
}

impl Expected {
    /// Lets either flag override both variables.
    pub(crate) fn prefer_flags(&mut self, matches: &ArgMatches) {
        let given = |id| matches.value_source(id) == Some(ValueSource::CommandLine);
        self.is_flag = given("expect") || given("policy");
        match (given("expect"), given("policy")) {
            (true, false) => self.policy = None,
            (false, true) => self.expect.clear(),
            _ => {}
        }
    }

    pub(crate) fn policy(&self) -> Result<Option<Policy>> {
        if !self.expect.is_empty() && self.policy.is_some() {
            return Err(Exit::Usage.because(
                "give only one of --expect and --policy, or of LURKT_EXPECT and LURKT_POLICY",
            ));
        }
        any_of(&self.expect, self.policy.as_deref())
    }
}

/// What an Engine must prove.
#[derive(Args)]
pub(crate) struct Required {
    /// Serve only an Engine that proves this measurement; repeat it to accept several; or none
    #[arg(long, value_name = "KIND:MEASUREMENT", value_delimiter = ',', value_parser = requirement)]
    require: Vec<Requirement>,
    /// Serve only an Engine whose evidence meets the policy in this file
    #[arg(long, value_name = "FILE", conflicts_with = "require")]
    require_policy: Option<PathBuf>,
}

impl Required {
    /// The flags' ids.
    pub(crate) const FLAGS: [&str; 2] = ["require", "require_policy"];

    pub(crate) fn policy(&self) -> Result<Option<Policy>> {
        let policies: Vec<_> = self.require.iter().filter_map(|it| it.0.clone()).collect();
        if !policies.is_empty() && policies.len() < self.require.len() {
            return Err(
                Exit::Usage.because("--require takes either none or measurements, not both")
            );
        }
        any_of(&policies, self.require_policy.as_deref())
    }
}

#[derive(Clone)]
struct Requirement(Option<Policy>);

fn requirement(text: &str) -> std::result::Result<Requirement, BadPolicy> {
    let policy = (text != "none").then(|| text.parse()).transpose();
    policy.map(Requirement)
}

fn any_of(policies: &[Policy], file: Option<&Path>) -> Result<Option<Policy>> {
    if let Some(file) = file {
        let policy = load_policy(file).map_err(|error| Exit::Input.because(error))?;
        return Ok(Some(policy));
    }
    let all = policies.iter().flat_map(Policy::expectations).cloned();
    let policy = (!policies.is_empty()).then(|| Policy::new(all.collect()));
    (policy.transpose()).map_err(|error| Exit::Usage.because(error))
}

/// A policy in output. In JSON it has the keys of its file.
pub(crate) struct Printed(pub(crate) Policy);

impl Printed {
    /// Its file, indented under a label.
    pub(crate) fn lines(&self, label: &str) -> Vec<String> {
        let text = policy_text(&self.0);
        let lines = text.lines().filter(|line| !line.is_empty());
        let lines = lines.map(|line| format!("  {line}"));
        [format!("{label}:")].into_iter().chain(lines).collect()
    }
}

impl Serialize for Printed {
    fn serialize<S: Serializer>(&self, output: S) -> std::result::Result<S::Ok, S::Error> {
        let table = toml::from_str::<toml::Table>(&policy_text(&self.0));
        table.map_err(S::Error::custom)?.serialize(output)
    }
}
