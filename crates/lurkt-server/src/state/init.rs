//! Makes a new state.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::Path,
};

use lurkt_host::files;
use lurkt_proto::{
    CallError, Reply, Request,
    link::PublicKey,
    operate::{Created, Operate},
};

use super::{
    folder::{Folder, META, RECORDS, ROOT, check_owner},
    launcher::Launcher,
    recipe::Recipe,
};
use crate::{Error, Host, Meta, Options, Protect, Sealing};

/// Makes a state in `dir` whose first operator has the key `operator`, and returns the Service's key.
///
/// The folder is created if need be, and an empty one is made private. The state appears whole or
/// not at all, and never replaces another. This blocks while a passphrase is stretched or a TPM
/// works.
pub fn init(
    dir: impl AsRef<Path>,
    protect: &Protect,
    operator: PublicKey,
) -> Result<PublicKey, Error> {
    let dir = dir.as_ref();
    // Before the lock, so that the answer is the same whether or not a server is running.
    check_vacant(dir)?;
    let recipe = Recipe::generate(protect)?;
    make_private(dir)?;
    let folder = Folder::lock(dir)?;
    check_vacant(dir)?;

    let options = Options {
        host: match recipe.sealing() {
            Sealing::Enclave => Host::Sgx,
            _ => Host::InProcess,
        },
        protect: protect.clone(),
        ..Options::default()
    };
    let host = Launcher::new(dir, &recipe, &options)?.launch()?;
    let Reply::Created(created) = host.call(&Request::Operate(Operate::Init(operator)))? else {
        return Err(CallError::BadReply.into());
    };
    let meta = Meta::new(created.service, recipe);
    write(folder.path(), &meta, &created).map_err(Error::file(dir))?;
    folder.sync()?;
    Ok(created.service)
}

/// A root or records without [`UNFINISHED`] are a state that has lost its `state.toml`.
fn check_vacant(dir: &Path) -> Result<(), Error> {
    let has = |name| dir.join(name).symlink_metadata().is_ok();
    match has(META) || (!has(UNFINISHED) && (has(ROOT) || has(RECORDS))) {
        true => Err(Error::Exists(dir.to_owned())),
        false => Ok(()),
    }
}

/// A folder with something in it keeps its mode: it may have been named by mistake.
fn make_private(dir: &Path) -> Result<(), Error> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(dir);
    let metadata = created.and_then(|()| fs::metadata(dir));
    check_owner(dir, &metadata.map_err(Error::file(dir))?)?;
    if fs::read_dir(dir)
        .map_err(Error::file(dir))?
        .next()
        .is_none()
    {
        fs::set_permissions(dir, Permissions::from_mode(0o700)).map_err(Error::file(dir))?;
    }
    // The parent need not be readable.
    if let Ok(parent) = File::open(dir.join("..")) {
        let _ = parent.sync_all();
    }
    Ok(())
}

fn write(dir: &Path, meta: &Meta, created: &Created) -> io::Result<()> {
    let (unfinished, records) = (dir.join(UNFINISHED), dir.join(RECORDS));
    files::replace(&unfinished, meta.text()?.as_bytes())?;
    if records.exists() {
        fs::remove_dir_all(&records)?;
    }
    DirBuilder::new().mode(0o700).create(&records)?;
    files::create(
        &records.join(hex::encode(created.record.id)),
        &created.record.bytes,
    )?;
    files::replace(&dir.join(ROOT), &created.root)?;
    fs::rename(unfinished, dir.join(META))
}

/// `state.toml` until the rest is in place.
const UNFINISHED: &str = "state.toml.init";
