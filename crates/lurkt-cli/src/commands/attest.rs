//! `lurkt attest`.

use clap::{Subcommand, ValueEnum};
use lurkt::attest::{Attester, Claims, Expectation, Kind, Policy, RootName, Tcb, policy_text};
use serde_json::json;

use crate::{
    args::Global,
    claims::Shown,
    client::Client,
    error::{Exit, Result},
    output::complain,
    policy::Printed,
};

#[derive(Subcommand)]
pub(crate) enum Attest {
    /// Show the evidence of a Service or of this machine, and how to pin it
    Show {
        /// Ask this machine's root of trust, and no Service: tpm, tpm:ADDRESS, tdx or snp
        #[arg(long, value_name = "ROOT")]
        root: Option<RootName>,
        /// What to print
        #[arg(long, value_enum, default_value_t = Format::Claims)]
        format: Format,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Format {
    /// All that the evidence says
    Claims,
    /// The value for --expect or --require
    Expect,
    /// A file for --policy or --require-policy
    Policy,
}

impl Attest {
    pub(crate) fn run(self, global: &Global) -> Result {
        let Self::Show { root, format } = self;
        let claims = match root {
            Some(root) => of_this_machine(&root, global)?,
            None => of_the_service(global)?,
        };
        let (shown, policy) = (Shown::of(&claims), pin(&claims)?);
        let pinned = match format {
            Format::Expect => shown.expect().parse().ok(),
            _ => Some(policy.clone()),
        };
        if let Some(Err(refused)) = pinned.map(|pinned| pinned.check(&claims, now())) {
            let warning = "pinning this is not enough, unless a policy file allows more";
            complain("warning", &format!("{warning}: {refused}"));
        }
        let lines = match format {
            Format::Claims => shown.lines(),
            Format::Expect => vec![shown.expect()],
            Format::Policy => policy_text(&policy).lines().map(String::from).collect(),
        };
        let data = json!({ "claims": shown, "expect": shown.expect(), "policy": Printed(policy) });
        global.output().show(&data, lines)
    }
}

fn of_this_machine(root: &RootName, global: &Global) -> Result<Claims> {
    let policy = global.policy()?;
    if root.root().target().is_ok_and(|target| target.is_some()) {
        return Err(Exit::Usage.because(format!(
            "only a running enclave can be quoted; serve it with --attest {root}, and leave out --root"
        )));
    }
    let attester = Attester::start(root.root()).map_err(|error| Exit::Failed.because(error))?;
    let claims = attester.evidence().verify(now()).and_then(|claims| {
        policy.map_or(Ok(()), |policy| policy.check(&claims, now()))?;
        Ok(claims)
    });
    claims.map_err(|refused| Exit::Failed.because(refused).about(root))
}

fn of_the_service(global: &Global) -> Result<Claims> {
    let client = Client::open(global)?;
    let claims = client.claims()?.ok_or_else(|| {
        Exit::Failed.because(
            "the Service does not attest; serve it with --attest ROOT, or ask this machine with --root ROOT",
        )
    })?;
    if global.remote().is_some() && !client.is_verified() {
        complain(
            "warning",
            "no policy has judged this; pin it only if you know that machine to be sound now",
        );
    }
    Ok(claims)
}

/// A policy for exactly this program. It allows neither debugging nor a platform rated as outdated.
fn pin(claims: &Claims) -> Result<Policy> {
    let measured = claims.measured().clone();
    let mut pinned = Expectation::new(claims.kind());
    match claims.kind() {
        // The same as its measurement, but a refusal can name the PCR.
        Kind::Tpm => {
            pinned.signers.extend(measured.signer);
            pinned.registers = measured.registers;
        }
        // AMD rates no platform, so the present versions become the floor.
        Kind::Snp => {
            pinned.measurements.push(measured.measurement);
            pinned.allow_tcb.push(Tcb::OutOfDate);
            pinned.min_platform = measured.platform;
        }
        Kind::Sgx | Kind::Tdx | Kind::Test => pinned.measurements.push(measured.measurement),
    }
    Policy::new(vec![pinned]).map_err(|error| Exit::Failed.because(error))
}

fn now() -> u64 {
    lurkt_host::now() / 1000
}
