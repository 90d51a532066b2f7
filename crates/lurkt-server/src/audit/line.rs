//! One line of the audit log.

use std::fmt::{self, Write};

use lurkt_proto::{
    Refusal,
    operate::{Action, Event, Peer},
};
use serde::{Serialize, Serializer};
use time::{OffsetDateTime, format_description::well_known::Rfc3339};

use crate::net::Origin;

/// Who asked for what, and what came of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Line {
    pub(super) tenant: Option<String>,
    pub(super) member: Option<String>,
    pub(super) origin: Option<Origin>,
    pub(super) action: Option<Action>,
    pub(super) subject: String,
    pub(super) outcome: Outcome,
}

impl Line {
    pub(crate) fn new(
        peer: Option<&Peer>,
        origin: impl Into<Option<Origin>>,
        action: Option<Action>,
        subject: String,
        outcome: Outcome,
    ) -> Self {
        Self {
            tenant: peer.map(|peer| peer.tenant.clone()),
            member: peer.map(|peer| peer.name.clone()),
            origin: origin.into(),
            action,
            subject,
            outcome,
        }
    }

    pub(crate) fn of(peer: Option<&Peer>, origin: impl Into<Option<Origin>>, event: Event) -> Self {
        let outcome = event.refusal.map_or(Outcome::Ok, Outcome::Refused);
        Self::new(peer, origin, Some(event.action), event.subject, outcome)
    }

    /// Appends this as JSON and a newline, for `count` occurrences from `time` on.
    pub(super) fn write(&self, time: OffsetDateTime, count: u64, output: &mut Vec<u8>) {
        let time = time.replace_millisecond(time.millisecond()).unwrap_or(time);
        let json = Json {
            version: VERSION,
            time: time.format(&Rfc3339).unwrap_or_default(),
            tenant: self.tenant.as_deref(),
            member: self.member.as_deref(),
            peer: self.origin.map(|origin| origin.to_string()),
            action: self.action,
            subject: Some(&*self.subject).filter(|subject| !subject.is_empty()),
            outcome: self.outcome,
            count,
        };
        // Strings and numbers always encode, and a vector takes all that it is given.
        let _ = serde_json::to_writer(&mut *output, &json);
        output.push(b'\n');
    }

    /// Says the same through `tracing`, with a refusal's reason in words.
    pub(super) fn trace(&self, count: u64) {
        let (tenant, member) = (self.tenant.as_deref(), self.member.as_deref());
        let peer = self.origin.map(tracing::field::display);
        let action = self.action.map(tracing::field::display);
        let subject = Some(&*self.subject).filter(|subject| !subject.is_empty());
        let reason: &dyn fmt::Display = match &self.outcome {
            Outcome::Ok => return tracing::info!(tenant, member, peer, action, subject, "done"),
            Outcome::Unconfirmed => {
                return tracing::warn!(tenant, member, peer, subject, "stored, but not confirmed");
            }
            Outcome::Refused(refusal) => refusal,
            Outcome::Timeout => &"the peer did not authenticate in time",
            Outcome::Crowded => &"too many links are waiting to authenticate",
        };
        tracing::warn!(
            tenant,
            member,
            peer,
            action,
            subject,
            count,
            "refused: {reason}"
        );
    }
}

/// What came of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Outcome {
    Ok,
    /// The record was stored, and the Service lost before it could say what for.
    Unconfirmed,
    Refused(Refusal),
    Timeout,
    Crowded,
}

impl Outcome {
    /// Those with which an administrator may have changed something. A revocation holds unstored.
    pub(super) const ACTS: [Self; 4] = [
        Self::Ok,
        Self::Unconfirmed,
        Self::Refused(Refusal::NotStored),
        Self::Refused(Refusal::NoStore),
    ];
}

/// The variant's name in snake case.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Refused(Refusal::Evidence(claim)) => format!("Evidence{claim:?}"),
            Self::Refused(refusal) => format!("{refusal:?}"),
            other => format!("{other:?}"),
        };
        for (index, letter) in name.char_indices() {
            if index > 0 && letter.is_ascii_uppercase() {
                f.write_char('_')?;
            }
            f.write_char(letter.to_ascii_lowercase())?;
        }
        Ok(())
    }
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Serialize)]
struct Json<'a> {
    version: u32,
    time: String,
    tenant: Option<&'a str>,
    member: Option<&'a str>,
    peer: Option<String>,
    action: Option<Action>,
    subject: Option<&'a str>,
    outcome: Outcome,
    count: u64,
}

const VERSION: u32 = 1;
