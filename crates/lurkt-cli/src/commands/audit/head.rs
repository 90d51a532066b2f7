//! `lurkt audit head`, and the file that it writes.

use std::path::{Path, PathBuf};

use lurkt::link::{format_key, parse_key};
use lurkt_evidence::receipt::{Head, Position};
use lurkt_proto::admin::Receipts;
use serde::{Deserialize, Serialize};

use crate::{
    args::Global,
    enrol::write_new,
    error::{Exit, Result},
};

#[derive(clap::Args)]
pub(crate) struct Save {
    /// The key
    name: String,
    /// The file to write, which must not exist
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

impl Save {
    pub(super) fn run(self, global: &Global) -> Result {
        let (client, name) = (super::running(global)?, &self.name);
        let (receipts, next) = super::ledger(&client, name)?;
        if receipts == Receipts::Off {
            let advice = "it gives no receipts; turn them on with `lurkt key set --receipts`";
            return Err(Exit::Refused.because(advice).about(name));
        }
        let file = File {
            version: VERSION,
            service: format_key(client.service()),
            key: format!("{}/{name}", client.status()?.tenant),
            chain: next.map(|next| Chain {
                name: next.chain,
                receipts: next.sequence,
                last: next.previous,
            }),
        };
        let text = serde_json::to_string(&file).map_err(|error| Exit::Write.because(error))?;
        write_new(&self.out, &(text + "\n"))?;
        let (count, out) = (next.map_or(0, |next| next.sequence), self.out.display());
        let line = format!("Receipts of {name} in this run of the Service: {count}. Wrote {out}.");
        global.output().show(&file, [line])
    }
}

/// Reads what [`Save`] wrote.
pub(super) fn load(path: &Path) -> Result<Head> {
    let bytes = super::read(path, 1 << 16)?;
    let file = serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).ok();
    let head = (file.filter(|file: &File| file.version == VERSION)).and_then(|file| {
        Some(Head {
            service: parse_key(&file.service).ok()?.0,
            key: file.key,
            next: file.chain.map(|chain| Position {
                chain: chain.name,
                sequence: chain.receipts,
                previous: chain.last,
            }),
        })
    });
    let advice = "it is not a head that this lurkt reads; make one with `lurkt audit head`";
    head.ok_or_else(|| Exit::Input.because(advice).about(path.display()))
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: u32,
    service: String,
    key: String,
    chain: Option<Chain>,
}

#[derive(Serialize, Deserialize)]
struct Chain {
    #[serde(with = "hex")]
    name: [u8; 16],
    receipts: u64,
    /// The hash of the last receipt.
    #[serde(with = "hex")]
    last: [u8; 32],
}

const VERSION: u32 = 1;
