//! `lurkt backup restore`, and what it does where there is no state.

use std::{collections::BTreeSet, path::Path};

use lurkt::link::{Credential, PublicKey};
use lurkt_proto::link::{Member, OPERATOR_TENANT, Role};
use lurkt_server::{Error::NoState, Meta, backup::Backup};
use serde_json::json;

use super::{Source, merge, verify::Listing};
use crate::{
    args::Global,
    commands::init::Init,
    error::{Exit, Result},
    folder::Folder,
};

#[derive(clap::Args)]
pub(crate) struct Restore {
    #[command(flatten)]
    source: Source,
    /// Also bring back this key, which the Service has removed; repeat it, or use commas
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    removed: Vec<String>,
    /// The tenant's present recovery key, if it is not the backup's
    #[arg(long, value_name = "KEY")]
    current_key: Option<std::path::PathBuf>,
    #[command(flatten, next_help_heading = "For an empty state folder")]
    new: Init,
}

impl Restore {
    pub(super) fn run(self, global: &Global) -> Result {
        let (backup, mut keys) = self.source.open()?;
        if global.remote().is_none() {
            let folder = Folder::named(global)?;
            if let Err(NoState(_)) = Meta::read(&folder.path) {
                return self.make_state(global, &folder, &backup);
            }
        }
        if self.new.has_flags() {
            return Err(Exit::Usage.because(
                "--operator-key, --host, --enclave and --tpm are for an empty state folder; leave them out, or name one with --state",
            ));
        }
        keys.extend(
            self.current_key
                .as_deref()
                .map(super::load_key)
                .transpose()?,
        );
        merge::run(global, &backup, &keys, &self.removed)
    }

    fn make_state(self, global: &Global, folder: &Folder, backup: &Backup) -> Result {
        if global.expected.is_flag || !self.removed.is_empty() {
            return Err(Exit::Usage.because(format!(
                "{} holds no state; leave out --expect, --policy and --removed to make one",
                folder.path.display()
            )));
        }
        // Whoever has shown that they can administer needs no new operator.
        let kept = Some(folder.operator()).filter(|file| file.exists());
        let credential = global.credential.clone().or(kept);
        if let Some(file) = &credential {
            check_operator(backup, file)?;
        }
        let mut added = None;
        let made = (self.new).make(folder, credential.is_none(), |protect, key| {
            added = key.and_then(|key| new_operator(backup, key));
            lurkt_server::restore(&folder.path, protect, backup, added.clone())
        })?;

        let (listing, added) = (Listing::of(backup), added.map(|member| member.name));
        let mut lines = made.lines();
        lines.extend(listing.lines());
        lines.extend(added.iter().map(|name| {
            format!("Added the operator {name}. If an earlier credential may be in other hands, run `lurkt admin revoke`.")
        }));
        lines.push("Members that were revoked after this backup was made are active again.".into());
        let mut data = json!(made);
        (data["backup"], data["added_operator"]) = (json!(listing), json!(added));
        global.output().show(&data, lines)
    }
}

fn is_operator(backup: &Backup, key: PublicKey) -> bool {
    backup.members().any(|it| {
        (it.key, &*it.tenant, it.role, it.revoked) == (key, OPERATOR_TENANT, Role::Admin, false)
    })
}

fn check_operator(backup: &Backup, file: &Path) -> Result {
    let credential = Credential::load(file)?;
    match credential.service == backup.service && is_operator(backup, credential.identity.public()) {
        true => Ok(()),
        false => Err(Exit::Input
            .because("it is not the credential of an operator in this backup; restore without it to get a new one")
            .about(file.display())),
    }
}

/// An operator with a free name, unless the backup has one with this key.
fn new_operator(backup: &Backup, key: PublicKey) -> Option<Member> {
    let members = backup.members().filter(|it| it.tenant == OPERATOR_TENANT);
    let taken: BTreeSet<_> = members.map(|member| member.name).collect();
    let mut names = (2_u32..).map(|number| format!("operator-{number}"));
    let name = names.find(|name| !taken.contains(name))?;
    (!is_operator(backup, key)).then(|| Member {
        tenant: OPERATOR_TENANT.into(),
        name,
        key,
        role: Role::Admin,
        revoked: false,
    })
}
