//! What a build without the feature `etcd` has in the place of `fleet`.

use std::{path::PathBuf, sync::Arc, time::Duration};

use lurkt_host::Host;
use lurkt_proto::operate::{Record, Stored};

use super::State;
use crate::{Error, Joining, Store, shared::Shared};

pub(crate) enum Replica {}

impl Replica {
    pub(super) fn open(_: &mut State, _: Store) -> Result<Self, Error> {
        Err(Error::NoEtcdFeature)
    }

    pub(super) fn load(&self, _: &State) -> Result<Box<dyn Host>, Error> {
        match *self {}
    }

    pub(super) fn store(&self, _: &Record) -> Stored {
        match *self {}
    }

    pub(crate) fn serves(&self) -> bool {
        match *self {}
    }

    pub(crate) fn age(&self) -> Duration {
        match *self {}
    }

    pub(crate) fn sequence(&self) -> u64 {
        match *self {}
    }
}

pub(crate) async fn keep(_: Arc<Shared>) {}

pub(super) async fn join(_: PathBuf, _: Joining, _: impl FnOnce(&str)) -> Result<String, Error> {
    Err(Error::NoEtcdFeature)
}
