//! Makes a new state from a backup.

use std::path::Path;

use lurkt_host::Host;
use lurkt_proto::{
    CallError, Reply, Request,
    admin::Terms,
    change::Change,
    link::{Member, PublicKey},
    operate::{Operate, Record},
};

use super::init::{New, create};
use crate::{Error, Protect, backup::Backup};

/// Makes a state in `dir`, as [`init`](crate::init) does, with the Service's identity and all else
/// that has opened of an operator's backup. `added` is one more member, such as an operator.
///
/// The backup's keys pass through this process, even on their way into an enclave.
pub fn restore(
    dir: impl AsRef<Path>,
    protect: &Protect,
    backup: &Backup,
    added: Option<Member>,
) -> Result<PublicKey, Error> {
    let identity = backup.identity().ok_or(Error::Options(
        "only an operator's backup, with the operators' recovery key, makes a new state; restore a tenant's into a Service, with --credential",
    ))?;
    if let Some(new) = &added
        && (backup.members())
            .any(|old| old.key == new.key || (&old.tenant, &old.name) == (&new.tenant, &new.name))
    {
        return Err(Error::Options(
            "the backup has a member with the new one's key or name; make another with `lurkt keygen`",
        ));
    }
    let added = added.map(|member| Change::Member {
        id: 0,
        member,
        terms: Terms::default(),
    });
    create(dir.as_ref(), protect, |host| {
        let mut records = Vec::new();
        for change in backup.changes().chain(added) {
            match call(host, Operate::Restore(&change.encode()))? {
                Reply::Records(more) => records.extend(more),
                _ => return Err(CallError::BadReply),
            }
        }
        match call(host, Operate::Restored(identity))? {
            Reply::Root(root, service) if service == backup.service => {
                try_out(host, &root, &records)?;
                Ok(New {
                    root: root.into_vec(),
                    records,
                    service,
                })
            }
            _ => Err(CallError::BadReply),
        }
    })
}

/// Loads a state before it is written, since it may be too large for an enclave's heap.
fn try_out(host: &dyn Host, root: &[u8], records: &[Record]) -> Result<(), CallError> {
    call(host, Operate::Unseal(root))?;
    for record in records {
        call(host, Operate::Load(vec![record.bytes.clone()]))?;
    }
    call(host, Operate::Serve { protection: "" }).map(drop)
}

fn call(host: &dyn Host, request: Operate<'_>) -> Result<Reply, CallError> {
    host.call(&Request::Operate(request))
}
