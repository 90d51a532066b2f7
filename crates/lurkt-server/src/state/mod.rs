//! The state folder, and the Service that is started on it.

mod folder;
mod init;
mod launcher;
mod load;
mod meta;
mod passphrase;
mod records;
#[cfg(test)]
mod tests;

use std::path::Path;

use self::{folder::Folder, launcher::Launcher, records::Records};
pub use self::{
    init::init,
    meta::{Meta, Sealing},
};
use crate::{Error, Options};

/// A state that this process holds and can start Services on.
pub(crate) struct State {
    pub(crate) folder: Folder,
    pub(crate) meta: Meta,
    pub(crate) records: Records,
    launcher: Launcher,
}

impl State {
    /// Locks `dir` and checks that `options` fit its state. It changes nothing there.
    pub(crate) fn open(dir: &Path, options: &Options) -> Result<Self, Error> {
        // The mode of a folder that holds no state is not what is wrong with it.
        if let Err(error @ Error::NoState(_)) = Meta::read(dir) {
            return Err(error);
        }
        let folder = Folder::lock(dir)?;
        let meta = Meta::read(folder.path())?;
        let (state, given) = (meta.sealing, options.protect.sealing());
        if state != given {
            return Err(Error::WrongSealing { state, given });
        }
        Ok(Self {
            launcher: Launcher::new(folder.path(), meta.argon2id.as_ref(), options)?,
            records: Records::new(&folder),
            folder,
            meta,
        })
    }
}
