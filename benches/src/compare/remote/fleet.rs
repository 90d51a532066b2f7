//! Replicas of a [`State`] under `lurkt serve`, joined by the operator's approval.

use std::{net::SocketAddr, time::Duration};

use anyhow::Result;
use lurkt::link::{Credential, Identity, Session};

use super::{State, state::load};
use crate::compare::{
    cpus::Placement,
    interrupt,
    process::{Process, output},
    servers::Server,
};

pub(crate) struct Fleet {
    pub(crate) replicas: Vec<Server>,
    pub(crate) state: State,
}

impl Fleet {
    /// `store` is what follows `--store`.
    pub(crate) fn start(
        state: State,
        store: &str,
        size: usize,
        placement: Placement,
    ) -> Result<Self> {
        let serve = |folder: &str| {
            Server::start(placement, |address, _| {
                let args = format!("serve --metrics off --listen {address} --store {store}");
                Ok(state.lurkt_on(folder, &args))
            })
        };
        let mut replicas = vec![serve("state")?];
        let status = output(&mut state.lurkt("status --json"))?;
        let status: serde_json::Value = serde_json::from_str(&status)?;
        let key = status["service_key"].as_str().unwrap_or_default();
        for folder in (1..size).map(|number| format!("replica-{number}")) {
            let join = format!("init --join {key} --store {store}");
            let applicant = Process::spawn(&mut state.lurkt_on(&folder, &join))?;
            let printed = |label: &str| {
                interrupt::wait_for(label, PATIENCE, || {
                    let log = applicant.log();
                    anyhow::ensure!(!log.contains("error:"), "{log}");
                    Ok(log
                        .lines()
                        .find_map(|it| it.strip_prefix(label).map(String::from)))
                })
            };
            let id = printed("Replica id: ")?;
            output(&mut state.lurkt(&format!("replica approve {id}")))?;
            printed("Service key: ")?;
            replicas.push(serve(&folder)?);
        }
        Ok(Self { replicas, state })
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = SocketAddr> {
        self.replicas.iter().map(|replica| replica.address)
    }

    /// An Engine's link to one replica, as `edge` unless there is another `identity`.
    pub(crate) async fn link(
        &self,
        address: SocketAddr,
        identity: Option<&Identity>,
    ) -> Result<Session> {
        let edge = load(&self.state.path("edge.toml"), &[address])?;
        let identity = identity.unwrap_or(&edge.identity).clone();
        Ok(Session::open(&Credential { identity, ..edge }).await?)
    }
}

const PATIENCE: Duration = Duration::from_secs(60);
