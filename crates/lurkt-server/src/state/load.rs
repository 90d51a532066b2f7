//! Starts a Service and gives it the state.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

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
    /// A new Service that serves what is on the disk. No record may be stored meanwhile.
    ///
    /// A Service takes a state only once, so each attempt has a Service of its own.
    pub(crate) fn load(&self) -> Result<Box<dyn Host>, Error> {
        let host = self.launcher.launch()?;
        self.unseal(&*host)?;
        let paths = self.records.list()?;
        let (mut batch, mut size) = (Vec::new(), 0);
        for path in &paths {
            let record = records::read(path)?;
            let cost = record.len() + LENGTH_PREFIX;
            if size + cost > MAX_FILE {
                load_batch(&*host, &batch)?;
                batch.clear();
                size = 0;
            }
            size += cost;
            batch.push((path, record));
        }
        load_batch(&*host, &batch)?;

        let protection = &host.protection().to_string();
        match call(&*host, Operate::Serve { protection }) {
            Ok(Reply::Serving(key)) if key == self.meta.service => {
                tracing::debug!(records = paths.len(), "loaded the state");
                Ok(host)
            }
            Ok(_) => Err(Error::damaged(
                &self.folder.path().join(META),
                "`service_key` is another state's",
            )),
            Err(Refused(Refusal::IncompleteState)) => Err(Error::damaged(
                self.records.dir(),
                "a record is missing or out of date",
            )),
            Err(error) => Err(error.into()),
        }
    }

    fn unseal(&self, host: &dyn Host) -> Result<(), Error> {
        let path = self.folder.path().join(ROOT);
        match call(host, Operate::Unseal(&records::read(&path)?)) {
            Ok(_) => Ok(()),
            Err(Refused(refusal)) => Err(unsealing_failed(self.meta.sealing, &path, refusal)),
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

fn load_batch(host: &dyn Host, batch: &[(&PathBuf, Vec<u8>)]) -> Result<(), Error> {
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
                    return Err(Error::damaged(record[0].0, cause));
                }
                other => other?,
            };
        }
    }
    Err(error.into())
}

fn call(host: &dyn Host, request: Operate<'_>) -> Result<Reply, CallError> {
    host.call_within(&Request::Operate(request), TIMEOUT)
}

/// The most bytes that a record's length takes in a request.
const LENGTH_PREFIX: usize = 3;
const TIMEOUT: Duration = Duration::from_secs(30);
