//! Makes a new state.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::Path,
};

use lurkt_host::files;
use lurkt_proto::{
    CallError, Reply, Request,
    link::PublicKey,
    operate::{Operate, Record},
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
    create(dir.as_ref(), protect, |host| {
        match host.call(&Request::Operate(Operate::Init(operator)))? {
            Reply::Created(created) => Ok(New {
                root: created.root.into_vec(),
                records: vec![created.record],
                service: created.service,
            }),
            _ => Err(CallError::BadReply),
        }
    })
}

/// A state that is not yet on the disk.
pub(super) struct New {
    pub(super) root: Vec<u8>,
    pub(super) records: Vec<Record>,
    pub(super) service: PublicKey,
}

/// Writes the state that `make` gets from a Service that seals as `protect` says.
pub(super) fn create(
    dir: &Path,
    protect: &Protect,
    make: impl FnOnce(&dyn lurkt_host::Host) -> Result<New, CallError>,
) -> Result<PublicKey, Error> {
    let vacancy = Vacancy::claim(dir, protect)?;
    let new = make(&*vacancy.host)?;
    let meta = Meta::new(new.service, vacancy.recipe.clone());
    vacancy.fill(&meta, &new.root, &new.records)?;
    Ok(new.service)
}

/// A locked folder without a state, and a Service that can seal one for it.
pub(super) struct Vacancy {
    pub(super) host: Box<dyn lurkt_host::Host>,
    pub(super) recipe: Recipe,
    folder: Folder,
}

impl Vacancy {
    pub(super) fn claim(dir: &Path, protect: &Protect) -> Result<Self, Error> {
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
        Ok(Self {
            host: Launcher::new(dir, &recipe, &options)?.launch()?,
            recipe,
            folder,
        })
    }

    pub(super) fn fill(self, meta: &Meta, root: &[u8], records: &[Record]) -> Result<(), Error> {
        let dir = self.folder.path();
        write(dir, meta, root, records).map_err(Error::file(dir))?;
        self.folder.sync()
    }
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

fn write(dir: &Path, meta: &Meta, root: &[u8], content: &[Record]) -> io::Result<()> {
    let (unfinished, records) = (dir.join(UNFINISHED), dir.join(RECORDS));
    files::replace(&unfinished, meta.text()?.as_bytes())?;
    if records.exists() {
        fs::remove_dir_all(&records)?;
    }
    DirBuilder::new().mode(0o700).create(&records)?;
    write_records(&records, content)?;
    files::replace(&dir.join(ROOT), root)?;
    fs::rename(unfinished, dir.join(META))
}

/// Writes all before it syncs any, which lets the file system commit thousands at once.
fn write_records(dir: &Path, records: &[Record]) -> io::Result<()> {
    let path = |record: &Record| dir.join(hex::encode(record.id));
    let mut options = File::options();
    options.write(true).create_new(true).mode(0o600);
    for record in records {
        options.open(path(record))?.write_all(&record.bytes)?;
    }
    for record in records {
        File::open(path(record))?.sync_all()?;
    }
    File::open(dir)?.sync_all()
}

/// `state.toml` until the rest is in place.
const UNFINISHED: &str = "state.toml.init";
