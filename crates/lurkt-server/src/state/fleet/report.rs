//! Tells the other replicas, and the folder, how far this one has come.

use std::{sync::Arc, time::Duration};

use etcd_client::{Txn, TxnOp};
use lurkt_proto::fleet::Replicate;
use tokio::time::timeout;

use super::{Replica, into_progress, load, replicate};
use crate::{blocking, keeper::Instance, shared::Shared};

/// Reports after each change, and as a heartbeat. Changes that come meanwhile share one report.
/// It never returns.
pub(super) async fn publish(shared: &Arc<Shared>, replica: &Replica, instance: &Instance) {
    let mut remembered = 0;
    loop {
        let _ = timeout(HEARTBEAT, replica.changed.notified()).await;
        let Ok(progress) = into_progress(replicate(instance, Replicate::Report).await) else {
            continue;
        };
        // First, so that a replica that has confirmed a change never starts without it.
        if progress.sequence > remembered {
            let (shared, sequence) = (shared.clone(), progress.sequence);
            let noted = blocking(move || load::remember(&shared.state, sequence)).await;
            if let Ok(Err(error)) = &noted {
                tracing::error!(%error, "cannot note the latest change in the state folder");
            }
            let Ok(Ok(())) = noted else { continue };
            remembered = sequence;
        }
        let key = replica.etcd.keys.report(&progress.replica.id);
        let put = Txn::new().and_then([TxnOp::put(key, progress.report, None)]);
        if let Err(error) = replica.etcd.txn(put).await {
            tracing::debug!(%error, "cannot publish a report");
        }
    }
}

/// Every replica hears every report, and etcd keeps each until it is compacted.
const HEARTBEAT: Duration = Duration::from_secs(5);
