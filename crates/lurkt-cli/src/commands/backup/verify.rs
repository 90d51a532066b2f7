//! `lurkt backup verify`, and how a backup's content is described.

use std::{collections::BTreeSet, fmt};

use lurkt::link::format_key;
use lurkt_proto::{
    backup::{Omission, Reason},
    change::Change,
    link::Role,
};
use lurkt_server::backup::{Backup, Reach, Tenant};
use serde::Serialize;
use time::{OffsetDateTime, format_description::well_known::Rfc3339};

use super::Source;
use crate::{
    error::Result,
    output::{Output, or_dash},
};

pub(super) fn run(output: Output, source: &Source) -> Result {
    let listing = Listing::of(&source.open()?.0);
    let mut lines = vec![
        format!("{} is whole.", source.file.display()),
        format!("Service key: {}", listing.service_key),
    ];
    lines.extend(listing.lines());
    output.show(&listing, lines)
}

/// What has opened of a backup.
#[derive(Serialize)]
pub(super) struct Listing {
    service_key: String,
    made: Option<String>,
    /// Whether it can make a new state.
    identity: bool,
    tenants: Vec<TenantListing>,
    left_out: Vec<LeftOut>,
}

impl Listing {
    pub(super) fn of(backup: &Backup) -> Self {
        let made = OffsetDateTime::from_unix_timestamp((backup.time / 1000).cast_signed());
        let tenants = || backup.tenants.iter();
        Self {
            service_key: format_key(backup.service),
            made: made.ok().and_then(|time| time.format(&Rfc3339).ok()),
            identity: backup.identity().is_some(),
            tenants: tenants().map(TenantListing::of).collect(),
            left_out: LeftOut::list(tenants().flat_map(|(_, tenant)| &tenant.omitted)),
        }
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("Made: {}", or_dash(self.made.as_ref()))];
        for tenant in &self.tenants {
            lines.push(format!("Tenant {}", tenant.name));
            if tenant.locked {
                lines.push("  Keys: locked; its own recovery key opens them".to_owned());
            }
            for (label, names) in [
                ("Keys", &tenant.keys),
                ("Engines", &tenant.engines),
                ("Administrators", &tenant.admins),
                ("Revoked", &tenant.revoked),
            ] {
                let names = Vec::from_iter(names.iter().map(String::as_str)).join(", ");
                lines.extend((!names.is_empty()).then(|| format!("  {label}: {names}")));
            }
        }
        lines.extend(self.left_out.iter().map(ToString::to_string));
        lines
    }
}

#[derive(Default, Serialize)]
struct TenantListing {
    name: String,
    locked: bool,
    keys: BTreeSet<String>,
    engines: BTreeSet<String>,
    admins: BTreeSet<String>,
    revoked: BTreeSet<String>,
}

impl TenantListing {
    fn of((name, tenant): (&String, &Tenant)) -> Self {
        let mut listing = Self {
            name: name.clone(),
            locked: tenant.reach == Reach::Locked,
            ..Self::default()
        };
        for change in tenant.changes() {
            let names = match &change {
                Change::Key(_) => &mut listing.keys,
                Change::Member { member, .. } if member.revoked => &mut listing.revoked,
                Change::Member { member, .. } if member.role == Role::Admin => &mut listing.admins,
                Change::Member { .. } => &mut listing.engines,
                _ => continue,
            };
            names.insert(change.subject()[2].to_owned());
        }
        listing
    }
}

/// A key that a backup does not have, or some of another tenant's.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct LeftOut {
    tenant: String,
    key: Option<String>,
    reason: Why,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
enum Why {
    NeverLeaves,
    LostRecoveryKey,
    NoRecoveryKey,
}

impl LeftOut {
    pub(super) fn list<'a>(omitted: impl IntoIterator<Item = &'a Omission>) -> Vec<Self> {
        let all = omitted.into_iter().map(|it| Self {
            tenant: it.tenant.clone(),
            key: it.key.clone(),
            reason: match it.reason {
                Reason::NeverLeaves => Why::NeverLeaves,
                Reason::LostRecoveryKey => Why::LostRecoveryKey,
                Reason::NoRecoveryKey => Why::NoRecoveryKey,
            },
        });
        Vec::from_iter(BTreeSet::from_iter(all))
    }

    /// Whether the key's owner asked for this.
    pub(super) fn is_meant(&self) -> bool {
        self.reason == Why::NeverLeaves
    }
}

impl fmt::Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.key {
            Some(key) => write!(f, "Left out: the key {key}")?,
            None => f.write_str("Left out: keys")?,
        }
        let why = match self.reason {
            Why::NeverLeaves => "marked as never leaving",
            Why::LostRecoveryKey => "older than the loss of a recovery key",
            Why::NoRecoveryKey => "whose administrator has not run `lurkt backup keygen`",
        };
        write!(f, " of the tenant {}, {why}", self.tenant)
    }
}
