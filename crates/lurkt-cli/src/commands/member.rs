//! What Engines and administrators have in common.

use lurkt_proto::{
    admin::Admin,
    link::{Member, PublicKey, Role},
};
use serde_json::json;

use crate::{
    client::Client,
    enrol::Enrolment,
    error::{Error, Exit, Result},
    fleet,
    output::Output,
};

/// `request` adds the member that has a given key.
pub(super) fn add<'a>(
    client: &Client,
    output: Output,
    name: &str,
    enrolment: &Enrolment,
    request: impl FnOnce(PublicKey) -> Admin<'a>,
) -> Result {
    enrolment.enrol(name, client.service(), output, |key| {
        let added = client.admin(request(key));
        added.map(drop).map_err(|error| error.about(name))
    })
}

/// The administrator, or else the Engine, of this name.
pub(super) fn find(client: &Client, name: &str, admin: bool) -> Result<Member> {
    let wanted = |member: &Member| member.name == name && (member.role == Role::Admin) == admin;
    let (kind, command) = match admin {
        true => ("administrator", "admin"),
        false => ("Engine", "engine"),
    };
    let found = client.members(None)?.into_iter().find(wanted);
    found.ok_or_else(|| {
        Exit::Refused.because(format!(
            "there is no {kind} named {name}; see `lurkt {command} list`"
        ))
    })
}

pub(super) fn revoke(client: &Client, output: Output, name: &str, admin: bool) -> Result {
    find(client, name, admin)?;
    let revoked = client.admin(Admin::Revoke { tenant: None, name });
    revoked.map_err(|error| revocation_failed(client, error).about(name))?;
    let line = format!("Revoked {name}.");
    fleet::confirm(client, output, json!({ "revoked": name }), vec![line])
}

/// Says how far a revocation got that could not be stored.
pub(super) fn revocation_failed(client: &Client, error: Error) -> Error {
    match error.exit == Exit::NotStored && !client.is_private() {
        true => error.advise("the revocation is in force, but only until the Service restarts"),
        false => error,
    }
}

pub(super) fn state(revoked: bool) -> String {
    if revoked { "revoked" } else { "active" }.to_owned()
}

/// How many administrators and how many Engines are not revoked.
pub(super) fn count(members: &[Member]) -> (usize, usize) {
    let active = || members.iter().filter(|member| !member.revoked);
    let admins = active().filter(|member| member.role == Role::Admin).count();
    (admins, active().count() - admins)
}
