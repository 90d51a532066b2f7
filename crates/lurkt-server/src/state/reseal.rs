//! Changes what seals a state.
//!
//! `root` and `state.toml` have to change together. The new `root` is written beside the old, and
//! then the new `state.toml`. Renaming the new `root` commits the change: from then on, the new
//! `state.toml` counts, under either name.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use lurkt_crypto::Backend;
use lurkt_host::files;

use super::{
    folder::{Folder, META, ROOT},
    hold,
    load::unsealing_failed,
    recipe::Recipe,
    records,
};
use crate::{Error, Meta, Protect, Sealing};

/// Seals the state in `dir`, which `old` opens, with `new` instead. No server may hold it.
///
/// A TPM seals to the present values of its PCRs. After a crash the state opens in exactly one of
/// the two ways, and [`Meta::read`] says in which. The key of the records stays the same, so **an
/// earlier copy of the folder still opens in the old way**, and reads later records too.
pub fn reseal(dir: impl AsRef<Path>, old: &Protect, new: &Protect) -> Result<(), Error> {
    let dir = dir.as_ref();
    if [Meta::read(dir)?.sealing, new.sealing()].contains(&Sealing::Enclave) {
        return Err(Error::Options(
            "a state cannot move into or out of an enclave; use `lurkt backup create` and `lurkt backup restore`",
        ));
    }
    let (folder, meta) = hold(dir, old)?;
    let dir = folder.path();
    let path = dir.join(ROOT);
    let (root, old) = (records::read(&path)?, meta.recipe.secret(dir, old)?);
    // The secret comes as it will at each start, which shows that the new way works.
    let recipe = Recipe::generate(new)?;
    let root = old
        .reseal(&Backend::aws_lc_rs(), &root, &recipe.secret(dir, new)?)
        .map_err(|refusal| unsealing_failed(meta.sealing, &path, refusal))?;

    let meta = Meta {
        replica: meta.replica,
        ..Meta::new(meta.service, recipe)
    };
    replace(&folder, &meta, &root)
}

/// Replaces `state.toml` and the root together.
pub(super) fn replace(folder: &Folder, meta: &Meta, root: &[u8]) -> Result<(), Error> {
    let committed = commit(folder.path(), meta, root);
    let settled = settle(folder);
    committed.map_err(Error::file(folder.path())).and(settled)
}

fn commit(dir: &Path, meta: &Meta, root: &[u8]) -> io::Result<()> {
    // Under a name that `settle` knows, since this root may be the less protected one.
    let mut options = File::options();
    options.write(true).create_new(true).mode(0o600);
    let mut file = options.open(dir.join(NEW_ROOT))?;
    file.write_all(root)?;
    file.sync_all()?;
    File::open(dir)?.sync_all()?;
    files::replace(&dir.join(NEW_META), meta.text()?.as_bytes())?;
    fs::rename(dir.join(NEW_ROOT), dir.join(ROOT))
}

/// Finishes a change that was committed, and undoes one that was not.
pub(super) fn settle(folder: &Folder) -> Result<(), Error> {
    let dir = folder.path();
    // Each step has to reach the disk after the one before it.
    let durably = |step: &dyn Fn() -> io::Result<()>| {
        folder.sync()?;
        step().map_err(Error::file(dir))?;
        folder.sync()
    };
    if is_committed(dir)? {
        return durably(&|| fs::rename(dir.join(NEW_META), dir.join(META)));
    }
    for name in [NEW_META, NEW_ROOT] {
        if has(dir, name)? {
            durably(&|| fs::remove_file(dir.join(name)))?;
        }
    }
    Ok(())
}

/// Whether [`NEW_META`] describes the state.
pub(super) fn is_committed(dir: &Path) -> Result<bool, Error> {
    Ok(has(dir, NEW_META)? && !has(dir, NEW_ROOT)?)
}

fn has(dir: &Path, name: &str) -> Result<bool, Error> {
    fs::exists(dir.join(name)).map_err(Error::file(dir))
}

pub(super) const NEW_META: &str = "state.toml.reseal";
const NEW_ROOT: &str = "root.reseal";
