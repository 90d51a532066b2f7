//! The state folder, and the Service that is started on it.

mod folder;
mod init;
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

use self::{folder::Folder, launcher::Launcher, records::Records};
pub use self::{
    init::init,
    meta::{Meta, Sealing},
    reseal::reseal,
    restore::restore,
};
use crate::{Error, Options, Protect};

/// A state that this process holds and can start Services on.
pub(crate) struct State {
    pub(crate) folder: Folder,
    pub(crate) meta: Meta,
    pub(crate) records: Records,
    launcher: Launcher,
}

impl State {
    /// Locks `dir` and checks that `options` fit its state.
    pub(crate) fn open(dir: &Path, options: &Options) -> Result<Self, Error> {
        let (folder, meta) = hold(dir, &options.protect)?;
        Ok(Self {
            launcher: Launcher::new(folder.path(), &meta.recipe, options)?,
            records: Records::new(&folder),
            folder,
            meta,
        })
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
