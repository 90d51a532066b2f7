//! `lurkt reseal`.

use std::path::PathBuf;

use lurkt::attest::Pcrs;
use lurkt_server::{Protect, Sealing};
use serde_json::json;

use super::init::TpmChoice;
use crate::{
    args::Global,
    error::{Exit, Result},
    folder::Folder,
};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("new").required(true))]
#[command(mut_arg("tpm", |tpm| tpm.group("new")))]
pub(crate) struct Reseal {
    #[command(flatten)]
    tpm: TpmChoice,
    /// Seal the state with the passphrase in this file
    #[arg(long, value_name = "FILE", group = "new", conflicts_with = "pcrs")]
    new_passphrase_file: Option<PathBuf>,
    /// Leave the keys protected only by file modes
    #[arg(long, group = "new", conflicts_with = "pcrs")]
    unsealed: bool,
}

impl Reseal {
    pub(crate) fn run(self, global: &Global) -> Result {
        if global.remote().is_some() {
            return Err(Exit::Usage.because(
                "a state is resealed on its own machine; name its folder with --state DIR",
            ));
        }
        let folder = Folder::named(global)?;
        let _turn = crate::runtime()?.block_on(folder.turn())?;
        let (meta, was) = (folder.meta()?, folder.at_rest()?);
        let old = folder.reopening(&folder.placement()?)?.protect;
        let new = match &self.new_passphrase_file {
            Some(file) => Protect::Passphrase(lurkt_keyfile::load_passphrase(file)?),
            None => self.tpm.protect(meta.tpm())?.unwrap_or(Protect::Nothing),
        };
        lurkt_server::reseal(&folder.path, &old, &new).map_err(|error| match error {
            lurkt_server::Error::Locked(_) => Exit::State
                .because("a server holds it; stop `lurkt serve`, reseal, and start it again")
                .about(folder.path.display()),
            error => error.into(),
        })?;

        let (state, at_rest) = (folder.path.display().to_string(), folder.at_rest()?);
        let mut lines = vec![
            format!("State: {state}, {at_rest}"),
            format!("Earlier copies of the folder: still {was}"),
        ];
        if (old.sealing(), new.sealing() == Sealing::Passphrase) == (Sealing::Passphrase, false) {
            lines.push("Take the passphrase out of the flags, config and unit.".to_owned());
        }
        if matches!(new, Protect::Tpm { pcrs, .. } if pcrs == Pcrs::NONE) {
            lines.push("Once it has booted as it should, reseal it with --pcrs LIST.".to_owned());
        }
        let data = json!({ "state": state, "at_rest": at_rest, "earlier_copies": was });
        global.output().show(&data, lines)
    }
}
