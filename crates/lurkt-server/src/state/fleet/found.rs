//! Moves a folder's state into an empty store.
//!
//! The records go first, and the head after them. The folder stays as it was until a Service has
//! been loaded from the store, and then gets its new root and `state.toml` in one step. Before
//! that nobody has the fleet's key, so [`FOUNDING`] lets the next attempt clear away what one that
//! was cut short has left.

use std::{fs, io};

use etcd_client::{Compare, CompareOp::Equal, DeleteOptions, Txn, TxnOp};
use lurkt_host::files;
use lurkt_proto::{
    CallError, Reply,
    fleet::Replicate,
    operate::{Operate, Record},
};
use tokio::runtime::Handle;

use super::{etcd::Etcd, layout::Head, load, name};
use crate::{
    Error,
    state::{State, load::call, reseal},
};

/// Returns the fleet's id.
pub(super) fn found(state: &mut State, etcd: &Etcd, runtime: &Handle) -> Result<[u8; 16], Error> {
    let path = &state.folder.path().join(FOUNDING);
    let earlier = files::read_if_present(path, 64).map_err(Error::file(path))?;
    if let Some(earlier) = earlier.as_deref().and_then(Head::decode) {
        runtime.block_on(withdraw(etcd, earlier))?;
    }
    if runtime.block_on(etcd.head())?.written != 0 {
        return Err(etcd.error(TAKEN));
    }

    let (records, root) = copy(state, &name(&etcd.store))?;
    let last = records.last().ok_or(CallError::BadReply)?.after;
    let (fleet, head) = (
        last.0,
        Head {
            fleet: last.0,
            state: last,
        },
    );
    files::replace(path, &head.encode()).map_err(Error::file(path))?;
    if !runtime.block_on(publish(etcd, head, &records))? {
        runtime.block_on(withdraw(etcd, head))?;
        return Err(etcd.error(TAKEN));
    }
    load::load(state, &root, fleet, etcd, runtime)?;

    let meta = load::with_store(&state.meta, fleet, &etcd.store);
    reseal::replace(&state.folder, &meta, &root)?;
    state.meta = meta;
    tracing::info!(store = %etcd.store.url, records = records.len(), "founded a fleet");
    Ok(fleet)
}

/// Removes from a replica's folder what was there before it founded its fleet. No root opens
/// those records any more.
pub(super) fn tidy(state: &State) -> Result<(), Error> {
    let (marker, records) = (state.folder.path().join(FOUNDING), state.records.dir());
    let tidy = || {
        if fs::exists(&marker)? {
            if fs::exists(records)? {
                fs::remove_dir_all(records)?;
            }
            fs::remove_file(&marker)?;
        }
        io::Result::Ok(())
    };
    tidy().map_err(Error::file(state.folder.path()))
}

/// The state's records under a new key, and the root that has that key.
fn copy(state: &State, name: &str) -> Result<(Vec<Record>, Vec<u8>), Error> {
    let (host, mut records) = (state.load()?, Vec::new());
    loop {
        match call(&*host, Operate::Replicate(Replicate::Found { name })) {
            Ok(Reply::Records(page)) => records.extend(page),
            Ok(Reply::Root(root, _)) => return Ok((records, root.into_vec())),
            Ok(_) => return Err(CallError::BadReply.into()),
            Err(CallError::Refused(refusal)) => return Err(Error::Found(refusal)),
            Err(error) => return Err(error.into()),
        }
    }
}

/// False if another founder came first.
async fn publish(etcd: &Etcd, head: Head, mut records: &[Record]) -> Result<bool, Error> {
    let key = &*etcd.keys.head();
    let if_vacant = || Txn::new().when([Compare::version(key, Equal, 0)]);
    while !records.is_empty() {
        let (mut puts, mut size) = (Vec::new(), 0);
        while puts.len() < BATCH_RECORDS
            && size < BATCH_BYTES
            && let Some(record) = records.split_off_first()
        {
            size += record.bytes.len();
            let key = etcd.keys.record(head.fleet, &record.id);
            puts.push(TxnOp::put(key, &**record.bytes, None));
        }
        if !etcd.txn(if_vacant().and_then(puts)).await?.succeeded() {
            return Ok(false);
        }
    }
    let put = TxnOp::put(key, head.encode(), None);
    etcd.txn(if_vacant().and_then([put])).await?;
    Ok(etcd.head().await?.head == Some(head))
}

/// Deletes a fleet that began with `head`, unless it has been changed since, and so is in use.
async fn withdraw(etcd: &Etcd, head: Head) -> Result<(), Error> {
    let (key, reading) = (&*etcd.keys.head(), etcd.head().await?);
    let (records, all) = (etcd.keys.record(head.fleet, &[]), DeleteOptions::new());
    let mut deletes = vec![TxnOp::delete(records, Some(all.with_prefix()))];
    match reading.head {
        Some(found) if found == head => deletes.push(TxnOp::delete(key, None)),
        Some(found) if found.fleet == head.fleet => return Ok(()),
        _ => {}
    }
    let unchanged = Compare::mod_revision(key, Equal, reading.written);
    let txn = Txn::new().when([unchanged]).and_then(deletes);
    etcd.txn(txn).await.map(drop)
}

/// The head of the fleet that the folder has begun to found.
const FOUNDING: &str = "founding";
const TAKEN: &str = "it already holds a fleet, and this folder is not one of its replicas; join it in a new folder with `lurkt init --join`, or choose another prefix";
/// etcd's defaults allow 128 operations and 1.5 MiB in a request.
const BATCH_RECORDS: usize = 100;
const BATCH_BYTES: usize = 1 << 20;
