//! Applies to a fleet through its store.

use std::{path::PathBuf, sync::Arc, time::Duration};

use etcd_client::{PutOptions, Txn, TxnOp};
use lurkt::attest::{INTERVAL, endorse};
use lurkt_proto::{
    Buffer, CallError, Reply,
    fleet::{Application, Replicate},
    frame,
    operate::Operate,
};
use tokio::time::{Instant, sleep};

use super::{
    etcd::{ANSWER, Connection, Etcd},
    load, name,
};
use crate::{
    Error, Joining, Meta, blocking,
    state::{init::Vacancy, load::call},
};

pub(in crate::state) async fn join(
    dir: PathBuf,
    joining: Joining,
    applied: impl FnOnce(&str),
) -> Result<String, Error> {
    let etcd = Arc::new(Etcd::new(joining.store.clone())?);
    let reading = etcd.head().await?;
    let head = reading
        .head
        .ok_or_else(|| load::no_fleet(&etcd, &reading))?;
    let service = joining.service;
    let (vacancy, application) = blocking(move || apply(dir, &joining)).await??;

    let id = application.id();
    publish(&etcd, &application).await?;
    applied(&id);
    let welcome = wait(&etcd, &application).await;
    let deletes = [etcd.keys.application(&id), etcd.keys.welcome(&id)];
    // They expire anyway.
    let _ = (etcd.txn(Txn::new().and_then(deletes.map(|key| TxnOp::delete(key, None))))).await;

    let finish = move || {
        let root = match call(
            &*vacancy.host,
            Operate::Replicate(Replicate::Join(&welcome)),
        ) {
            Ok(Reply::Root(root, key)) if key == service => root,
            Ok(Reply::Root(..)) => {
                return Err(etcd.error(format_args!("the answer is from another Service than the one expected; check the Service's key and the prefix, and remove the replica {id} from that fleet if it is yours")));
            }
            Ok(_) => return Err(CallError::BadReply.into()),
            Err(CallError::Refused(_)) => {
                return Err(etcd.error("the answer to the application is damaged or forged; check who can write to etcd, and apply again"));
            }
            Err(error) => return Err(error.into()),
        };
        let meta = Meta::new(service, vacancy.recipe.clone());
        vacancy.fill(
            &load::with_store(&meta, head.fleet, &etcd.store),
            &root,
            &[],
        )?;
        Ok(id)
    };
    blocking(finish).await?
}

fn apply(dir: PathBuf, joining: &Joining) -> Result<(Vacancy, Application), Error> {
    let vacancy = Vacancy::claim(&dir, &joining.protect)?;
    if let Some(root) = &joining.attest {
        endorse(&*vacancy.host, &**root, INTERVAL).map_err(|error| Error::Attest(error.into()))?;
    }
    let name = &name(&joining.store);
    match call(
        &*vacancy.host,
        Operate::Replicate(Replicate::Apply { name }),
    )? {
        Reply::Application(application) => Ok((vacancy, *application)),
        _ => Err(CallError::BadReply.into()),
    }
}

/// Puts the application in the store for a short time.
async fn publish(etcd: &Etcd, application: &Application) -> Result<(), Error> {
    let mut value = Buffer::default();
    frame::encode(&mut value, application);
    let (key, value) = (&*etcd.keys.application(&application.id()), &*value);
    let request = |connection: Connection| async move {
        let lease = connection
            .client
            .lease_client()
            .grant(LIFETIME, None)
            .await?;
        let options = PutOptions::new().with_lease(lease.id());
        connection.kv().put(key, value, Some(options)).await
    };
    etcd.call(ANSWER, request).await.map(drop)
}

/// Keeps the application in the store, through any outage, until it has an answer.
async fn wait(etcd: &Etcd, application: &Application) -> Vec<u8> {
    let (key, mut published) = (etcd.keys.welcome(&application.id()), Instant::now());
    loop {
        sleep(POLL).await;
        let look = async {
            if published.elapsed() > RENEWAL {
                publish(etcd, application).await?;
                published = Instant::now();
            }
            etcd.get(&key).await
        };
        match look.await {
            Ok(Some(welcome)) => return welcome.into_key_value().1,
            Ok(None) => {}
            Err(error) => tracing::warn!(%error, "still waiting to be admitted"),
        }
    }
}

/// In seconds.
const LIFETIME: i64 = 15;
const RENEWAL: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(200);
