//! `lurkt init`.

use std::{io, path::PathBuf};

use lurkt::{
    attest::Pcrs,
    link::{Address, PrivateHalf, PublicKey, format_key, parse_key},
};
use lurkt_server::Protect;
use serde::Serialize;

use crate::{
    args::Global,
    enrol::{self, new_identity, write_credential},
    error::{Error, Exit, Result},
    folder::Folder,
    host::Placement,
};

#[derive(clap::Args)]
pub(crate) struct Init {
    /// The operator's key from `lurkt keygen`, so that nothing on this machine can administer
    #[arg(long, value_name = "HEX", value_parser = parse_key, requires_all = ["address", "out"])]
    operator_key: Option<PublicKey>,
    /// Where that operator reaches the Service
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', value_parser = enrol::address, requires = "operator_key")]
    address: Vec<Address>,
    /// That operator's credential file, which must not exist
    #[arg(long, value_name = "FILE", requires = "operator_key")]
    out: Option<PathBuf>,
    /// Where that operator keeps the private key, relative to the credential
    #[arg(
        long,
        value_name = "FILE",
        default_value = "operator.key",
        requires = "operator_key"
    )]
    private_key_file: PathBuf,
    #[command(flatten)]
    pub(super) placement: Placement,
    #[command(flatten)]
    tpm: TpmChoice,
}

impl Init {
    pub(crate) fn run(self, global: &Global) -> Result {
        let folder = Folder::named(global)?;
        let made = self.make(&folder, true, |protect, key| {
            let key = key.expect("a local operator was asked for");
            lurkt_server::init(&folder.path, protect, key)
        })?;
        global.output().show(&made, made.lines())
    }

    /// Has `create` make the state, with the operator that the flags name. Failing that, there is
    /// one whose credential is in the folder, if `local` asks for it.
    pub(super) fn make(
        self,
        folder: &Folder,
        local: bool,
        create: impl FnOnce(
            &Protect,
            Option<PublicKey>,
        ) -> std::result::Result<PublicKey, lurkt_server::Error>,
    ) -> Result<Made> {
        let protect = self.protect(folder)?;
        let identity = new_identity()?;
        let (key, out, addresses, private) = match self.operator_key.zip(self.out) {
            Some((_, out)) if out.symlink_metadata().is_ok() => {
                return Err(Error::writing(&out, &io::ErrorKind::AlreadyExists.into()));
            }
            Some((key, out)) => (
                key,
                out,
                self.address,
                PrivateHalf::File(&self.private_key_file),
            ),
            None => {
                let socket = Address::Unix(lurkt_server::admin_socket(&folder.path));
                (
                    identity.public(),
                    folder.operator(),
                    vec![socket],
                    PrivateHalf::Inline(&identity),
                )
            }
        };

        let wanted = local || self.operator_key.is_some();
        let service = create(&protect, wanted.then_some(key))?;
        let state = folder.path.display().to_string();
        let written = wanted.then(|| write_credential(&out, &addresses, service, private));
        (written.unwrap_or(Ok(())))
            .and_then(|()| folder.remember(&self.placement))
            .map_err(|error| {
                error.advise(format!("remove the new state in {state}, and try again"))
            })?;
        Ok(Made {
            state,
            at_rest: folder.at_rest()?,
            service_key: format_key(service),
            file: wanted.then(|| out.display().to_string()),
        })
    }

    /// What is to seal the new state.
    pub(super) fn protect(&self, folder: &Folder) -> Result<Protect> {
        match (
            folder.options(&self.placement)?.protect,
            self.tpm.clone().protect(None)?,
        ) {
            (protect, None) | (Protect::Nothing, Some(protect)) => Ok(protect),
            (other, Some(_)) => Err(Exit::Usage.because(format!(
                "the state cannot be both {} and sealed to a TPM; leave one out",
                other.sealing()
            ))),
        }
    }

    pub(super) fn has_flags(&self) -> bool {
        self.operator_key.is_some()
            || self.placement != Placement::default()
            || self.tpm.tpm.is_some()
    }
}

/// A new state.
#[derive(Serialize)]
pub(super) struct Made {
    state: String,
    at_rest: String,
    service_key: String,
    file: Option<String>,
}

impl Made {
    pub(super) fn lines(&self) -> Vec<String> {
        let mut lines = vec![
            format!("State: {}, {}", self.state, self.at_rest),
            format!("Service key: {}", self.service_key),
        ];
        lines.extend((self.file.iter()).map(|file| format!("Operator's credential: {file}")));
        lines
    }
}

/// The flags that seal a state to a TPM.
#[derive(clap::Args, Clone)]
pub(super) struct TpmChoice {
    /// Seal the state to the TPM at device:PATH or swtpm:host=HOST,port=PORT [default: the state's, at first device:/dev/tpmrm0]
    #[arg(long, value_name = "TCTI")]
    tpm: Option<Option<String>>,
    /// The PCRs that must keep their present values, or `none` [default: at first 0,2,4,7]
    #[arg(long, value_name = "LIST", requires = "tpm")]
    pcrs: Option<Pcrs>,
}

impl TpmChoice {
    /// What was chosen, for a state that is sealed to the TPM and PCRs of `present` if to any.
    pub(super) fn protect(self, present: Option<(&str, Pcrs)>) -> Result<Option<Protect>> {
        let Some(tcti) = self.tpm else {
            return Ok(None);
        };
        // Either default could leave the state with fewer PCRs than its owner thinks.
        if let (None, Some((_, pcrs))) = (self.pcrs, present) {
            return Err(Exit::Usage.because(format!(
                "say which PCRs to seal to, with --pcrs LIST; at present they are {pcrs}"
            )));
        }
        let usual = present.map_or("device:/dev/tpmrm0", |(tcti, _)| tcti);
        Ok(Some(Protect::Tpm {
            tcti: tcti.unwrap_or_else(|| usual.to_owned()),
            pcrs: self.pcrs.unwrap_or_default(),
        }))
    }
}
