//! A fleet: replicas of one Service, which share its records through a store that they do not trust.

use alloc::{string::String, vec::Vec};

use lurkt_evidence::{Binding, Presentation, sha256};
use serde::{Deserialize, Serialize};

use crate::{Buffer, frame, operate::Tag};

/// A host's request about a fleet.
#[derive(Clone, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "requests are not kept")]
pub enum Replicate<'a> {
    /// Copies the state that is being served under a new key, as a fleet of one. The host repeats
    /// this while it gets [`Reply::Records`](crate::Reply::Records), and then gets
    /// [`Reply::Root`](crate::Reply::Root). After a refusal it starts again.
    Found {
        /// The first replica's name.
        name: &'a str,
    },
    /// Asks to join a fleet, in a Service without a state:
    /// [`Reply::Application`](crate::Reply::Application).
    Apply {
        /// The new replica's name.
        name: &'a str,
    },
    /// Opens the answer to that, which can be tried once: [`Reply::Root`](crate::Reply::Root).
    Join(#[serde(with = "serde_bytes")] &'a [u8]),
    /// Shows a replica an application. The reply is the answer for the applicant, as
    /// [`Reply::Bytes`](crate::Reply::Bytes), if it has been admitted; a
    /// [`Reply::Turn`](crate::Reply::Turn) with a record to store, if its evidence admits it; or
    /// else [`Reply::Done`](crate::Reply::Done), and the operators see it for 30 seconds.
    Consider(Application),
    /// Puts the next record of the store into effect: [`Reply::Turn`](crate::Reply::Turn), for its
    /// `cut`. One that is not newer than the state is ignored. One that skips a change is refused.
    Follow(#[serde(with = "serde_bytes")] &'a [u8]),
    /// How far this replica has come: [`Reply::Progress`](crate::Reply::Progress).
    Report,
    /// Passes on another replica's [`Progress::report`].
    Hear(#[serde(with = "serde_bytes")] &'a [u8]),
    /// Lets the replica serve Engines until this time of the host's, in milliseconds since the
    /// Unix epoch. It starts with no such leave.
    Lease(u64),
}

/// A replica that has been admitted. Records hold it, so its encoding is part of their format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replica {
    /// 32 hexadecimal digits.
    pub id: String,
    /// What its host calls it. Others may have the same name.
    pub name: String,
    /// What it is to do.
    pub standing: Standing,
}

named! {
    /// What a [`Replica`] is to do.
    Standing {
        /// Serve Engines.
        Serving = "serving",
        /// Send Engines away, and go on following the store.
        Drained = "drained",
        /// Nothing, for good. It is no longer waited for, but still knows the fleet's key.
        Removed = "removed",
    }
}

/// A request to join a fleet. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Application {
    /// The applicant's name.
    pub name: String,
    /// A client's key share for X25519MLKEM768, whose private half is in the applicant's Service.
    #[serde(with = "serde_bytes")]
    pub share: Vec<u8>,
    /// That Service's evidence, with its proof for [`Self::binding`].
    pub presentation: Option<Presentation>,
}

impl Application {
    /// The hash of the name and the share.
    pub fn binding(&self) -> Binding {
        let mut input = Buffer::default();
        frame::encode(&mut input, &("lurkt replica 1", &self.name, &self.share));
        sha256(&input)
    }

    /// The id that the applicant will have, by which an operator approves it.
    pub fn id(&self) -> String {
        hex::encode(&self.binding()[..16])
    }
}

/// How far a replica has come, for its host.
#[derive(Debug, Serialize, Deserialize)]
pub struct Progress {
    /// The replica.
    pub replica: Replica,
    /// Its state.
    pub state: Tag,
    /// The number of its latest change. Numbers rise, and may skip.
    pub sequence: u64,
    /// The same for the other replicas, encrypted.
    #[serde(with = "serde_bytes")]
    pub report: Vec<u8>,
}

/// A fleet, as one replica knows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fleet {
    /// That replica's id.
    pub this: String,
    /// The number of its latest change.
    pub sequence: u64,
    /// The replicas that have not been removed.
    pub replicas: Vec<Sighting>,
    /// The id and name of each applicant that waits. Only operators are told.
    pub applicants: Vec<(String, String)>,
}

/// What one replica knows of another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sighting {
    /// The other.
    pub replica: Replica,
    /// The latest change that it has confirmed, if that is one of the last few hundred.
    pub confirmed: Option<u64>,
    /// When it last reported, by its host's clock, in milliseconds since the Unix epoch.
    pub reported: Option<u64>,
}
