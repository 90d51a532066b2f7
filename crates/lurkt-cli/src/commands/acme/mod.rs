//! `lurkt cert acme`: obtains and renews a certificate for a key inside the Service.

mod account;
mod chain;
mod http;
mod job;
mod order;
mod proof;
mod schedule;
mod store;
mod waiter;

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use clap::{Args, value_parser};
use hyper::Uri;
use lurkt_proto::limits;
use rustls::pki_types::DnsName;

use self::job::{Job, Outcome};
use crate::{
    args::Global,
    error::{Exit, Result},
    output::complain,
};

#[derive(Args)]
pub(crate) struct Acme {
    /// The key, which is made inside the Service if it is missing
    name: String,
    /// A name for the certificate; repeat it, or separate names with commas
    #[arg(long, value_name = "NAME", required = true, value_delimiter = ',', value_parser = dns_name)]
    dns: Vec<String>,
    /// The CA's ACME directory
    #[arg(long, value_name = "URL", value_parser = https_url)]
    directory: String,
    /// Trust only these certificates for the directory [default: the system's roots]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Agree to the CA's terms of service
    #[arg(long)]
    agree_tos: bool,
    /// An email address at which the CA can reach you; it can be repeated
    #[arg(long, value_name = "ADDRESS")]
    contact: Vec<String>,
    /// The key identifier of an external account binding
    #[arg(long, value_name = "ID", requires = "eab_key_file")]
    eab_kid: Option<String>,
    /// A file with that binding's MAC key, in base64url
    #[arg(long, value_name = "FILE", requires = "eab_kid")]
    eab_key_file: Option<PathBuf>,
    /// Where the account is kept [default: beside --credential, or else in the state folder]
    #[arg(long, value_name = "FILE")]
    account: Option<PathBuf>,
    /// Use DNS-01, by running `PROGRAM present|cleanup RECORD VALUE`
    #[arg(long, value_name = "PROGRAM")]
    dns_hook: Option<PathBuf>,
    /// How long one run of the hook may take
    #[arg(long, value_name = "SECONDS", default_value_t = 300, requires = "dns_hook", value_parser = value_parser!(u64).range(1..=3600))]
    hook_timeout: u64,
    /// How long Engines or name servers get to see a challenge before the CA is told
    #[arg(long, value_name = "SECONDS", default_value_t = 5, value_parser = value_parser!(u64).range(0..=3600))]
    wait: u64,
    /// Renew now, even if it is not due or the last attempt failed
    #[arg(long)]
    force: bool,
    /// Stay running, and renew whenever it is due
    #[arg(long)]
    keep: bool,
}

impl Acme {
    pub(crate) fn run(self, global: &Global) -> Result {
        let job = Job::new(&self, global)?;
        if self.keep {
            return keep(&job);
        }
        match job.run()? {
            Outcome::Good { .. } => Ok(()),
            Outcome::Failed { error, .. } => Err(error),
        }
    }

    fn names(&self) -> Result<BTreeSet<String>> {
        let names: BTreeSet<_> = self.dns.iter().cloned().collect();
        if names.len() > limits::CHALLENGES {
            let most = limits::CHALLENGES;
            return Err(Exit::Usage.because(format!(
                "a certificate has at most {most} names; share them among several keys"
            )));
        }
        if self.dns_hook.is_none() && names.iter().any(|name| name.starts_with('*')) {
            return Err(Exit::Usage.because("a wildcard needs DNS-01; give --dns-hook PROGRAM"));
        }
        Ok(names)
    }
}

/// Runs the job until a signal. Only a mistake that shows at the start ends it sooner.
fn keep(job: &Job<'_>) -> Result {
    let (mut first, mut retry) = (true, MIN_RETRY);
    loop {
        let outcome = job.run();
        if job.waiter.is_stopped() {
            return Ok(());
        }
        let next = match outcome {
            Ok(Outcome::Good { next }) => Some(next),
            Ok(Outcome::Failed { error, next }) => {
                complain("error", &error.to_string());
                Some(next)
            }
            Err(error) if first && !matches!(error.exit, Exit::Unreachable | Exit::Failed) => {
                return Err(error);
            }
            Err(error) => {
                complain("error", &error.to_string());
                None
            }
        };
        let pause = next.map_or(retry, |next| next.saturating_sub(schedule::now()));
        retry = next.map_or(MAX_RETRY.min(2 * retry), |_| MIN_RETRY);
        first = false;
        let pause = Duration::from_secs(pause.clamp(1, MAX_SLEEP));
        if job.waiter.sleep(pause).is_err() {
            return Ok(());
        }
    }
}

/// The name as a CA writes it.
fn dns_name(text: &str) -> std::result::Result<String, &'static str> {
    let text = text.trim();
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    match DnsName::try_from(name.strip_prefix("*.").unwrap_or(&name)) {
        Ok(_) if !name.ends_with('.') => Ok(name),
        _ => Err("give a DNS name, not an address, and international names in their xn-- form"),
    }
}

fn https_url(text: &str) -> std::result::Result<String, &'static str> {
    match text.parse::<Uri>() {
        Ok(url) if url.scheme_str() == Some("https") => Ok(url.to_string()),
        _ => Err("give the directory's whole https:// address"),
    }
}

/// The seconds between tries while the Service or a file is out of reach.
const MIN_RETRY: u64 = 1;
const MAX_RETRY: u64 = 60;
/// After this many seconds it looks again, since the certificate or the clock may have changed.
const MAX_SLEEP: u64 = 6 * 60 * 60;
