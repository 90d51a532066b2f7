//! Starts a Service on the records in the store.

use std::{io, sync::atomic::Ordering::SeqCst};

use lurkt_host::{Host, files};
use lurkt_proto::{
    CallError::Refused,
    Refusal,
    fleet::{Progress, Replicate},
    operate::Operate,
};
use tokio::runtime::Handle;

use super::{
    Replica,
    etcd::{Etcd, Reading},
    into_progress,
};
use crate::{
    Error, Meta, Store,
    state::{State, folder::META, load::call, meta::Membership},
};

/// A Service that has the state that a reading of the head names.
pub(super) struct Loaded {
    host: Box<dyn Host>,
    reading: Reading,
    progress: Progress,
}

impl Replica {
    /// The Service that is to serve next. It blocks.
    pub(in crate::state) fn load(&self, state: &State) -> Result<Box<dyn Host>, Error> {
        let Loaded {
            host,
            reading,
            progress,
        } = self.try_load(state)?;
        let meta = with_store(&state.meta, self.fleet, &self.etcd.store);
        if meta != state.meta {
            let path = state.folder.path().join(META);
            let write = meta
                .text()
                .and_then(|text| files::replace(&path, text.as_bytes()));
            write.map_err(Error::file(&path))?;
        }
        let until = self.lease.end(reading.asked);
        call(&*host, Operate::Replicate(Replicate::Lease(until)))?;
        self.lease.granted(reading.asked, until);
        self.loaded.store(reading.revision, SeqCst);
        self.note(&progress);
        Ok(host)
    }

    /// The same, but nothing is changed and the Service has no lease.
    pub(super) fn try_load(&self, state: &State) -> Result<Loaded, Error> {
        let seen = self.sequence();
        let loaded = load(state, &state.root()?, self.fleet, &self.etcd, &self.runtime)?;
        let (found, file) = (loaded.progress.sequence, state.folder.path().join(SEQUENCE));
        if found < seen {
            return Err(self.etcd.error(format_args!(
                "it has gone back to change {found}, and this replica has seen change {seen}; restore etcd's latest data, or stop this replica and delete {} to accept that the later changes, revocations included, are undone",
                file.display()
            )));
        }
        Ok(loaded)
    }
}

/// Reads the head and every record at one revision.
pub(super) fn load(
    state: &State,
    root: &[u8],
    fleet: [u8; 16],
    etcd: &Etcd,
    runtime: &Handle,
) -> Result<Loaded, Error> {
    let reading = runtime.block_on(etcd.head())?;
    let head = match reading.head {
        Some(head) if head.fleet == fleet => head,
        Some(_) => return Err(etcd.error("it holds another fleet than this replica's; name the right prefix, or join that fleet in a new folder")),
        None => return Err(no_fleet(etcd, &reading)),
    };
    let records = runtime.block_on(etcd.list(&etcd.keys.record(fleet, &[]), reading.revision))?;
    let records = records.into_iter().map(|it| Ok(it.into_key_value()));
    let damaged = |key: Option<&Vec<u8>>, cause: &str| {
        let key = key.map_or("its content".into(), |key| key.escape_ascii().to_string());
        etcd.error(format_args!("{key} is damaged: {cause}; restore etcd's latest data, or restore a backup into a new folder and found a new fleet"))
    };
    let host = state.unseal(root)?;
    state.serve(&*host, records, damaged)?;
    match into_progress(call(&*host, Operate::Replicate(Replicate::Report))) {
        Ok(progress) if progress.state == head.state => Ok(Loaded {
            host,
            reading,
            progress,
        }),
        Ok(_) => Err(damaged(None, "the head does not fit the records")),
        Err(Refused(Refusal::UnknownReplica)) => Err(damaged(
            None,
            "it has gone back to before this replica joined",
        )),
        Err(error) => Err(error.into()),
    }
}

/// Why a reading has no head.
pub(super) fn no_fleet(etcd: &Etcd, reading: &Reading) -> Error {
    etcd.error(match reading.written {
        0 => "it holds no fleet; check the prefix, or restore etcd's data",
        _ => "its head is damaged or a later version's; check the prefix, upgrade lurkt, or restore etcd's data",
    })
}

/// What `state.toml` is to say of a replica.
pub(super) fn with_store(meta: &Meta, fleet: [u8; 16], store: &Store) -> Meta {
    let store = Store {
        name: None,
        ..store.clone()
    };
    Meta {
        version: Meta::VERSION,
        replica: Some(Membership { fleet, store }),
        ..meta.clone()
    }
}

/// The number of the latest change that the folder has seen.
pub(super) fn remembered(state: &State) -> Result<u64, Error> {
    let path = state.folder.path().join(SEQUENCE);
    let Some(bytes) = files::read_if_present(&path, 64).map_err(Error::file(&path))? else {
        return Ok(0);
    };
    let number = str::from_utf8(&bytes)
        .ok()
        .and_then(|it| it.trim().parse().ok());
    number.ok_or_else(|| Error::damaged(&path, "it is not a number"))
}

pub(super) fn remember(state: &State, sequence: u64) -> io::Result<()> {
    let path = state.folder.path().join(SEQUENCE);
    files::replace(&path, format!("{sequence}\n").as_bytes())
}

const SEQUENCE: &str = "sequence";
