//! `lurkt status`.

use lurkt::link::format_key;
use serde::Serialize;

use super::{key, member};
use crate::{args::Global, client::Client, error::Result, folder::Folder};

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
        let probe = async {
            folder
                .connect(&folder.turn().await?)
                .await
                .map(|socket| socket.is_some())
        };
        report.running = crate::runtime()?.block_on(probe)?;
        can_ask = global.credential.is_some() || folder.operator().exists();
    }
    if report.running && can_ask {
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
        if let Some(live) = &self.live {
            lines.extend([
                format!("Key protection, as its host reports: {}", live.protection),
                format!("You: {}, of the tenant {}", live.admin, live.tenant),
                format!("Keys: {}", live.keys),
                format!("Engines: {}", live.engines),
            ]);
            lines.extend(
                live.next_expiry
                    .iter()
                    .map(|end| format!("Next expiry: {end}")),
            );
        }
        lines
    }
}

/// What only a running Service can tell.
#[derive(Serialize)]
struct Live {
    protection: String,
    tenant: String,
    admin: String,
    keys: usize,
    engines: usize,
    next_expiry: Option<String>,
}

impl Live {
    fn fetch(client: &Client) -> Result<Self> {
        let (status, keys) = (client.status()?, client.keys()?);
        Ok(Self {
            protection: status.protection,
            tenant: status.tenant,
            admin: status.name,
            keys: keys.len(),
            engines: member::count(&client.members(None)?).1,
            next_expiry: keys
                .iter()
                .filter_map(key::leaf)
                .map(|leaf| leaf.expires())
                .min(),
        })
    }
}
