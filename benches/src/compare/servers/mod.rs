//! The servers under test, each a process on a loopback port.

mod engine;
mod file_server;
mod nginx;
mod origin;
mod peer;
mod proxy;
mod race;
mod softhsm;
mod under_load;

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    process::Command,
    time::Duration,
};

use anyhow::Result;
use nix::unistd::Pid;
use tempfile::TempDir;

pub(crate) use self::{
    engine::{Engine, Host},
    file_server::file_server,
    origin::Origin,
    peer::Peer,
    proxy::Proxy,
    race::{Race, Standings},
    under_load::{Sample, UnderLoad},
};
use super::{cpus::Placement, interrupt, process::Process};

/// A server that is listening. It stops when this is dropped.
pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    pub(crate) process: Process,
    placement: Placement,
    /// The `lurkt serve` that it depends on, if that counts as part of it.
    service: Option<Box<Self>>,
    _folder: TempDir,
}

impl Server {
    /// Runs the command that `configure` makes from a free address and an empty folder.
    pub(crate) fn start(
        placement: Placement,
        configure: impl FnOnce(SocketAddr, &TempDir) -> Result<Command>,
    ) -> Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let folder = TempDir::new()?;
        let mut command = configure(address, &folder)?;
        let mut process = placement.server()?.run(|| Process::spawn(&mut command))?;
        interrupt::wait_for("the server to listen", Duration::from_secs(30), || {
            process.check()?;
            Ok(TcpStream::connect(address).ok())
        })?;
        Ok(Self {
            address,
            process,
            placement,
            service: None,
            _folder: folder,
        })
    }

    /// Makes `service` a part of this server.
    pub(crate) fn with_service(self, service: Self) -> Self {
        Self {
            service: Some(service.into()),
            ..self
        }
    }

    /// Every process whose CPU time counts as the server's.
    pub(crate) fn pids(&self) -> Vec<Pid> {
        let service = self.service.iter().flat_map(|service| service.pids());
        self.process.family().into_iter().chain(service).collect()
    }
}
