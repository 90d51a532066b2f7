//! Shows the Service the applications in the store, and publishes its answers.

use std::{sync::Arc, time::Duration};

use etcd_client::{Compare, CompareOp::Equal, KeyValue, PutOptions, Txn, TxnOp};
use lurkt_proto::{
    CallError, Reply,
    fleet::{Application, Replicate, Standing},
    frame, limits,
    operate::Operate,
};
use tokio::time::timeout;

use super::Replica;
use crate::{Error, blocking, link::Administration, shared::Shared, state::load::call};

/// Runs until the server stops, and leaves no change half made.
pub(super) async fn keep(shared: &Arc<Shared>, replica: &Replica) {
    let etcd = &replica.etcd;
    let next = async || {
        let _ = timeout(REMINDER, replica.applied.notified()).await;
        etcd.list(&etcd.keys.application(""), 0).await
    };
    while let Some(applications) = shared.unless_stopped(next()).await {
        if replica.lease.standing() == Standing::Removed {
            continue;
        }
        for entry in applications.iter().flatten().take(limits::REPLICAS) {
            if let Err(error) = answer(shared, replica, entry).await {
                let key = entry.key().escape_ascii();
                tracing::debug!(%key, %error, "cannot answer an application");
            }
        }
    }
}

async fn answer(shared: &Arc<Shared>, replica: &Replica, entry: &KeyValue) -> Result<(), Error> {
    let application: Application = frame::decode(entry.value()).map_err(CallError::from)?;
    let key = &*replica.etcd.keys.welcome(&application.id());
    let Some(Reply::Bytes(welcome)) = consider(shared, application).await? else {
        return Ok(());
    };
    // Every replica answers. The first answer stays, and expires with the application.
    let options = PutOptions::new().with_lease(entry.lease());
    let txn = Txn::new()
        .when([Compare::version(key, Equal, 0)])
        .and_then([TxnOp::put(key, welcome.into_vec(), Some(options))]);
    shared
        .unless_stopped(replica.etcd.txn(txn))
        .await
        .transpose()?;
    Ok(())
}

/// The Service's reply, if it is there to ask. An admission by evidence is stored, and comes
/// back as any change does.
async fn consider(
    shared: &Arc<Shared>,
    application: Application,
) -> Result<Option<Reply>, CallError> {
    let gate = shared.unless_stopped(shared.gate.exclude_changes()).await;
    let Some((_only_change, instance)) = gate.zip(shared.instance()) else {
        return Ok(None);
    };
    let shared = shared.clone();
    let consider = move || {
        let request = Operate::Replicate(Replicate::Consider(application));
        let reply = call(&*instance.host, request).inspect_err(|error| {
            // It may be waiting for a record that will never be stored.
            if !matches!(error, CallError::Refused(_) | CallError::Busy) {
                instance.lose();
            }
        })?;
        if let Reply::Turn(turn) = &reply
            && let Some(record) = &turn.store
        {
            let administration = Administration {
                shared: &shared,
                instance: &instance,
                peer: None,
                origin: None,
            };
            administration.store(record)?;
        }
        Ok(Some(reply))
    };
    blocking(consider).await?
}

/// The Service forgets an application that it has not been shown for 30 seconds.
const REMINDER: Duration = Duration::from_secs(5);
