//! `lurkt audit`: a key's receipts.

mod head;
mod keys;
mod verify;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use lurkt_evidence::receipt::{EXTENSION, Position};
use lurkt_host::files;
use lurkt_proto::{
    CallError, Reply,
    admin::{Admin, Receipts},
};

use crate::{
    args::Global,
    client::Client,
    error::{Error, Exit, Result},
    folder::Folder,
};

#[derive(clap::Subcommand)]
pub(crate) enum Audit {
    /// Check receipts and their evidence offline, against --expect or --policy
    Verify(verify::Verify),
    /// Ask the running Service how far a key's chain goes, so that no tail can be cut off
    Head(head::Save),
    /// Write the secrets of an accountable key's recent handshakes, as a key log
    Keys(keys::Keys),
}

impl Audit {
    pub(crate) fn run(self, global: &Global) -> Result {
        match self {
            Self::Verify(command) => command.run(global),
            Self::Head(command) => command.run(global),
            Self::Keys(command) => command.run(global),
        }
    }
}

#[derive(clap::Args)]
struct Sources {
    /// Receipt files, or folders of them [default: the state folder's]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Sources {
    /// The files, in the order of their names, which is that in which they were written.
    fn list(&self, global: &Global) -> Result<Vec<PathBuf>> {
        let mut paths = self.paths.clone();
        if paths.is_empty() {
            let folder = Folder::named(global)
                .map_err(|error| error.advise("or else name the receipt files"))?;
            folder.meta()?;
            paths.extend(Some(folder.path.join(lurkt_server::RECEIPTS)).filter(|it| it.exists()));
        }
        let mut files = Vec::new();
        for path in paths {
            if !path.is_dir() {
                files.push(path);
                continue;
            }
            for entry in fs::read_dir(&path).map_err(unreadable(&path))? {
                let file = entry.map_err(unreadable(&path))?.path();
                files.extend(Some(file).filter(|it| it.extension() == Some(EXTENSION.as_ref())));
            }
        }
        files.sort_by(|a, b| (a.file_name(), a).cmp(&(b.file_name(), b)));
        files.dedup();
        Ok(files)
    }
}

/// A link to a Service that was already running: a chain and its escrows end with their Service.
fn running(global: &Global) -> Result<Client> {
    let client = Client::open(global)?;
    match client.is_private() {
        true => Err(Exit::Unreachable.because(
            "the Service is not running, and only the run that made a receipt can answer for it",
        )),
        false => Ok(client),
    }
}

/// What record a key makes, and where its chain has come to.
fn ledger(client: &Client, name: &str) -> Result<(Receipts, Option<Position>)> {
    match (client.admin(Admin::Rules { name })).map_err(|error| error.about(name))? {
        Reply::Rules(rules, next, _) => Ok((rules.receipts, next)),
        _ => Err(CallError::BadReply.into()),
    }
}

fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let bytes = files::read_if_present(path, limit).map_err(unreadable(path))?;
    bytes.ok_or_else(|| (Exit::Input.because("there is no such file")).about(path.display()))
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Exit::Input.because(error).about(path.display())
}

/// A server ends a file with the write that takes it past 64 MiB.
const MAX_FILE: u64 = 1 << 30;
