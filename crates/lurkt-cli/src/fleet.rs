//! What the Service knows of its fleet, and which replicas have a change.

use std::{
    thread,
    time::{Duration, Instant},
};

use lurkt_proto::{
    CallError, Refusal, Reply, Request,
    admin::Admin,
    fleet::{Fleet, Replica, Sighting},
};
use serde_json::{Value, json};

use crate::{
    client::Client,
    error::{Exit, Result},
    output::Output,
};

/// The fleet, if the Service is a replica.
pub(crate) fn find(client: &Client) -> Result<Option<Fleet>> {
    match client.call(&Request::Admin(Admin::Fleet)) {
        Ok(Reply::Fleet(fleet)) => Ok(fleet),
        // A Service of 0.1.0 does not know the request.
        Err(CallError::Refused(Refusal::MalformedRequest)) => Ok(None),
        outcome => Err(outcome.err().unwrap_or(CallError::BadReply).into()),
    }
}

pub(crate) fn fetch(client: &Client) -> Result<Fleet> {
    find(client)?.ok_or_else(|| CallError::Refused(Refusal::NoFleet).into())
}

/// Asks again until the fleet is `as_wanted`, or the wait is over, and gives the last answer.
pub(crate) fn watch(
    client: &Client,
    mut fleet: Fleet,
    as_wanted: impl Fn(&Fleet) -> bool,
) -> Result<Fleet> {
    let start = Instant::now();
    while !as_wanted(&fleet) && start.elapsed() < WAIT {
        thread::sleep(Duration::from_millis(25));
        fleet = fetch(client)?;
    }
    Ok(fleet)
}

/// Prints a change that takes a right away, and fails unless every replica confirms it.
pub(crate) fn confirm(client: &Client, output: Output, data: Value, lines: Vec<String>) -> Result {
    confirm_by(client, output, data, lines, |_| true)
}

/// The same, for a change that only the `concerned` replicas act on.
pub(crate) fn confirm_by(
    client: &Client,
    output: Output,
    mut data: Value,
    mut lines: Vec<String>,
    concerned: impl Fn(&Replica) -> bool,
) -> Result {
    let unknown = |error| {
        Exit::Unconfirmed.because(format!(
            "the change is made, but the Service did not say which replicas have it: {error}"
        ))
    };
    let Some(fleet) = find(client).map_err(unknown)? else {
        return output.show(&data, lines);
    };
    let change = fleet.sequence;
    let split = |fleet: &Fleet| -> (Vec<_>, Vec<_>) {
        let replicas = fleet.replicas.iter().filter(|it| concerned(&it.replica));
        (replicas.cloned()).partition(|it| it.confirmed >= Some(change))
    };
    let fleet = watch(client, fleet, |fleet| split(fleet).1.is_empty()).map_err(unknown)?;
    let (confirmed, unconfirmed) = split(&fleet);

    for (key, heading, replicas) in [
        ("confirmed", "Confirmed by", &confirmed),
        ("unconfirmed", "Not confirmed by", &unconfirmed),
    ] {
        let brief = |it: &Sighting| json!({ "id": it.replica.id, "name": it.replica.name });
        data[key] = replicas.iter().map(brief).collect();
        lines.extend((!replicas.is_empty()).then(|| format!("{heading}: {}", labels(replicas))));
    }
    output.show(&data, lines)?;
    match unconfirmed.is_empty() {
        true => Ok(()),
        false => Err(Exit::Unconfirmed.because(format!(
            "the change is stored, but not confirmed by {}; a replica that is cut off from the store serves without it up to its bound; see `lurkt replica list`",
            labels(&unconfirmed)
        ))),
    }
}

/// Names need not be unique, so the id goes with each.
pub(crate) fn label(replica: &Replica) -> String {
    format!("{} ({})", replica.name, replica.id)
}

pub(crate) fn labels<'a>(replicas: impl IntoIterator<Item = &'a Sighting>) -> String {
    let labels = replicas.into_iter().map(|it| label(&it.replica));
    labels.collect::<Vec<_>>().join(", ")
}

/// How long a replica has to be heard from.
const WAIT: Duration = Duration::from_secs(5);
