//! `lurkt backup keygen`.

use std::path::PathBuf;

use lurkt_proto::{admin::Admin, backup::Previous};
use lurkt_server::backup::RecoveryKey;
use serde_json::json;

use super::{fingerprint, load_key, not_written};
use crate::{
    args::Global,
    client::Client,
    error::{Exit, Result},
};

#[derive(clap::Args)]
pub(crate) struct Keygen {
    /// The file to write, which must not exist
    key: PathBuf,
    /// The recovery key that this one replaces
    #[arg(long, value_name = "KEY")]
    old_key: Option<PathBuf>,
    /// Replace a lost recovery key; no later backup will have the keys that exist now
    #[arg(long, conflicts_with = "old_key")]
    old_key_lost: bool,
}

impl Keygen {
    pub(super) fn run(self, global: &Global) -> Result {
        let old = self.old_key.as_deref().map(load_key).transpose()?;
        let client = Client::open(global)?;
        let previous = match (fingerprint(&client)?, &old) {
            (None, _) => Previous::None,
            (Some(_), None) if self.old_key_lost => Previous::Lost,
            (Some(set), Some(old)) if set == hex::encode(old.public().fingerprint()) => {
                old.unlock()
            }
            (Some(set), _) => {
                return Err(Exit::Refused.because(format!(
                    "the tenant has the recovery key {set}; name that one with --old-key, or give it up with --old-key-lost"
                )));
            }
        };

        // The Service never has a key whose private half is not on a disk.
        let key = RecoveryKey::generate().map_err(|error| Exit::Failed.because(error))?;
        (key.save(&self.key)).map_err(|error| not_written(&self.key, &error))?;
        let (file, new) = (self.key.display(), hex::encode(key.public().fingerprint()));
        let set = client.admin(Admin::SetRecovery(key.public().clone(), previous));
        set.map_err(|error| {
            error.advise(format!(
                "{file} is kept, and is in use only if `lurkt status` shows {new}"
            ))
        })?;

        let mut lines = vec![
            format!("Recovery key: {new}"),
            format!(
                "Wrote {file}. It opens every backup from now on: keep it secret, and off the Service's machine."
            ),
        ];
        lines.extend(match previous {
            Previous::None => None,
            Previous::Unlocked(_) => Some("Earlier backups still need the old key.".into()),
            Previous::Lost => {
                Some("No backup will have the keys that exist now. Replace them.".into())
            }
        });
        let data = json!({ "file": file.to_string(), "recovery_key": new });
        global.output().show(&data, lines)
    }
}
