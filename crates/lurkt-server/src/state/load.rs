//! Starts a Service and gives it the state.

use std::{path::Path, time::Duration};

use lurkt_host::Host;
use lurkt_proto::{
    CallError::{self, Refused},
    Refusal, Reply, Request,
    operate::Operate,
};

use super::{
    State,
    folder::{META, ROOT},
    records::{self, MAX_FILE},
};
use crate::{Error, Sealing};

impl State {
    /// A new Service that serves what is stored. No record may be stored here meanwhile.
    ///
    /// A Service takes a state only once, so each attempt has a Service of its own.
    pub(crate) fn load(&self) -> Result<Box<dyn Host>, Error> {
        if let Some(replica) = &self.replica {
            return replica.load(self);
        }
        let (host, paths) = (self.unseal(&self.root()?)?, self.records.list()?);
        let records = paths.iter().map(|path| Ok((&**path, records::read(path)?)));
        let damaged = |path: Option<&&Path>, cause: &str| {
            Error::damaged(path.unwrap_or(&self.records.dir()), cause)
        };
        self.serve(&*host, records, damaged)?;
        Ok(host)
    }

    pub(super) fn root(&self) -> Result<Vec<u8>, Error> {
        records::read(&self.folder.path().join(ROOT))
    }

    /// A new Service that has opened `root`.
    pub(super) fn unseal(&self, root: &[u8]) -> Result<Box<dyn Host>, Error> {
        let (host, path) = (self.launcher.launch()?, self.folder.path().join(ROOT));
        match call(&*host, Operate::Unseal(root)) {
            Ok(_) => Ok(host),
            Err(Refused(refusal)) => Err(unsealing_failed(self.meta.sealing, &path, refusal)),
            Err(error) => Err(error.into()),
        }
    }

    /// Gives that Service its named records. `damaged` words a fault of one, or of the whole set.
    pub(super) fn serve<N>(
        &self,
        host: &dyn Host,
        records: impl Iterator<Item = Result<(N, Vec<u8>), Error>>,
        damaged: impl Fn(Option<&N>, &str) -> Error,
    ) -> Result<(), Error> {
        let (mut batch, mut size) = (Vec::new(), 0);
        for record in records {
            let record = record?;
            let cost = record.1.len() + LENGTH_PREFIX;
            if size + cost > MAX_FILE {
                load_batch(host, &batch, &damaged)?;
                batch.clear();
                size = 0;
            }
            size += cost;
            batch.push(record);
        }
        load_batch(host, &batch, &damaged)?;

        let protection = &host.protection().to_string();
        match call(host, Operate::Serve { protection }) {
            Ok(Reply::Serving(key)) if key == self.meta.service => Ok(()),
            Ok(_) => Err(Error::damaged(
                &self.folder.path().join(META),
                "`service_key` is another state's",
            )),
            Err(Refused(Refusal::IncompleteState)) => {
                Err(damaged(None, "a record is missing or out of date"))
            }
            Err(error) => Err(error.into()),
        }
    }
}

pub(super) fn unsealing_failed(sealing: Sealing, root: &Path, refusal: Refusal) -> Error {
    match (sealing, refusal) {
        (Sealing::Enclave, refusal) => Error::WrongEnclave(refusal),
        (Sealing::Passphrase, Refusal::BadSeal) => Error::WrongPassphrase,
        _ => Error::damaged(root, "it does not unseal"),
    }
}

fn load_batch<N>(
    host: &dyn Host,
    batch: &[(N, Vec<u8>)],
    damaged: impl Fn(Option<&N>, &str) -> Error,
) -> Result<(), Error> {
    let load = |records: &[(_, Vec<u8>)]| {
        let records = records.iter().map(|(_, record)| record.clone().into());
        call(host, Operate::Load(records.collect()))
    };
    let Err(error) = load(batch) else {
        return Ok(());
    };
    // The records before the bad one are in, and would be refused as repeats: search from the end.
    if let Refused(_) = error {
        for record in batch.chunks(1).rev() {
            match load(record) {
                Err(Refused(_)) => {
                    let cause =
                        "it does not decrypt, is from another state, or repeats another record";
                    return Err(damaged(Some(&record[0].0), cause));
                }
                other => other?,
            };
        }
    }
    Err(error.into())
}

pub(super) fn call(host: &dyn Host, request: Operate<'_>) -> Result<Reply, CallError> {
    host.call_within(&Request::Operate(request), TIMEOUT)
}

/// The most bytes that a record's length takes in a request.
const LENGTH_PREFIX: usize = 3;
const TIMEOUT: Duration = Duration::from_secs(30);
