//! `lurkt backup restore` into a Service that has a state.

use std::collections::BTreeSet;

use lurkt_proto::{
    CallError, Reply,
    admin::Admin,
    backup::{Previous, Restored},
    change::Change,
    link::OPERATOR_TENANT,
};
use lurkt_server::backup::{Backup, Reach, RecoveryKey, Tenant};
use serde::Serialize;
use serde_json::json;

use super::{fingerprint, verify::LeftOut};
use crate::{
    args::Global,
    client::Client,
    error::{Exit, Result},
    output::complain,
};

pub(super) fn run(
    global: &Global,
    backup: &Backup,
    keys: &[RecoveryKey],
    removed: &[String],
) -> Result {
    let client = Client::open(global)?;
    let name = client.status()?.tenant;
    let own = backup.tenants.get(&name);
    let own = own.filter(|own| own.reach == Reach::Whole).ok_or_else(|| {
        Exit::Input.because(format!(
            "nothing that has opened holds the keys of your tenant, {name}; use that tenant's recovery key and a backup that has it"
        ))
    })?;
    let removed = named_keys(own, removed)?;
    if client.service() != backup.service {
        complain(
            "warning",
            "the backup is of another Service, so its members' credentials do not reach this one; for those, restore into an empty folder",
        );
    }

    let mut lines = Vec::new();
    let recovery_key = restore_recovery_key(&client, own, keys)?;
    lines.extend(
        recovery_key
            .iter()
            .map(|key| format!("Recovery key: {key}, as in the backup")),
    );

    let (mut rows, mut failure) = (Vec::new(), None);
    for change in plan(backup, &name, own) {
        let request = Admin::Restore {
            change: &change.encode(),
            removed: removed.contains(change.subject()[2]),
        };
        let outcome = client.admin(request).and_then(|reply| match reply {
            Reply::Restored(outcome) => Ok(outcome),
            _ => Err(CallError::BadReply.into()),
        });
        rows.push(Row::of(&change, &outcome));
        // One part that is refused must not keep the others from coming back.
        if let Err(error) = outcome
            && *failure.insert(error.exit) == Exit::Unreachable
        {
            break;
        }
    }

    let left_out = LeftOut::list(&own.omitted);
    let others: Vec<_> = backup.tenants.keys().filter(|it| **it != name).collect();
    lines.extend(rows.iter().map(Row::line));
    lines.extend(left_out.iter().map(ToString::to_string));
    lines.extend(others.iter().map(|other| {
        format!(
            "Tenant {other}: its keys and active members are for its own administrator to restore"
        )
    }));
    let data = json!({ "parts": rows, "recovery_key": recovery_key, "left_out": left_out, "other_tenants": others });
    global.output().show(&data, lines)?;
    failure.map_or(Ok(()), |exit| {
        Err(exit.because("not all was restored; remove the cause given above, and restore again"))
    })
}

/// Refuses a name that is no key's in the backup.
fn named_keys<'a>(own: &Tenant, names: &'a [String]) -> Result<BTreeSet<&'a str>> {
    let names: BTreeSet<_> = names.iter().map(String::as_str).collect();
    let mut missing = names.clone();
    for change in own.changes() {
        if let Change::Key(key) = change {
            missing.remove(&*key.info.name);
        }
    }
    missing.first().map_or(Ok(names), |name| {
        Err(Exit::Usage.because(format!(
            "the backup has no key {name}; see `lurkt backup verify`"
        )))
    })
}

/// Gives a tenant that has no recovery key the backup's, before anyone else can choose one for
/// the keys that are about to come back. It gives the fingerprint if it did. If someone else has
/// chosen one, nothing comes back.
fn restore_recovery_key(
    client: &Client,
    own: &Tenant,
    keys: &[RecoveryKey],
) -> Result<Option<String>> {
    let recovery = own.changes().find_map(|change| match change {
        Change::Tenant { settings, .. } => settings.recovery,
        _ => None,
    });
    let recovery = recovery.filter(|it| keys.iter().any(|key| key.public() == it));
    let present = fingerprint(client)?;
    let held =
        |it: &String| (keys.iter()).any(|key| hex::encode(key.public().fingerprint()) == *it);
    if let Some(other) = present.as_ref().filter(|it| !held(it)) {
        return Err(Exit::Refused.because(format!(
            "the tenant's recovery key is now {other}, whose holder could take the restored keys; show that it is yours with --current-key KEY, or replace it with `lurkt backup keygen`"
        )));
    }
    let (Some(recovery), None) = (recovery, present) else {
        return Ok(None);
    };
    client.admin(Admin::SetRecovery(recovery, Previous::None))?;
    fingerprint(client)
}

/// Revocations come first, so that no key is back while a revoked member could use it.
fn plan<'a>(backup: &'a Backup, name: &str, own: &'a Tenant) -> impl Iterator<Item = Change<'a>> {
    let revocations = backup.changes().filter(move |change| {
        matches!(change, Change::Member { member, .. }
            if member.revoked && (member.tenant == name || name == OPERATOR_TENANT))
    });
    revocations.chain(own.changes().filter(|change| match change {
        Change::Member { member, .. } => !member.revoked,
        other => matches!(other, Change::Key(_)),
    }))
}

#[derive(Serialize)]
struct Row {
    tenant: String,
    kind: String,
    name: String,
    outcome: &'static str,
    detail: Option<String>,
}

impl Row {
    fn of(change: &Change<'_>, outcome: &Result<Restored>) -> Self {
        let [tenant, kind, name] = change.subject().map(String::from);
        let revoked = matches!(change, Change::Member { member, .. } if member.revoked);
        let (outcome, detail) = match outcome {
            Ok(Restored::Added) if revoked => ("added", Some("as revoked".into())),
            Ok(Restored::Added) => ("added", None),
            Ok(Restored::Revoked) => ("revoked", None),
            Ok(Restored::Present) => ("present", None),
            Ok(Restored::Differs) => ("differs", Some("the Service's own stands".into())),
            Ok(Restored::Gone) if kind == "key" => {
                let advice = format!("it was removed; --removed {name} brings it back");
                ("gone", Some(advice))
            }
            Ok(Restored::Gone) => ("gone", Some("it stays revoked".into())),
            Err(error) => ("failed", Some(error.to_string())),
        };
        Self {
            tenant,
            kind,
            name,
            outcome,
            detail,
        }
    }

    fn line(&self) -> String {
        let detail = self.detail.as_ref().map(|detail| format!(" ({detail})"));
        let (part, detail) = (
            [&*self.tenant, &self.name].join("/"),
            detail.unwrap_or_default(),
        );
        format!("{} {part}: {}{detail}", self.kind, self.outcome)
    }
}
