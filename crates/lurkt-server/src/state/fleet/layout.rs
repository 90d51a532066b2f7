//! The keys of a fleet in etcd, under `/PREFIX/`. Every id is hexadecimal.
//!
//! | Key                | Value                                                   |
//! |--------------------|---------------------------------------------------------|
//! | `head`             | a [`Head`]                                              |
//! | `records/FLEET/ID` | a record                                                |
//! | `reports/ID`       | a replica's encrypted report                            |
//! | `applications/ID`  | an application, which is public, under an etcd lease    |
//! | `welcomes/ID`      | the answer, encrypted to the applicant, under that lease |

use lurkt_proto::operate::Tag;

use crate::StoreUrl;

/// The present moment of a fleet's state. It is written together with each record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Head {
    /// The fleet's first moment, which keeps apart the records of founders that race.
    pub(super) fleet: [u8; 16],
    pub(super) state: Tag,
}

impl Head {
    pub(super) fn encode(self) -> Vec<u8> {
        [&[VERSION][..], &self.fleet, &self.state.0].concat()
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let (fleet, state) = bytes.strip_prefix(&[VERSION])?.split_first_chunk()?;
        Some(Self {
            fleet: *fleet,
            state: Tag(state.try_into().ok()?),
        })
    }
}

/// Names keys. With an empty id, each name is the prefix of all of its kind.
pub(super) struct Keys(String);

impl Keys {
    pub(super) fn new(url: &StoreUrl) -> Self {
        Self(format!("/{}/", url.prefix))
    }

    pub(super) fn all(&self) -> &str {
        &self.0
    }

    pub(super) fn head(&self) -> String {
        format!("{}head", self.0)
    }

    pub(super) fn record(&self, fleet: [u8; 16], id: &[u8]) -> String {
        let (fleet, id) = (hex::encode(fleet), hex::encode(id));
        format!("{}records/{fleet}/{id}", self.0)
    }

    pub(super) fn report(&self, id: &str) -> String {
        format!("{}reports/{id}", self.0)
    }

    pub(super) fn application(&self, id: &str) -> String {
        format!("{}applications/{id}", self.0)
    }

    pub(super) fn welcome(&self, id: &str) -> String {
        format!("{}welcomes/{id}", self.0)
    }
}

/// Of the whole layout.
const VERSION: u8 = 1;
