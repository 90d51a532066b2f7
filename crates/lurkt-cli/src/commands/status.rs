//! `lurkt status`.

use lurkt::link::format_key;
use lurkt_proto::CallError;
use serde::Serialize;

use super::{backup, key, member, replica::Summary};
use crate::{
    args::Global, claims::Shown, client::Client, error::Result, folder::Folder, store::Remembered,
};

pub(super) fn run(global: &Global) -> Result {
    let (mut report, mut can_ask) = (
        Report {
            running: true,
            ..Report::default()
        },
        true,
    );
    if global.remote().is_none() {
        let folder = Folder::named(global)?;
        report.service_key = format_key(folder.meta()?.service);
        report.state = Some(folder.path.display().to_string());
        report.at_rest = Some(folder.at_rest()?);
        report.store = folder.meta()?.store().map(Remembered::of);
        let probe = async {
            folder
                .connect(&folder.turn().await?)
                .await
                .map(|socket| socket.is_some())
        };
        report.running = crate::runtime()?.block_on(probe)?;
        can_ask = global.credential.is_some() || folder.operator().exists();
    }
    // A Service that cannot be asked must not seem to meet a policy.
    if (report.running && can_ask) || global.policy()?.is_some() {
        let client = Client::open(global)?;
        report.service_key = format_key(client.service());
        report.running = !client.is_private();
        report.live = report.running.then(|| Live::fetch(&client)).transpose()?;
    }
    global.output().show(&report, report.lines())
}

#[derive(Default, Serialize)]
struct Report {
    running: bool,
    service_key: String,
    state: Option<String>,
    at_rest: Option<String>,
    store: Option<Remembered>,
    #[serde(flatten)]
    live: Option<Live>,
}

impl Report {
    fn lines(&self) -> Vec<String> {
        let service = match (self.running, &self.live) {
            (false, _) => "not running; start it with `lurkt serve`",
            (true, None) => "running; give --credential FILE to see more",
            (true, Some(_)) => "running",
        };
        let mut lines = vec![
            format!("Service: {service}"),
            format!("Service key: {}", self.service_key),
        ];
        if let (Some(state), Some(at_rest)) = (&self.state, &self.at_rest) {
            lines.push(format!("State: {state}, {at_rest}"));
        }
        lines.extend(self.store.as_ref().map(Remembered::line));
        if let Some(live) = &self.live {
            lines.extend([
                format!("Key protection, as its host reports: {}", live.protection),
                format!("Attestation: {}", live.attestation.words()),
                format!("You: {}, of the tenant {}", live.admin, live.tenant),
                format!("Keys: {}", live.keys),
                format!("Engines: {}", live.engines),
                format!(
                    "Recovery key: {}",
                    live.recovery_key
                        .as_deref()
                        .unwrap_or("none; backups need `lurkt backup keygen`")
                ),
            ]);
            lines.extend(
                live.next_expiry
                    .iter()
                    .map(|end| format!("Next expiry: {end}")),
            );
            lines.extend(live.fleet.iter().flat_map(Summary::lines));
        }
        lines
    }
}

/// What only a running Service can tell.
#[derive(Serialize)]
struct Live {
    protection: String,
    attestation: Attestation,
    tenant: String,
    admin: String,
    keys: usize,
    engines: usize,
    recovery_key: Option<String>,
    next_expiry: Option<String>,
    fleet: Option<Summary>,
}

impl Live {
    fn fetch(client: &Client) -> Result<Self> {
        let (status, keys) = (client.status()?, client.keys()?);
        Ok(Self {
            protection: status.protection,
            attestation: Attestation::fetch(client)?,
            tenant: status.tenant,
            admin: status.name,
            keys: keys.len(),
            engines: member::count(&client.members(None)?).1,
            recovery_key: backup::fingerprint(client)?,
            next_expiry: keys
                .iter()
                .filter_map(key::leaf)
                .map(|leaf| leaf.expires())
                .min(),
            fleet: Summary::fetch(client)?,
        })
    }
}

#[derive(Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
enum Attestation {
    Off,
    /// Its quote or its proof does not verify here.
    Invalid {
        reason: String,
    },
    Unjudged {
        claims: Shown,
    },
    Verified {
        claims: Shown,
    },
}

impl Attestation {
    fn fetch(client: &Client) -> Result<Self> {
        Ok(match client.claims().map(|it| it.as_ref().map(Shown::of)) {
            Ok(None) => Self::Off,
            Ok(Some(claims)) if client.is_verified() => Self::Verified { claims },
            Ok(Some(claims)) => Self::Unjudged { claims },
            Err(CallError::Unattested(refused)) => Self::Invalid {
                reason: refused.to_string(),
            },
            Err(error) => return Err(error.into()),
        })
    }

    fn words(&self) -> String {
        match self {
            Self::Off => "off".to_owned(),
            Self::Invalid { reason } => format!("on, but {reason}"),
            Self::Unjudged { claims } => format!(
                "it claims {}; judge that with --expect or --policy",
                claims.summary()
            ),
            Self::Verified { claims } => format!("verified, {}", claims.summary()),
        }
    }
}
