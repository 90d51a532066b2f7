//! `lurkt init --join`.

use lurkt::{
    attest::RootName,
    link::{PublicKey, format_key, parse_key},
};
use lurkt_server::Joining;
use serde_json::json;
use tracing::level_filters::LevelFilter;

use super::init::Init;
use crate::{
    args::Global,
    error::{Exit, Result},
    folder::Folder,
    output::complain,
    store::StoreChoice,
};

#[derive(clap::Args)]
#[command(mut_group("StoreChoice", |group| group.requires("join")))]
pub(crate) struct Join {
    /// Make a replica of the Service with this key, and wait until it is admitted
    #[arg(long, value_name = "SERVICE_KEY", value_parser = parse_key, conflicts_with = "operator_key")]
    pub(super) join: Option<PublicKey>,
    /// Apply with evidence from this root of trust: tpm, tpm:ADDRESS, sgx, tdx or snp
    #[arg(long, value_name = "ROOT", requires = "join")]
    attest: Option<RootName>,
    #[command(flatten)]
    store: StoreChoice,
}

impl Join {
    /// `init` says how the folder is sealed.
    pub(super) fn run(self, service: PublicKey, init: Init, global: &Global) -> Result {
        let (folder, output) = (Folder::named(global)?, global.output());
        let store = self.store.store(None)?;
        let store = store.ok_or_else(|| Exit::Usage.because("--join needs --store URL"))?;
        let joining = Joining {
            protect: init.protect(&folder)?,
            attest: self.attest.as_ref().map(RootName::root),
            ..Joining::new(store, service)
        };
        crate::log_to_stderr(LevelFilter::WARN);
        let applied = |id: &str| {
            if !output.json {
                // The id follows on standard error, so a failure here loses nothing.
                let _ = output.show(&(), [format!("Replica id: {id}")]);
            }
            let advice = format!("an operator admits it with `lurkt replica approve {id}`");
            complain("waiting", &advice);
        };
        let id = crate::runtime()?.block_on(lurkt_server::join(&folder.path, joining, applied))?;
        folder.remember(&init.placement)?;

        let (state, at_rest) = (folder.path.display().to_string(), folder.at_rest()?);
        let service = format_key(service);
        output.show(
            &json!({ "state": state, "at_rest": at_rest, "service_key": service, "replica": id }),
            [
                format!("State: {state}, {at_rest}"),
                format!("Service key: {service}"),
            ],
        )
    }
}
