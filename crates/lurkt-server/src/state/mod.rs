//! The state folder, and the Service that is started on it.

#[cfg_attr(not(feature = "etcd"), path = "no_fleet.rs")]
pub(crate) mod fleet;
mod folder;
mod init;
mod joining;
mod launcher;
mod load;
mod meta;
mod passphrase;
mod recipe;
mod records;
mod reseal;
mod restore;
#[cfg(test)]
mod tests;
mod tpm;

use std::path::Path;

use lurkt_proto::operate::{Record, Stored};

use self::{fleet::Replica, folder::Folder, launcher::Launcher, records::Records};
pub use self::{
    init::init,
    joining::{Joining, join},
    meta::{Meta, Sealing},
    reseal::reseal,
    restore::restore,
};
use crate::{Error, Options, Protect};

/// A state that this process holds and can start Services on.
pub(crate) struct State {
    pub(crate) folder: Folder,
    pub(crate) meta: Meta,
    /// Present if the records are in a shared store, and not in the folder.
    pub(crate) replica: Option<Replica>,
    records: Records,
    launcher: Launcher,
}

impl State {
    /// Locks `dir` and checks that `options` fit its state. It founds a fleet if they say so.
    pub(crate) fn open(dir: &Path, options: &Options) -> Result<Self, Error> {
        let (folder, meta) = hold(dir, &options.protect)?;
        let mut state = Self {
            launcher: Launcher::new(folder.path(), &meta.recipe, options)?,
            records: Records::new(&folder),
            folder,
            meta,
            replica: None,
        };
        if let Some(store) = options.store.as_ref().or(state.meta.store()) {
            let store = store.checked()?;
            state.replica = Some(Replica::open(&mut state, store)?);
        }
        Ok(state)
    }

    /// Blocks while a record is stored, and says what came of it: `None` if the Service has to be
    /// loaded again to tell.
    pub(crate) fn store(&self, record: &Record) -> Option<Stored> {
        match &self.replica {
            Some(replica) => Some(replica.store(record)),
            None => self.records.store(record),
        }
    }
}

/// Locks a state that is sealed like `protect`. It changes only what an interrupted reseal left.
fn hold(dir: &Path, protect: &Protect) -> Result<(Folder, Meta), Error> {
    // The mode of a folder that holds no state is not what is wrong with it.
    if let Err(error @ Error::NoState(_)) = Meta::read(dir) {
        return Err(error);
    }
    let folder = Folder::lock(dir)?;
    let meta = Meta::read(folder.path())?;
    reseal::settle(&folder)?;
    let (state, given) = (meta.sealing, protect.sealing());
    if state != given {
        return Err(Error::WrongSealing { state, given });
    }
    Ok((folder, meta))
}
