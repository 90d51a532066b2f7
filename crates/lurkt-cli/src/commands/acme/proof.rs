//! Publishes the answers to challenges, through the Engines or a DNS hook, and takes them back.

use std::{
    io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use instant_acme::{ChallengeType, KeyAuthorization};
use lurkt_host::x509;
use lurkt_proto::{
    CallError, KeyInfo, Reply, Request,
    admin::{Admin, Challenge, KeyChallenges},
};
use rustix::process::{Pid, Signal, kill_process_group};

use super::job::Job;
use crate::{
    client::Client,
    commands::key::x509_error,
    error::{Error, Exit, Result},
    output::complain,
};

/// What shows control of one name.
pub(super) struct Proof {
    /// Without a wildcard's `*.`.
    pub(super) name: String,
    pub(super) authorization: KeyAuthorization,
}

impl Job<'_> {
    pub(super) fn challenge_type(&self) -> ChallengeType {
        match self.args.dns_hook {
            Some(_) => ChallengeType::Dns01,
            None => ChallengeType::TlsAlpn01,
        }
    }

    /// Runs `validate` while `proofs` are published, and withdraws them whatever happens.
    pub(super) fn publishing(
        &self,
        key: &KeyInfo,
        proofs: &[Proof],
        validate: impl FnOnce() -> Result,
    ) -> Result {
        let validate = |()| {
            self.waiter.sleep(Duration::from_secs(self.args.wait))?;
            validate()
        };
        let Some(program) = &self.args.dns_hook else {
            let published = self.service(|client| publish(client, key, proofs));
            let outcome = published.and_then(validate);
            warn(self.service(|client| set(client, &key.name, Vec::new())));
            return outcome;
        };
        // A hook that failed may have done part of its work.
        let mut begun = Vec::new();
        let published = proofs.iter().try_for_each(|proof| {
            begun.push(proof);
            self.hook(program, "present", proof)
        });
        let outcome = published.and_then(validate);
        for proof in begun {
            warn(self.hook(program, "cleanup", proof));
        }
        outcome
    }

    fn hook(&self, program: &Path, action: &str, proof: &Proof) -> Result {
        let record = format!("_acme-challenge.{}.", proof.name);
        let failed = |cause: &dyn std::fmt::Display| {
            let subject = format!("the hook `{} {action} {record}`", program.display());
            Exit::Failed.because(cause).about(subject)
        };
        let mut child = Command::new(program)
            .args([action, &record, &proof.authorization.dns_value()])
            .stdin(Stdio::null())
            .stdout(io::stderr())
            .process_group(0)
            .spawn()
            .map_err(|error| failed(&error))?;
        let limit = Instant::now() + Duration::from_secs(self.args.hook_timeout);
        let error = loop {
            match child.try_wait().map_err(|error| failed(&error))? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => return Err(failed(&status)),
                None if Instant::now() > limit => break failed(&"it ran past --hook-timeout"),
                None => {}
            }
            if let Err(stopped) = self.waiter.sleep(Duration::from_millis(20)) {
                break stopped;
            }
        };
        // The child has not been reaped, so the group is still its own.
        let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
        let _ = child.wait();
        Err(error)
    }
}

fn publish(client: &Client, key: &KeyInfo, proofs: &[Proof]) -> Result {
    let answer = |proof: &Proof| {
        let digest = proof.authorization.digest();
        let digest = digest.as_ref().try_into().expect("SHA-256 gives 32 bytes");
        let certificate = x509::challenge(key, &proof.name, digest, &|it| client.call(it));
        Ok::<_, Error>(Challenge {
            name: proof.name.clone(),
            certificate: certificate.map_err(x509_error)?,
        })
    };
    let challenges = proofs.iter().map(answer).collect::<Result<_>>()?;
    displace(client, proofs)?;
    set(client, &key.name, challenges)
}

/// Removes challenges for the same names, such as a killed run leaves, which could hide ours.
fn displace(client: &Client, proofs: &[Proof]) -> Result {
    let mut after = String::new();
    loop {
        let page = match client.call(&Request::Challenges { after: &after })? {
            Reply::Challenges(page) if page.is_empty() => return Ok(()),
            Reply::Challenges(page) if page.iter().all(|it| it.key > after) => page,
            _ => return Err(CallError::BadReply.into()),
        };
        for KeyChallenges { key, challenges } in page {
            let is_ours = |it: &Challenge| proofs.iter().any(|proof| proof.name == it.name);
            let (ours, others): (Vec<_>, _) = challenges.into_iter().partition(is_ours);
            if !ours.is_empty() {
                set(client, &key, others)?;
            }
            after = key;
        }
    }
}

fn set(client: &Client, name: &str, challenges: Vec<Challenge>) -> Result {
    let set = client.admin(Admin::SetChallenges { name, challenges });
    set.map(drop)
}

fn warn(cleanup: Result) {
    if let Err(error) = cleanup {
        complain("warning", &format!("a challenge may remain: {error}"));
    }
}
